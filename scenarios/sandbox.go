package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/reports"
)

// Sandbox drives one allocation through the helper, and holds what its guest must contain.
// Its fields may be changed between calls. The session kills and audits it at the end.
type Sandbox struct {
	Client     providers.Client
	Allocation providers.Allocation
	Spec       providers.Spec
	// ChallengeBytes and Seed are what Load fills the guest with.
	ChallengeBytes int64
	Seed           uint64
	// Warm reads a snapshot into the host's page cache for its restore, or else it is dropped.
	Warm bool
	// Timed adds the sandbox's operations to the report's latencies. Set it only on a guest of the
	// target's own size that has the host to itself.
	Timed bool

	// Generation is the newest that was asked for.
	Generation providers.Generation
	// Snapshot is the latest receipt.
	Snapshot  providers.Snapshot
	Challenge *challenge.Challenge
	// Cycles counts the suspensions.
	Cycles int

	session *Session
	// known are the processes that the helper has named, or an audit has found.
	known     []proc.ID
	snapshots []string
	created   time.Time
	closed    bool
}

// NewSandbox makes the directories of a sandbox of the target's size. Nothing runs yet.
func (s *Session) NewSandbox() (*Sandbox, error) {
	alloc, err := install.NewAllocation(s.Install.Run.Dir)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &Sandbox{
		Client: s.Install.Client, Allocation: alloc, Spec: s.Install.Spec, session: s,
		ChallengeBytes: int64(s.Install.Target.Challenge), Seed: s.Seed(fmt.Sprint("sandbox-", len(s.sandboxes))),
	}
	s.sandboxes = append(s.sandboxes, b)
	return b, nil
}

// Attempt returns a new attempt on the allocation.
func (b *Sandbox) Attempt() providers.Attempt {
	return providers.Attempt{Allocation: b.Allocation, ID: providers.OperationID(providers.NewID())}
}

// Exec runs a command in the newest generation. It is a providers.Exec.
func (b *Sandbox) Exec(ctx context.Context, cmd providers.Command) (providers.Result, error) {
	return b.Client.RunCommand(ctx, b.Allocation, b.Generation, cmd)
}

// Create boots the guest. It is timed to the agent's first answer.
func (b *Sandbox) Create(ctx context.Context) (Timing, error) {
	b.Generation++
	t, _, err := b.timed(ctx, reports.Series{Name: reports.Create}, providers.OpCreate)
	b.created = time.Now()
	return t, Expect("a guest that boots and answers", err)
}

// Suspend captures the guest.
func (b *Sandbox) Suspend(ctx context.Context) (Timing, error) {
	b.Cycles++
	t, reply, err := b.timed(ctx, reports.Series{Name: reports.Suspend}, providers.OpSuspend)
	if err == nil {
		b.Snapshot = *reply.Snapshot
		b.snapshots = append(b.snapshots, b.Snapshot.Paths...)
	}
	return t, Expect("a snapshot", err)
}

// Resume restores Snapshot as the next generation. It is timed to the agent's first answer.
func (b *Sandbox) Resume(ctx context.Context) (Timing, error) {
	setCache(ctx, b.Snapshot.Paths, b.Warm)
	return b.restore(ctx)
}

// setCache puts a snapshot into the host's page cache, or drops it. A file that is missing is for the helper to find.
func setCache(ctx context.Context, paths []string, warm bool) {
	if !warm {
		_ = cmp.Or(helper.Disk{}.Sync(paths), helper.Disk{}.Evict(paths)) // Only clean pages can be dropped.
		return
	}
	files, _ := audit.Files(paths...)
	for _, f := range files {
		_, _ = blocks.Hash(ctx, f.Path) // It reads all but the holes.
	}
}

func (b *Sandbox) restore(ctx context.Context) (Timing, error) {
	series := reports.Series{Name: reports.Resume, Cache: reports.Cold}
	if b.Warm {
		series.Cache = reports.Warm
	}
	b.Generation++
	t, _, err := b.timed(ctx, series, providers.OpResume)
	return t, Expect("a guest that resumes and answers", err)
}

func (b *Sandbox) timed(ctx context.Context, series reports.Series, op providers.Op) (Timing, providers.Reply, error) {
	req := providers.Request{Op: op, Allocation: b.Allocation, OperationID: b.Attempt().ID, Generation: b.Generation, Spec: b.Spec}
	if op == providers.OpResume {
		req.Snapshot = b.Snapshot
	}
	t := Timing{Sample: reports.Sample{Cycle: b.Cycles}}
	start := time.Now()
	reply, err := b.Client.Do(ctx, req)
	for _, step := range reply.Steps {
		t.Steps = append(t.Steps, reports.Step{Name: step.Name, MS: reports.MillisOf(step.Duration)})
	}
	if err == nil && op != providers.OpSuspend {
		asked := time.Now()
		if _, err = (agent.Client{Exec: b.Exec}).Ping(ctx); err != nil {
			err = &SilentGuestError{Op: op, Cause: err}
		}
		t.Steps = append(t.Steps, reports.Step{Name: "wake", MS: reports.MillisOf(time.Since(asked))})
	}
	t.Took = time.Since(start)
	if b.Timed && ctx.Err() == nil {
		b.session.Sample(series, t, err)
	}
	return t, reply, err
}

// SilentGuestError says that the helper reported a running guest, which then did not answer.
type SilentGuestError struct {
	Op    providers.Op
	Cause error
}

func (e *SilentGuestError) Error() string {
	return fmt.Sprintf("%s succeeded, but the guest does not answer: %v", e.Op, e.Cause)
}
func (e *SilentGuestError) Unwrap() error { return e.Cause }

// Consume deletes the latest snapshot, as a caller does once the restored guest is in use.
func (b *Sandbox) Consume(ctx context.Context) error {
	return Expect("the snapshot to be deleted", b.Client.DeleteSnapshot(ctx, b.Attempt(), b.Snapshot))
}

// Discard removes the newest generation and leaves its snapshot to be restored again.
func (b *Sandbox) Discard(ctx context.Context) error {
	return Expect("the compute to be removed", b.Client.KillCompute(ctx, b.Attempt(), b.Generation))
}

// Writes is what a guest ordinarily does between two suspensions.
var Writes = challenge.Step{Fraction: 0.1, Churn: true, Files: true}

// Start is Create and Load.
func (b *Sandbox) Start(ctx context.Context) error {
	if _, err := b.Create(ctx); err != nil {
		return err
	}
	return b.Load(ctx)
}

// Load starts the RAM challenge and the user's workload.
func (b *Sandbox) Load(ctx context.Context) (err error) {
	b.Challenge, err = challenge.Start(ctx, b.Exec, challenge.Options{Seed: b.Seed, Bytes: b.ChallengeBytes})
	if err != nil {
		return Expect("the RAM challenge to start", err)
	}
	return StartWorkload(ctx, b.Exec, b.session.Install.Target.Workload)
}

// Work makes new writes, and runs the user's turn.
func (b *Sandbox) Work(ctx context.Context, step challenge.Step) error {
	if err := b.Challenge.Advance(ctx, b.Exec, step); err != nil {
		return Expect("the guest to take new writes", err)
	}
	return RunWorkload(ctx, b.Exec, "turn", b.session.Install.Target.Workload.Turn)
}

// Verify checks every page, every marker file and the user's workload.
func (b *Sandbox) Verify(ctx context.Context) error {
	if _, err := b.Challenge.Verify(ctx, b.Exec); err != nil {
		return Expect("memory and files as they were written", err)
	}
	return RunWorkload(ctx, b.Exec, "verify", b.session.Install.Target.Workload.Verify)
}

// Bounce suspends and resumes at once, consumes the snapshot, and returns how long the first two took.
func (b *Sandbox) Bounce(ctx context.Context) (time.Duration, error) {
	suspend, err := b.Suspend(ctx)
	if err != nil {
		return 0, err
	}
	resume, err := b.Resume(ctx)
	if err != nil {
		return 0, err
	}
	return suspend.Took + resume.Took, b.Consume(ctx)
}

// Cycle is Work, Bounce and Verify.
func (b *Sandbox) Cycle(ctx context.Context) (took time.Duration, err error) {
	if err = b.Work(ctx, Writes); err != nil {
		return 0, err
	}
	if took, err = b.Bounce(ctx); err != nil {
		return 0, err
	}
	return took, b.Verify(ctx)
}
