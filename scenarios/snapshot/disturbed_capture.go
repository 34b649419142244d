package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/smalldisk"
	"github.com/wakeproof/wakeproof/fixtures/guest/probes"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// captureSubject is a guest whose captures are disturbed. It is replaced when a check loses it.
type captureSubject struct {
	*sandbox.Sandbox
	session     *runner.Session
	onSmallDisk bool
	disk        *smalldisk.Disk
	healthy     bool
	// size and took are those of an undisturbed capture.
	size int64
	took time.Duration
}

// under makes a check that starts from a healthy guest with new writes.
func (g *captureSubject) under(fault runner.CheckFunc) runner.CheckFunc {
	return func(ctx context.Context, r *runner.Result) error {
		var err error
		if !g.healthy {
			err = runner.Sequence(ctx, g.release, g.boot)
		}
		if err == nil {
			err = g.Write(ctx)
		}
		if err == nil {
			err = fault(ctx, r)
		}
		g.healthy = err == nil
		return err
	}
}

func (g *captureSubject) release(ctx context.Context) (err error) {
	if g.disk != nil {
		if ctx.Err() == nil {
			err = g.Close(ctx)
		}
		g.disk.Close()
		g.disk = nil
	}
	return err
}

// ample is room for any snapshot of the guest, and for the one that it may still be running on.
func (g *captureSubject) ample() int64 { return 4*int64(g.Spec.MemoryMiB)<<20 + 1<<30 }

// boot starts a guest, and measures one undisturbed cycle of it.
func (g *captureSubject) boot(ctx context.Context) (err error) {
	if g.Sandbox, err = sandbox.New(g.session); err != nil {
		return err
	}
	if g.onSmallDisk {
		if g.disk, err = smalldisk.Mount(g.Allocation.SnapshotDir, g.ample()); err != nil {
			return runner.Host.Own(err)
		}
		caller, enter := g.Client.Caller, g.disk.Enter
		g.Client.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
			return caller.Call(helper.Via(ctx, enter), req)
		})
	}
	if err := g.Start(ctx); err != nil && g.disk != nil && g.disk.OtherUser {
		// Other scenarios judge an ordinary boot, without the doubt that our namespace is the cause.
		return runner.Undecidedf(runner.Wakeproof, "the target does not boot in the small disk's user namespace; try it as root: %w", err)
	} else if err != nil {
		return err
	}
	suspend, err := g.Suspend(ctx)
	if g.took = suspend.Took; err == nil && g.onSmallDisk {
		err = g.measureSnapshot()
	}
	if err != nil {
		return err
	}
	return g.comeBack(ctx)
}

func (g *captureSubject) measureSnapshot() (err error) {
	if !slices.ContainsFunc(g.Snapshot.Paths, func(path string) bool { return strings.HasPrefix(path, g.Allocation.SnapshotDir+"/") }) {
		return runner.NotApplicable("the helper keeps snapshots in a store of its own, whose disk is not the harness's to fill")
	}
	if g.size, err = g.disk.Used(); err == nil && g.size < g.ChallengeBytes/2 {
		return runner.Undecidedf(runner.Wakeproof, "the snapshot did not land on the small disk; a daemon that writes it does not see that disk")
	}
	return err
}

func (g *captureSubject) comeBack(ctx context.Context) error {
	return runner.Sequence(ctx, g.Wake, g.Consume, g.Verify)
}

func (g *captureSubject) captureAttached(ctx context.Context, r *runner.Result) error {
	if limit := g.session.Traits().OutputLimit; limit > 0 && limit < probes.StreamBytes {
		return g.session.Lacks(target.LargeOutput)
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	patient := g.Client
	patient.Timeout *= runner.CheckTimeouts // The stream may outlive several operations.
	stream, err := probes.OpenStream(ctx, patient.Exec(g.Allocation, g.Generation))
	if err != nil {
		return runner.Expect("a second command beside one that is running", err)
	}
	var outcome string
	end := func(ctx context.Context) (err error) {
		outcome, err = stream.End(ctx, g.Exec, g.Client.Timeout)
		return runner.Expect("a stream that continues, or ends with an error", err)
	}
	if err := g.capture(ctx, r, captureFault{onRunning: end}); err != nil {
		return err
	}
	r.Detail += "; " + outcome
	return nil
}

func (g *captureSubject) captureInChurn(ctx context.Context, r *runner.Result) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	churn, err := probes.StartChurn(ctx, g.Client.Exec(g.Allocation, g.Generation))
	if err != nil {
		return runner.Expect("several commands at once", err)
	}
	return g.capture(ctx, r, captureFault{onRunning: func(context.Context) error {
		return runner.Expect("each command to end with its own output, or an error", churn.Stop())
	}})
}

// captureFault is what a check must do about its fault while the capture is judged.
type captureFault struct {
	// fired says, from the error of the suspend, whether a fault struck it. It is nil where none is injected.
	fired func(error) bool
	// killsHelper excuses a missing reply, which is otherwise the helper's failure.
	killsHelper bool
	// onOutcome is done as soon as the outcome is known, and onRunning once a guest runs again.
	onOutcome, onRunning func(context.Context) error
}

func (f captureFault) running(ctx context.Context) error {
	if f.onRunning == nil {
		return nil
	}
	return f.onRunning(ctx)
}

// capture makes one disturbed capture, and judges whichever outcome it has.
func (g *captureSubject) capture(ctx context.Context, r *runner.Result, fault captureFault) error {
	req := providers.Request{Op: providers.OpSuspend, Allocation: g.Allocation, OperationID: g.Attempt().ID, Generation: g.Generation, Spec: g.Spec}
	g.Cycles++
	reply, cause := g.Client.Do(ctx, req)
	fired := fault.fired != nil && fault.fired(cause)
	if errors.Is(cause, providers.ErrUnconfirmed) && (fault.killsHelper || !runner.Is[*providers.NoReplyError](cause)) {
		reply, cause = g.ObserveSettled(ctx, req)
	}
	if fault.onOutcome != nil {
		if err := fault.onOutcome(ctx); err != nil {
			return err
		}
	}
	switch code := providers.CodeOf(cause); {
	case cause == nil:
		g.Snapshot = *reply.Snapshot
		r.Detail = "the capture succeeded, and restored"
		if err := g.comeBack(ctx); err != nil {
			return runner.Failf("a capture that is reported as a success to restore", "it does not: %w", runner.Observed(err))
		}
		if fault.fired != nil && !fired {
			return errMissed
		}
		return fault.running(ctx)
	case fault.fired != nil && !fired:
		return runner.Suspending.Expect("a capture that no fault has struck to succeed", cause)
	case fired && g.IsStuck():
		return cmp.Or(g.ExpectRecoverable(providers.OpSuspend), sandbox.Stuck(g.session))
	case code == providers.ErrCaptureFailed || code == providers.ErrAttemptClosed:
		r.Detailf("the guest ran on and a retry restored, after %v", cause)
		return runner.Sequence(ctx, g.expectRunningOn, g.expectNoSnapshot, fault.running, g.retry)
	case fired && code == providers.ErrSourceLost && g.session.Install.Description.Capabilities.CaptureEndsSource:
		if err := runner.Sequence(ctx, g.ExpectNoCompute, g.expectNoSnapshot); err != nil {
			return err
		}
		g.session.Notef("A failed capture loses the guest, as the helper declares: a capture ends its source.")
		return runner.NotApplicable(fmt.Sprintf("the guest was lost, and the helper declares that a capture ends its source: %v", cause))
	default:
		return runner.Expect("a snapshot, or a failure that leaves the guest running", cause)
	}
}

func (g *captureSubject) expectRunningOn(ctx context.Context) error {
	const expected = "the guest to run on after a failed capture"
	compute, err := g.Client.InspectCompute(ctx, g.Allocation, g.Generation)
	if err == nil && compute.State != providers.StateRunning {
		return runner.Failf(expected, "it is stranded: the helper reports it as %s", compute.State)
	}
	if err == nil {
		_, err = g.Challenge.Verify(ctx, g.Exec)
	}
	return runner.Expect(expected, err)
}

func (g *captureSubject) expectNoSnapshot(ctx context.Context) error {
	const expected = "a failed capture to leave no snapshot"
	info, err := g.Client.GetInfo(ctx, g.Allocation)
	if err != nil {
		return runner.Expect("an account of the allocation", err)
	}
	if len(info.Snapshots) > 0 {
		return runner.Failf(expected, "the helper lists snapshot %s", info.Snapshots[0].ID)
	}
	dir := g.Allocation.SnapshotDir
	if g.disk != nil {
		dir = g.disk.Path
	}
	files, err := audit.Files(dir)
	if left := audit.Disk(files); left > 1<<20 {
		return runner.Failf(expected, "a partial one of %d MiB is left, with the file %s", left>>20, filepath.Base(files[0].Path))
	}
	return err
}

// retry makes no new writes first: they would mark again the pages that the failed capture claimed.
func (g *captureSubject) retry(ctx context.Context) error {
	if err := runner.Sequence(ctx, g.Sleep, g.comeBack); err != nil {
		return runner.Failf("a retry to work after a failed capture", "it does not: %w", runner.Observed(err))
	}
	return nil
}
