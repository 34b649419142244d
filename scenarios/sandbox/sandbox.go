// Package sandbox drives guests for the scenarios: a Sandbox directly through the helper, and a Managed
// one through a ControlPlane. Each holds what its guest must contain, and marks a failure with the
// stage at which it arose. It touches the run's work directory, and the guests that it starts.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Sandbox drives one allocation through the helper, and holds what its guest must contain.
// Its fields may be changed between calls. The session kills and audits it at the end.
type Sandbox struct {
	Session    *runner.Session
	Install    *install.Installation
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
	Workload  *Workload
	// Cycles counts the suspensions.
	Cycles int
	// SuspendTook is how long the latest Suspend took.
	SuspendTook time.Duration

	tally   *tally
	created time.Time
	closed  bool
	// port is published for the workload's client, and reserved by portHold.
	port     uint16
	portHold io.Closer
}

// New makes the directories of a sandbox of the target's size. Nothing runs yet.
func New(s *runner.Session) (*Sandbox, error) { return NewOn(s, s.Install) }

// NewOn is New for another installation, such as the baseline of a comparison.
func NewOn(s *runner.Session, on *install.Installation) (*Sandbox, error) {
	b, err := NewElsewhere(s, on)
	if err == nil {
		s.Hold(filepath.Dir(b.Allocation.StateDir), b.Close)
	}
	return b, err
}

// NewElsewhere is NewOn for a guest that runs on another host, and leaves this one nothing to audit.
func NewElsewhere(s *runner.Session, on *install.Installation) (*Sandbox, error) {
	alloc, err := install.NewAllocation(s.Work.Dir)
	if err != nil {
		return nil, err
	}
	s.AddLogs(alloc.StateDir)
	return &Sandbox{
		Session: s, Install: on, Client: on.Client, Allocation: alloc, Spec: on.Spec,
		ChallengeBytes: int64(on.Target.Challenge), Seed: s.NextSeed(),
	}, nil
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
func (b *Sandbox) Create(ctx context.Context) (runner.Timing, error) {
	b.Generation++
	t, _, err := b.timed(ctx, reports.Series{Name: reports.Create}, providers.OpCreate)
	b.created = time.Now()
	return t, runner.Booting.Expect("a guest that boots and answers", err)
}

// Suspend captures the guest.
func (b *Sandbox) Suspend(ctx context.Context) (runner.Timing, error) {
	b.Cycles++
	t, reply, err := b.timed(ctx, reports.Series{Name: reports.Suspend}, providers.OpSuspend)
	if b.SuspendTook = t.Took; err == nil {
		b.Snapshot = *reply.Snapshot
	}
	return t, runner.Suspending.Expect("a snapshot", err)
}

// Resume restores Snapshot as the next generation. It is timed to the agent's first answer.
func (b *Sandbox) Resume(ctx context.Context) (runner.Timing, error) {
	SetCache(ctx, b.Snapshot.Paths, b.Warm)
	return b.Restore(ctx)
}

// SetCache puts a snapshot into the host's page cache, or drops it. A file that is missing is for the helper to find.
func SetCache(ctx context.Context, paths []string, warm bool) {
	if !warm {
		_ = cmp.Or(helper.Disk{}.Sync(paths), helper.Disk{}.Evict(paths)) // Only clean pages can be dropped.
		return
	}
	files, _ := audit.Files(paths...)
	for _, f := range files {
		_, _ = blocks.Hash(ctx, f.Path) // It reads all but the holes.
	}
}

// Restore is Resume that leaves the page cache as it is.
func (b *Sandbox) Restore(ctx context.Context) (runner.Timing, error) {
	series := reports.Series{Name: reports.Resume, Cache: reports.Cold}
	if b.Warm {
		series.Cache = reports.Warm
	}
	b.Generation++
	t, _, err := b.timed(ctx, series, providers.OpResume)
	return t, runner.Resuming.Expect("a guest that resumes and answers", err)
}

func (b *Sandbox) timed(ctx context.Context, series reports.Series, op providers.Op) (runner.Timing, providers.Reply, error) {
	req := providers.Request{Op: op, Allocation: b.Allocation, OperationID: b.Attempt().ID, Generation: b.Generation, Spec: b.Spec}
	if op == providers.OpResume {
		req.Snapshot = b.Snapshot
	}
	t := runner.Timing{Sample: reports.Sample{Cycle: b.Cycles}}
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
		b.Session.Sample(series, t, err)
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
	return runner.Deleting.Expect("the snapshot to be deleted", b.Client.DeleteSnapshot(ctx, b.Attempt(), b.Snapshot))
}

// Discard removes the newest generation and leaves its snapshot to be restored again.
func (b *Sandbox) Discard(ctx context.Context) error {
	return runner.Deleting.Expect("the compute to be removed", b.Client.KillCompute(ctx, b.Attempt(), b.Generation))
}
