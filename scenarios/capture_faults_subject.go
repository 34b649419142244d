package scenarios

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
	"github.com/wakeproof/wakeproof/reports"
)

// captureSubject is a guest whose captures are disturbed. It is replaced when a check loses it.
type captureSubject struct {
	*Sandbox
	session     *Session
	onSmallDisk bool
	disk        *smalldisk.Disk
	healthy     bool
	// size and took are those of an undisturbed capture.
	size int64
	took time.Duration
}

// under makes a check that starts from a healthy guest with new writes.
func (g *captureSubject) under(fault CheckFunc) CheckFunc {
	return func(ctx context.Context, r *Result) error {
		var err error
		if !g.healthy {
			err = inTurn(ctx, g.release, g.boot)
		}
		if err == nil {
			err = g.Work(ctx, Writes)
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
	if g.Sandbox, err = g.session.NewSandbox(); err != nil {
		return err
	}
	if g.onSmallDisk {
		if g.disk, err = smalldisk.Mount(g.Allocation.SnapshotDir, g.ample()); err != nil {
			return Undecided{err}
		}
		caller, enter := g.Client.Caller, g.disk.Enter
		g.Client.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
			return caller.Call(helper.Via(ctx, enter), req)
		})
	}
	if err := g.Start(ctx); err != nil {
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
		return NotApplicable("the helper keeps snapshots in a store of its own, whose disk is not the harness's to fill")
	}
	if g.size, err = g.disk.Used(); err == nil && g.size < g.ChallengeBytes/2 {
		return Undecidedf("the snapshot did not land on the small disk; a daemon that writes it does not see that disk")
	}
	return err
}

func (g *captureSubject) comeBack(ctx context.Context) error {
	if _, err := g.Resume(ctx); err != nil {
		return err
	}
	return inTurn(ctx, g.Consume, g.Verify)
}

func (g *captureSubject) fillDisk(ctx context.Context, r *Result, free int64) error {
	r.Measure("free", float64(free), reports.UnitBytes)
	r.Measure("snapshot", float64(g.size), reports.UnitBytes)
	if err := g.disk.Leave(free); err != nil {
		return err
	}
	return g.capture(ctx, r, captureFault{onOutcome: func(context.Context) error { return g.disk.Leave(g.ample()) }})
}

func (g *captureSubject) captureAttached(ctx context.Context, r *Result) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	patient := g.Client
	patient.Timeout *= checkTimeouts // The stream may outlive several operations.
	stream, err := probes.OpenStream(ctx, patient.Exec(g.Allocation, g.Generation))
	if err != nil {
		return Expect("a second command beside one that is running", err)
	}
	var outcome string
	end := func(ctx context.Context) (err error) {
		outcome, err = stream.End(ctx, g.Exec, g.Client.Timeout)
		return Expect("a stream that continues, or ends with an error", err)
	}
	if err := g.capture(ctx, r, captureFault{onRunning: end}); err != nil {
		return err
	}
	r.Detail += "; " + outcome
	return nil
}

func (g *captureSubject) captureInChurn(ctx context.Context, r *Result) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	churn, err := probes.StartChurn(ctx, g.Client.Exec(g.Allocation, g.Generation))
	if err != nil {
		return Expect("several commands at once", err)
	}
	return g.capture(ctx, r, captureFault{onRunning: func(context.Context) error {
		return Expect("each command to end with its own output, or an error", churn.Stop())
	}})
}

// captureFault is what a check must do about its fault while the capture is judged.
type captureFault struct {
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
func (g *captureSubject) capture(ctx context.Context, r *Result, fault captureFault) error {
	req := providers.Request{Op: providers.OpSuspend, Allocation: g.Allocation, OperationID: g.Attempt().ID, Generation: g.Generation, Spec: g.Spec}
	reply, cause := g.Client.Do(ctx, req)
	if errors.Is(cause, providers.ErrUnconfirmed) && (fault.killsHelper || !is[*providers.NoReplyError](cause)) {
		reply, cause = g.observeSettled(ctx, req)
	} else if fault.killsHelper {
		defer func() { r.Detail = "the kill came too late; " + r.Detail }()
	}
	if fault.onOutcome != nil {
		if err := fault.onOutcome(ctx); err != nil {
			return err
		}
	}
	switch code := providers.CodeOf(cause); {
	case cause == nil:
		g.Snapshot, r.Detail = *reply.Snapshot, "the capture succeeded, and restored"
		if err := g.comeBack(ctx); err != nil {
			return Failf("a capture that is reported as a success to restore", "it does not: %w", cmp.Or(errors.Unwrap(err), err))
		}
		return fault.running(ctx)
	case code == providers.ErrCaptureFailed || code == providers.ErrAttemptClosed:
		r.Detailf("the guest ran on and a retry restored, after %v", cause)
		return inTurn(ctx, g.expectRunningOn, g.expectNoSnapshot, fault.running, g.retry)
	case code == providers.ErrSourceLost && g.session.Install.Description.Capabilities.CaptureEndsSource:
		if err := inTurn(ctx, g.ExpectNoCompute, g.expectNoSnapshot); err != nil {
			return err
		}
		g.session.Notef("A failed capture loses the guest, as the helper declares: a capture ends its source.")
		return NotApplicable(fmt.Sprintf("the guest was lost, and the helper declares that a capture ends its source: %v", cause))
	default:
		return Expect("a snapshot, or a failure that leaves the guest running", cause)
	}
}

func (g *captureSubject) expectRunningOn(ctx context.Context) error {
	const expected = "the guest to run on after a failed capture"
	compute, err := g.Client.InspectCompute(ctx, g.Allocation, g.Generation)
	if err == nil && compute.State != providers.StateRunning {
		return Failf(expected, "it is stranded: the helper reports it as %s", compute.State)
	}
	if err == nil {
		_, err = g.Challenge.Verify(ctx, g.Exec)
	}
	return Expect(expected, err)
}

func (g *captureSubject) expectNoSnapshot(ctx context.Context) error {
	const expected = "a failed capture to leave no snapshot"
	info, err := g.Client.GetInfo(ctx, g.Allocation)
	if err != nil {
		return Expect("an account of the allocation", err)
	}
	if len(info.Snapshots) > 0 {
		return Failf(expected, "the helper lists snapshot %s", info.Snapshots[0].ID)
	}
	dir := g.Allocation.SnapshotDir
	if g.disk != nil {
		dir = g.disk.Path
	}
	files, err := audit.Files(dir)
	if left := audit.Disk(files); left > 1<<20 {
		return Failf(expected, "a partial one of %d MiB is left, with the file %s", left>>20, filepath.Base(files[0].Path))
	}
	return err
}

// retry makes no new writes first: they would mark again the pages that the failed capture claimed.
func (g *captureSubject) retry(ctx context.Context) error {
	_, err := g.Suspend(ctx)
	if err == nil {
		err = g.comeBack(ctx)
	}
	if err != nil {
		return Failf("a retry to work after a failed capture", "it does not: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
