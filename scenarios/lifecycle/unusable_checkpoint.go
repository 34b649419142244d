package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/faults/damage"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	unusableCreate = &runner.Check{
		Name: "create", Owner: runner.Helper, Always: true,
		Proves: "A sandbox becomes Ready, and holds the challenge and a file.",
		Hint:   "The guest does not boot; see ram-challenge.",
	}
	unusableClosed = &runner.Check{
		Name: "closed", Owner: runner.Helper, Family: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "A failed target lookup or a passed deadline only closes the attempt, which is retried with memory intact.",
		Hint:   "The helper blamed the snapshot for a passing failure, or left the attempt open.",
	}
	unusableCause = &runner.Check{
		Name: "cause", Owner: runner.Helper, Family: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "An unusable snapshot ends retention at once; the waiting input runs once on a cold replacement, or fails at once if no workspace is left, and the loss is recorded.",
		Hint:   "A resume that fails before dispatch must close its attempt as checkpoint_unusable. Left open, it keeps the input waiting.",
	}
	unusableExplicit = &runner.Check{
		Name: "explicit-resume", Owner: runner.Helper,
		About:  []runner.Stage{runner.Requesting},
		Proves: "An explicit resume of an unusable snapshot fails and leaves the sandbox Stopped; it never becomes a clean boot.",
		Hint:   "The helper did not report checkpoint_unusable.",
	}
	unusableUnqualified = &runner.Check{
		Name: "unqualified", Owner: runner.Helper,
		About:  []runner.Stage{runner.Requesting},
		Proves: "If the workspace is gone as well, the waiting input fails at once with the cause.",
		Hint:   "The helper did not report checkpoint_unusable, or cannot kill an allocation whose files are gone.",
	}
)

// UnusableCheckpoint spoils the snapshot for which an input waits.
var UnusableCheckpoint = &runner.Scenario{
	Name: "unusable-checkpoint", From: runner.Release, Needs: []target.Capability{target.Suspension},
	Beside: runner.Others, Takes: runner.Seconds{25, 25, 25},
	Summary: "A snapshot that cannot be restored never keeps input waiting",
	Checks:  []*runner.Check{unusableCreate, unusableClosed, unusableCause, unusableExplicit, unusableUnqualified, sandbox.InvariantsHold},
	Run: func(ctx context.Context, s *runner.Session) error {
		return sandbox.WithControlPlane(ctx, s, func(c *sandbox.ControlPlane) error { return runUnusableCheckpoint(ctx, c) })
	},
}

func runUnusableCheckpoint(ctx context.Context, c *sandbox.ControlPlane) error {
	spares, err := c.Work.TempDir("spares")
	if err != nil {
		return err
	}
	defer remove.Tree(spares)
	u := &spoiledSandbox{Managed: c.NewSandbox(), spares: spares}
	lookup := sandbox.Step{Check: unusableClosed, Case: "lookup", Body: u.closed(controlplane.FailStep(helper.StepLookup))}
	steps := []sandbox.Step{
		{Check: unusableCreate, Body: func(ctx context.Context, _ *runner.Result) error { return u.Open(ctx) }},
		{Check: unusableClosed, Case: "deadline", Body: u.closed(interposer.Alter("passed-deadline", func(req *providers.Request) {
			req.Deadline = time.Now().Add(-time.Second)
		}))},
	}
	// Only the bundled helper's lookup can be made to fail, and it makes none where memory is retained.
	if c.Install.Target.Helper == "" && c.RetainsMemory() == nil {
		steps = append(steps, lookup)
	}
	for _, cause := range u.causes() {
		steps = append(steps, sandbox.Step{Check: unusableCause, Case: cause.name, Body: func(ctx context.Context, r *runner.Result) error { return u.replaced(ctx, r, cause) }})
	}
	return c.Play(ctx, append(steps,
		sandbox.Step{Check: unusableExplicit, Body: u.explicitResume},
		sandbox.Step{Check: unusableUnqualified, Body: u.unqualified},
	)...)
}

// spoiledSandbox is a sandbox whose snapshots are spoiled. Each check but the last leaves it Ready.
type spoiledSandbox struct {
	*sandbox.Managed
	spares string
	// other is the survey of an earlier snapshot.
	other []*damage.Artifact
}

// nextResume follows the control plane's next resume, with a fault if its Apply is set.
func (u *spoiledSandbox) nextResume(fault interposer.Fault) (firstOutcome func() providers.Code) {
	p := u.ControlPlane.Server
	mark := p.Interposer.Mark()
	if fault.Apply != nil {
		p.Interposer.Inject(interposer.Starts(providers.OpResume), fault)
	}
	return func() providers.Code {
		for _, e := range p.Interposer.Since(mark) {
			if e.Op == providers.OpResume && e.Code != providers.ErrUnconfirmed {
				return e.Code
			}
		}
		return providers.ErrUnconfirmed
	}
}

func (u *spoiledSandbox) closed(fault interposer.Fault) runner.CheckFunc {
	return func(ctx context.Context, _ *runner.Result) error {
		if err := runner.Sequence(ctx, u.Write, u.idleOut); err != nil {
			return err
		}
		outcome := u.nextResume(fault)
		err := u.VerifyRestored(ctx)
		if code := outcome(); code != providers.ErrAttemptClosed {
			return runner.Failf("the first attempt to be closed", "its outcome was %q (%v)", string(code), err)
		}
		if err != nil {
			return err
		}
		return u.Audit(ctx)
	}
}

func (u *spoiledSandbox) idleOut(ctx context.Context) error {
	return u.ControlPlane.IdleOut(ctx, u.Sandbox)
}

func (u *spoiledSandbox) replaced(ctx context.Context, r *runner.Result, cause spoiler) error {
	r.Cell = &reports.Cell{Row: cause.name, Column: "waiting input"}
	if err := u.prepareFor(ctx, r, cause); err != nil {
		return err
	}
	if err := runner.Sequence(ctx, u.Write, u.idleOut); err != nil {
		return err
	}
	if err := u.spoil(ctx, r, cause); err != nil {
		return err
	}
	p := u.ControlPlane.Server
	mark := p.Interposer.Mark()
	outcome := u.nextResume(cause.fault)
	turn, err := u.Run(ctx, providers.Command{})
	switch code := outcome(); {
	case code == providers.ErrCheckpointUnusable && !u.keepsWorkspace():
		return u.failedAtOnce(ctx, r, err)
	case cause.needsIntegrity && u.ControlPlane.IsStuck():
		return u.leaveStuck(ctx, err)
	case code == providers.ErrCheckpointUnusable && err != nil:
		return runner.Expect("the waiting input to run on a cold replacement", err)
	case code == providers.ErrCheckpointUnusable:
	case cause.needsIntegrity && code != providers.ErrUnconfirmed:
		return u.unnoticed(ctx, r, err)
	default:
		return runner.Failf("checkpoint_unusable", "the resume's outcome was %q, and the input's: %v", string(code), err)
	}

	r.Cell.Outcome = "replaced"
	waited := turn.StartedAt.Sub(turn.AcceptedAt)
	for _, e := range p.Interposer.Since(mark) {
		if e.Op == providers.OpCreate {
			r.Measure("input to Turn start", float64(reports.MillisOf(waited)), reports.UnitMillis)
			r.Measure("boot", float64(reports.MillisOf(e.Duration())), reports.UnitMillis)
			r.Detailf("the input started after %.2f s, of which the boot took %.2f s", waited.Seconds(), e.Duration().Seconds())
		}
	}
	if err := u.ExpectMemoryLost(ctx, api.CauseCheckpointUnusable); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.ExpectFreshBoot, p.Settle)
}

func (u *spoiledSandbox) keepsWorkspace() bool {
	return u.ControlPlane.Install.Description.Capabilities.KeepsWorkspace()
}

// failedAtOnce judges a sandbox whose files went with its snapshot: a clean boot would pass for it.
func (u *spoiledSandbox) failedAtOnce(ctx context.Context, r *runner.Result, inputErr error) error {
	if err := sandbox.ExpectRefusal("the waiting input", inputErr, api.CauseCheckpointUnusable); err != nil {
		return err
	}
	r.Cell.Outcome, r.Detail = "input-failed", "the input failed at once with the cause, since no workspace outlives the snapshot"
	if err := u.ExpectMemoryLost(ctx, api.CauseCheckpointUnusable); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.ControlPlane.Server.Settle, u.startOver)
}

func (u *spoiledSandbox) leaveStuck(ctx context.Context, inputErr error) error {
	excuse := u.ControlPlane.ExcuseStuck(inputErr)
	return cmp.Or(u.startOver(ctx), excuse)
}

// startOver goes on with a new sandbox, where the old one cannot be started again with its files.
func (u *spoiledSandbox) startOver(ctx context.Context) error {
	if err := u.Delete(ctx); err != nil {
		return runner.Deleting.Expect("the sandbox to be deleted", err)
	}
	return u.Create(ctx, api.Configuration{})
}

// reboot gives up the sandbox's memory.
func (u *spoiledSandbox) reboot(ctx context.Context) error {
	if !u.keepsWorkspace() {
		return u.startOver(ctx)
	}
	return runner.Sequence(ctx, u.Start, u.ExpectFreshBoot)
}

// unnoticed judges a runtime that finds out about damage only while it restores, or not at all.
func (u *spoiledSandbox) unnoticed(ctx context.Context, r *runner.Result, inputErr error) error {
	if inputErr == nil {
		r.Cell.Outcome, r.Detail = "intact", "restored with everything intact"
		return runner.Sequence(ctx, u.VerifyRestored, u.Audit)
	}
	failures := []api.Code{api.CauseRestoreFailed, api.CauseRefused, api.CauseComputeLost, api.CauseStartupTimeout}
	if err := sandbox.ExpectRefusal("the waiting input", inputErr, failures...); err != nil {
		return err
	}
	r.Cell.Outcome = "input-failed"
	r.Detailf("the helper cannot tell before it restores, so the input failed after bounded retries: %v", inputErr)
	if err := sandbox.ExpectStatus(ctx, u.Sandbox, api.Suspended, api.CodeOf(inputErr)); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.ControlPlane.Server.Settle, u.reboot)
}

func (u *spoiledSandbox) explicitResume(ctx context.Context, _ *runner.Result) error {
	if err := u.Suspend(ctx); err != nil {
		return err
	}
	u.nextResume(otherImage)
	if err := sandbox.ExpectRefusal("resume", u.Resume(ctx), api.CauseCheckpointUnusable); err != nil {
		return err
	}
	if err := sandbox.ExpectStatus(ctx, u.Sandbox, api.Stopped, api.CauseCheckpointUnusable); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.ControlPlane.Server.Settle, u.reboot)
}

func (u *spoiledSandbox) unqualified(ctx context.Context, _ *runner.Result) error {
	if err := u.idleOut(ctx); err != nil {
		return err
	}
	if err := remove.Tree(u.Allocation.WorkspaceDir); err != nil {
		return runner.Host.Own(err)
	}
	u.nextResume(otherImage)
	_, err := u.Run(ctx, providers.Command{})
	return sandbox.ExpectRefusal("the waiting input", err, api.CauseCheckpointUnusable)
}
