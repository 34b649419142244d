package bench

import (
	"context"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// The stopwatches that drive the helper directly.
var (
	createWatch = &stopwatch{name: "create", latencies: []string{reports.Create}, start: startCreates}
	cycleWatch  = &stopwatch{
		name: "cycle", latencies: []string{reports.Suspend, reports.Resume, reports.ResumeRead}, suspends: true, start: startCycles,
	}
)

func (m *sampler) newSandbox() (*sandbox.Sandbox, error) {
	b, err := sandbox.NewOn(m.Session, m.on)
	if err == nil {
		b.Spec.MemoryMiB, b.ChallengeBytes, b.Warm = m.point.Memory.MiB(), int64(m.point.Live), m.point.Cache == reports.Warm
	}
	return b, err
}

// writes has no churn, which would run on while something else is timed.
func (m *sampler) writes() challenge.Step {
	return challenge.Step{Fraction: m.point.RewritePercent / 100}
}

func startCreates(_ context.Context, m *sampler) (*rig, error) {
	return &rig{round: func(ctx context.Context) error {
		guests := make([]*sandbox.Sandbox, m.point.Concurrency)
		return m.together(
			func(i int) (err error) {
				guests[i], err = m.newSandbox()
				return err
			},
			func(i int) error {
				t, err := guests[i].Create(ctx)
				return m.note(ctx, reports.Create, t, err)
			},
			func(i int) error { return guests[i].Close(ctx) },
		)
	}}, nil
}

// timedGuest is a sandbox with the measurements of the cycle that it is in.
type timedGuest struct {
	*sandbox.Sandbox
	running         audit.Process
	suspend, resume runner.Timing
}

// startCycles verifies every page in every cycle: a resume that is fast because it is wrong is a failure.
func startCycles(_ context.Context, m *sampler) (*rig, error) {
	guests := make([]timedGuest, m.point.Concurrency)
	closeAll := func(ctx context.Context) error {
		return m.together(func(i int) error {
			if guests[i].Sandbox == nil || m.broken { // The session removes it, or keeps it for --keep.
				return nil
			}
			return guests[i].Close(ctx)
		})
	}
	m.closers = append(m.closers, closeAll)
	renew := func(ctx context.Context) (err error) {
		if err := closeAll(ctx); err != nil {
			return err
		}
		for i := range guests { // One after the other, for their seeds.
			if guests[i].Sandbox, err = m.newSandbox(); err != nil {
				return err
			}
		}
		return m.together(func(i int) error { return guests[i].Start(ctx) })
	}
	round := func(ctx context.Context) error {
		return m.together(
			func(i int) error { return guests[i].dirty(ctx, m.writes()) },
			func(i int) (err error) {
				if guests[i].suspend, err = guests[i].Suspend(ctx); err != nil {
					return m.note(ctx, reports.Suspend, runner.Timing{}, err)
				}
				return nil
			},
			func(i int) error {
				if err := guests[i].weigh(); err != nil {
					return err
				}
				return m.note(ctx, reports.Suspend, guests[i].suspend, nil)
			},
			func(i int) error {
				sandbox.SetCache(ctx, guests[i].Snapshot.Paths, guests[i].Warm)
				return nil
			},
			func(i int) (err error) {
				guests[i].resume, err = guests[i].Restore(ctx)
				return m.note(ctx, reports.Resume, guests[i].resume, err)
			},
			func(i int) error {
				t, err := guests[i].readAll(ctx)
				return m.note(ctx, reports.ResumeRead, t, err)
			},
			func(i int) error { return runner.Sequence(ctx, guests[i].Workload.Verify, guests[i].Consume) },
		)
	}
	return &rig{renew: renew, round: round}, nil
}

func (g *timedGuest) dirty(ctx context.Context, writes challenge.Step) error {
	if err := g.Work(ctx, writes); err != nil {
		return err
	}
	processes, err := g.Processes(ctx)
	g.running = audit.Total(processes)
	return err
}

// weigh finds what the suspension took on disk and gave back in memory.
func (g *timedGuest) weigh() error {
	files, err := audit.Files(g.Snapshot.Paths...)
	if err != nil {
		return err
	}
	held, _, err := g.Held(g.running)
	g.suspend.SnapshotBytes, g.suspend.ReclaimedBytes = audit.Disk(files), g.running.Memory-held
	return err
}

// readAll extends the resume's timing until every live page has been read, which is when a lazy
// restore has paid its debt.
func (g *timedGuest) readAll(ctx context.Context) (runner.Timing, error) {
	start := time.Now()
	_, err := g.Challenge.VerifyMemory(ctx, g.Exec)
	read := time.Since(start)
	t := runner.Timing{Took: g.resume.Took + read}
	t.Steps = append(slices.Clip(g.resume.Steps), reports.Step{Name: "read", MS: reports.MillisOf(read)})
	return t, runner.Verifying.Expect("memory as it was written", err)
}
