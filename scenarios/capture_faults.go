package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var (
	fullDisk = &Check{
		Name: "full-disk", Judges: reports.JudgedRuntime, Family: true,
		Proves: "On a disk that is too small, a capture either restores, or fails with the guest running on and a retry that works.",
		Hint:   "A write error is dropped, the guest stays paused after it, or the retry skips pages that the failed capture had claimed.",
		Sources: []string{
			"https://github.com/google/gvisor/pull/14228", "https://github.com/xapi-project/xen-api/pull/2684",
			"https://github.com/firecracker-microvm/firecracker/issues/4545",
		},
	}
	interruptedCapture = &Check{
		Name: "interrupted", Judges: reports.JudgedHelper, Family: true,
		Proves:  "A capture whose helper is killed, or whose deadline passes, ends in a snapshot that restores or a guest that runs on.",
		Hint:    "Recovery does not thaw the source, takes a partial snapshot for a whole one, or leaves it behind.",
		Sources: []string{"https://github.com/xapi-project/xen-api/pull/2684", "https://github.com/TencentCloud/CubeSandbox/pull/1370"},
	}
	openExecStream = &Check{
		Name: "exec-stream", Judges: reports.JudgedRuntime,
		Proves:  "A capture with a command attached is refused or restores, and the command's stream continues or ends with an error.",
		Hint:    "The snapshot refers to descriptors of the host that a restore does not have.",
		Sources: []string{"https://github.com/google/gvisor/issues/11439", "https://github.com/cloud-hypervisor/cloud-hypervisor/issues/7759"},
	}
	execChurn = &Check{
		Name: "exec-churn", Judges: reports.JudgedRuntime, Long: true,
		Proves:  "Commands that open and close during a capture end with their own output or an error, and the restored guest takes new ones.",
		Hint:    "A packet of the runtime's channel, such as vsock, was still queued at the capture, and blocks the queue after the restore.",
		Sources: []string{"https://github.com/firecracker-microvm/firecracker/issues/5969"},
	}
)

var captureFaults = &Scenario{
	Name: "capture-faults", From: Release, Needs: []target.Capability{target.Suspension},
	Summary: "A capture that is reported as a success restores, and one that fails leaves the guest running",
	Checks:  []*Check{fullDisk, interruptedCapture, openExecStream, execChurn},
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

func runCaptureFaults(ctx context.Context, s *Session) error {
	cramped := &captureSubject{session: s, onSmallDisk: true}
	for _, level := range freeSpaces {
		_ = s.Case(ctx, fullDisk, level.name, s.onSnapshots(cramped.under(func(ctx context.Context, r *Result) error {
			return cramped.fillDisk(ctx, r, int64(level.share*float64(cramped.size)))
		})))
	}
	// Its helper cannot be reached once the disk has gone, so it cannot wait for the session's end.
	err := cramped.release(ctx)

	g := &captureSubject{session: s}
	for _, moment := range interruptions {
		_ = s.Case(ctx, interruptedCapture, moment.name, g.under(func(ctx context.Context, r *Result) error {
			kill := interposer.KillHelperAfter(time.Duration(moment.share * float64(g.took)))
			defer s.Install.Interposer.Inject(interposer.Starts(providers.OpSuspend), kill).Remove()
			return g.capture(ctx, r, captureFault{killsHelper: true})
		}))
	}
	_ = s.Case(ctx, interruptedCapture, "deadline", g.under(func(ctx context.Context, r *Result) error {
		hurry := interposer.Alter("short-deadline", func(req *providers.Request) { req.Deadline = time.Now().Add(g.took / 2) })
		defer s.Install.Interposer.Inject(interposer.Starts(providers.OpSuspend), hurry).Remove()
		return g.capture(ctx, r, captureFault{})
	}))
	_ = s.Check(ctx, openExecStream, g.under(g.captureAttached))
	_ = s.Check(ctx, execChurn, g.under(func(ctx context.Context, r *Result) error {
		captures := s.sized(3, 10, 100)
		for i := 1; i <= captures; i++ {
			s.Progressf("capture %d of %d", i, captures)
			if err := g.captureInChurn(ctx, r); err != nil {
				return fmt.Errorf("capture %d of %d: %w", i, captures, err)
			}
		}
		r.Detailf("%d captures; in the last, %s", captures, r.Detail)
		return nil
	}))
	return err
}
