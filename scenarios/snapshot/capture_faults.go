package snapshot

import (
	"context"
	"errors"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

var (
	fullDisk = &runner.Check{
		Name: "full-disk", Owner: runner.Runtime, Family: true,
		About:  []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying, runner.Deleting},
		Proves: "On a disk that is too small, a capture either restores, or fails with the guest running on and a retry that works.",
		Hint:   "A write error is dropped, the guest stays paused after it, or the retry skips pages that the failed capture had claimed.",
		Sources: []string{
			"https://github.com/google/gvisor/pull/14228", "https://github.com/xapi-project/xen-api/pull/2684",
			"https://github.com/firecracker-microvm/firecracker/issues/4545",
		},
	}
	interruptedCapture = &runner.Check{
		Name: "interrupted", Owner: runner.Helper, Family: true,
		About:   []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying, runner.Deleting},
		Proves:  "A capture whose helper is killed, or whose deadline passes, ends in a snapshot that restores or a guest that runs on.",
		Hint:    "Recovery does not thaw the source, takes a partial snapshot for a whole one, or leaves it behind.",
		Sources: []string{"https://github.com/xapi-project/xen-api/pull/2684", "https://github.com/TencentCloud/CubeSandbox/pull/1370"},
	}
	openExecStream = &runner.Check{
		Name: "exec-stream", Owner: runner.Runtime, Needs: []target.Capability{target.Concurrency},
		About:   []runner.Stage{runner.Suspending, runner.Resuming},
		Proves:  "A capture with a command attached is refused or restores. The command's stream continues or ends with an error, and output flows again.",
		Hint:    "The snapshot refers to descriptors of the host that a restore does not have.",
		Sources: []string{"https://github.com/google/gvisor/issues/11439", "https://github.com/cloud-hypervisor/cloud-hypervisor/issues/7759"},
	}
	execChurn = &runner.Check{
		Name: "exec-churn", Owner: runner.Runtime, Long: true,
		About:   []runner.Stage{runner.Suspending, runner.Resuming},
		Proves:  "Commands that open and close during a capture end with their own output or an error, and the restored guest takes new ones.",
		Hint:    "A packet of the runtime's channel, such as vsock, was still queued at the capture, and blocks the queue after the restore.",
		Sources: []string{"https://github.com/firecracker-microvm/firecracker/issues/5969"},
	}
)

// CaptureFaults disturbs captures.
var CaptureFaults = &runner.Scenario{
	Name: "capture-faults", From: runner.Release, Needs: []target.Capability{target.Suspension},
	Beside: runner.Others, Takes: runner.Seconds{15, 30, 120},
	Summary: "A capture that is reported as a success restores, and one that fails leaves the guest running",
	Checks:  []*runner.Check{fullDisk, interruptedCapture, openExecStream, execChurn},
	Run:     runCaptureFaults,
}

// A share is of what an undisturbed capture of the same guest took, in space or in time.
type captureShare struct {
	name  string
	share float64
}

var (
	freeSpaces    = []captureShare{{"no-room", 0}, {"half", 0.5}, {"nine-tenths", 0.9}, {"almost", 0.995}}
	interruptions = []captureShare{{"killed-early", 0.25}, {"killed-midway", 0.5}, {"killed-late", 0.8}}
)

func runCaptureFaults(ctx context.Context, s *runner.Session) error {
	for _, level := range freeSpaces {
		s.Cases(fullDisk, level.name)
	}
	for _, moment := range interruptions {
		s.Cases(interruptedCapture, moment.name)
	}
	s.Cases(interruptedCapture, "deadline")

	cramped := &captureSubject{session: s, onSmallDisk: true}
	for _, level := range freeSpaces {
		_ = s.Case(ctx, fullDisk, level.name, s.OnSnapshots(cramped.untilFired(level.share, cramped.fillDisk)))
	}
	// Its helper cannot be reached once the disk has gone, so it cannot wait for the session's end.
	err := cramped.release(ctx)

	g := &captureSubject{session: s}
	for _, moment := range interruptions {
		_ = s.Case(ctx, interruptedCapture, moment.name, g.untilFired(moment.share, g.killHelper))
	}
	_ = s.Case(ctx, interruptedCapture, "deadline", g.untilFired(0.5, g.hurry))
	_ = s.Check(ctx, openExecStream, g.under(g.captureAttached))
	_ = s.Check(ctx, execChurn, g.under(func(ctx context.Context, r *runner.Result) error {
		captures := s.Options.Profile.Sized(3, 10, 100)
		err := s.Cycles(captures, func(int) error { return g.captureInChurn(ctx, r) })
		r.Detailf("%d captures; in the last, %s", captures, r.Detail)
		return err
	}))
	return err
}

// errMissed says that a capture went well because it was over before its fault could strike.
var errMissed = errors.New("the capture was over before the fault struck")

// untilFired aims a fault at a share of an undisturbed capture, and at less each time that it misses.
func (g *captureSubject) untilFired(share float64, fault func(context.Context, *runner.Result, float64) error) runner.CheckFunc {
	return g.under(func(ctx context.Context, r *runner.Result) error {
		for _, part := range []float64{1, 0.8, 0.5, 0.25, 0.1, 0} {
			if err := fault(ctx, r, share*part); !errors.Is(err, errMissed) {
				return err
			}
			if err := g.Write(ctx); err != nil {
				return err
			}
		}
		return runner.Wakeproof.Own(errMissed)
	})
}

func (g *captureSubject) killHelper(ctx context.Context, r *runner.Result, share float64) error {
	kill := interposer.KillHelperAfter(time.Duration(share * float64(g.took)))
	defer g.Install.Interposer.Inject(interposer.Starts(providers.OpSuspend), kill).Remove()
	return g.capture(ctx, r, captureFault{killsHelper: true, fired: runner.Is[*providers.NoReplyError]})
}

func (g *captureSubject) hurry(ctx context.Context, r *runner.Result, share float64) error {
	deadline := time.Now().Add(time.Duration(share * float64(g.took)))
	hurry := interposer.Alter("short-deadline", func(req *providers.Request) { req.Deadline = deadline })
	defer g.Install.Interposer.Inject(interposer.Starts(providers.OpSuspend), hurry).Remove()
	return g.capture(ctx, r, captureFault{fired: func(error) bool { return time.Now().After(deadline) }})
}

func (g *captureSubject) fillDisk(ctx context.Context, r *runner.Result, share float64) error {
	free := int64(share * float64(g.size))
	r.Measurements = nil
	r.Measure("free", float64(free), reports.UnitBytes)
	r.Measure("snapshot", float64(g.size), reports.UnitBytes)
	if err := g.disk.Leave(free); err != nil {
		return err
	}
	err := g.capture(ctx, r, captureFault{
		fired:     func(reply error) bool { return reply != nil || free == 0 },
		onOutcome: func(context.Context) error { return g.disk.Leave(g.ample()) },
	})
	if runner.Is[*runner.Failure](err) && providers.OwnerOf(err) == runner.Host { // This disk was full on purpose.
		return runner.Runtime.Errorf("%w", err)
	}
	return err
}
