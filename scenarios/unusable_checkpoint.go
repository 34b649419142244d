package scenarios

import (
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
)

var (
	unusableCreate = &Check{
		Name: "create", Judges: reports.JudgedHelper, Always: true,
		Proves: "A sandbox becomes Ready, and holds the challenge and a file.",
		Hint:   "The guest does not boot; see ram-challenge.",
	}
	unusableClosed = &Check{
		Name: "closed", Judges: reports.JudgedHelper, Family: true,
		Proves: "A failed target lookup or a passed deadline only closes the attempt, which is retried with memory intact.",
		Hint:   "The helper blamed the snapshot for a passing failure, or left the attempt open.",
	}
	unusableCause = &Check{
		Name: "cause", Judges: reports.JudgedHelper, Family: true, Needs: []target.Capability{target.Workspace},
		Proves: "An unusable snapshot ends retention at once; the waiting input runs once on a cold replacement, and the loss is recorded.",
		Hint:   "A resume that fails before dispatch must close its attempt as checkpoint_unusable. Left open, it keeps the input waiting.",
	}
	unusableExplicit = &Check{
		Name: "explicit-resume", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Workspace},
		Proves: "An explicit resume of an unusable snapshot fails and leaves the sandbox Stopped; it never becomes a clean boot.",
		Hint:   "The helper did not report checkpoint_unusable.",
	}
	unusableUnqualified = &Check{
		Name: "unqualified", Judges: reports.JudgedHelper,
		Proves: "If the workspace is gone as well, the waiting input fails at once with the cause.",
		Hint:   "The helper did not report checkpoint_unusable, or cannot kill an allocation whose files are gone.",
	}
)

var unusableCheckpoint = &Scenario{
	Name: "unusable-checkpoint", From: Release, Needs: []target.Capability{target.Suspension},
	Summary: "A snapshot that cannot be restored never keeps input waiting",
	Checks:  []*Check{unusableCreate, unusableClosed, unusableCause, unusableExplicit, unusableUnqualified, invariantsHold},
	Run: func(ctx context.Context, s *Session) error {
		return s.WithControl(ctx, func(c *Control) error { return runUnusableCheckpoint(ctx, c) })
	},
}

func runUnusableCheckpoint(ctx context.Context, c *Control) error {
	spares, err := c.Install.Run.TempDir("spares")
	if err != nil {
		return err
	}
	defer remove.Tree(spares)
	u := &sleeper{tenant: c.newTenant(), spares: spares}
	lookup := controlStep{unusableClosed, "lookup", u.closed(controlplane.FailStep(helper.StepLookup))}
	steps := []controlStep{
		{check: unusableCreate, body: func(ctx context.Context, _ *Result) error { return u.open(ctx) }},
		{unusableClosed, "deadline", u.closed(interposer.Alter("passed-deadline", func(req *providers.Request) {
			req.Deadline = time.Now().Add(-time.Second)
		}))},
	}
	// Only the bundled helper's lookup can be made to fail, and it makes none where memory is retained.
	if c.Install.Target.Helper == "" && c.retainsMemory() == nil {
		steps = append(steps, lookup)
	}
	for _, cause := range u.causes() {
		steps = append(steps, controlStep{unusableCause, cause.name, func(ctx context.Context, r *Result) error { return u.replaced(ctx, r, cause) }})
	}
	return c.play(ctx, append(steps,
		controlStep{check: unusableExplicit, body: u.explicitResume},
		controlStep{check: unusableUnqualified, body: u.unqualified},
	)...)
}

// sleeper is a tenant whose snapshots are spoiled. Each check but the last leaves it Ready.
type sleeper struct {
	*tenant
	spares string
	// other is the survey of an earlier snapshot.
	other []*damage.Artifact
}

// nextResume follows the control plane's next resume, with a fault if its Apply is set.
func (u *sleeper) nextResume(fault interposer.Fault) (firstOutcome func() providers.Code) {
	p := u.control.Plane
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

func (u *sleeper) closed(fault interposer.Fault) CheckFunc {
	return func(ctx context.Context, _ *Result) error {
		if err := inTurn(ctx, u.write, u.idleOut); err != nil {
			return err
		}
		outcome := u.nextResume(fault)
		err := u.verifyRestored(ctx)
		if code := outcome(); code != providers.ErrAttemptClosed {
			return Failf("the first attempt to be closed", "its outcome was %q (%v)", string(code), err)
		}
		if err != nil {
			return err
		}
		return u.audit(ctx)
	}
}

func (u *sleeper) idleOut(ctx context.Context) error { return u.control.idleOut(ctx, u.Sandbox) }

func (u *sleeper) replaced(ctx context.Context, r *Result, cause spoiler) error {
	r.Cell = &reports.Cell{Row: cause.name, Column: "waiting input"}
	if err := u.prepareFor(ctx, r, cause); err != nil {
		return err
	}
	if err := inTurn(ctx, u.write, u.idleOut); err != nil {
		return err
	}
	if err := u.spoil(ctx, r, cause); err != nil {
		return err
	}
	p := u.control.Plane
	mark := p.Interposer.Mark()
	outcome := u.nextResume(cause.fault)
	turn, err := u.Run(ctx, providers.Command{})
	switch code := outcome(); {
	case code == providers.ErrCheckpointUnusable && err != nil:
		return Expect("the waiting input to run on a cold replacement", err)
	case code == providers.ErrCheckpointUnusable:
	case cause.needsIntegrity && code != providers.ErrUnconfirmed:
		return u.unnoticed(ctx, r, err)
	default:
		return Failf("checkpoint_unusable", "the resume's outcome was %q, and the input's: %v", string(code), err)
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
	if err := u.expectMemoryLost(ctx, api.CauseCheckpointUnusable); err != nil {
		return err
	}
	return inTurn(ctx, u.expectFreshBoot, p.Settle)
}

// unnoticed judges a runtime that finds out about damage only while it restores, or not at all.
func (u *sleeper) unnoticed(ctx context.Context, r *Result, inputErr error) error {
	if inputErr == nil {
		r.Cell.Outcome, r.Detail = "intact", "restored with everything intact"
		return inTurn(ctx, u.verifyRestored, u.audit)
	}
	failures := []api.Code{api.CauseRestoreFailed, api.CauseRefused, api.CauseComputeLost, api.CauseStartupTimeout}
	if err := expectRefusal("the waiting input", inputErr, failures...); err != nil {
		return err
	}
	r.Cell.Outcome = "input-failed"
	r.Detailf("the helper cannot tell before it restores, so the input failed after bounded retries: %v", inputErr)
	if err := expectStatus(ctx, u.Sandbox, api.Suspended, api.CodeOf(inputErr)); err != nil {
		return err
	}
	return inTurn(ctx, u.control.Plane.Settle, u.Start, u.expectFreshBoot)
}

func (u *sleeper) explicitResume(ctx context.Context, _ *Result) error {
	if err := u.Suspend(ctx); err != nil {
		return err
	}
	u.nextResume(otherImage)
	if err := expectRefusal("resume", u.Resume(ctx), api.CauseCheckpointUnusable); err != nil {
		return err
	}
	if err := expectStatus(ctx, u.Sandbox, api.Stopped, api.CauseCheckpointUnusable); err != nil {
		return err
	}
	return inTurn(ctx, u.control.Plane.Settle, u.Start, u.expectFreshBoot)
}

func (u *sleeper) unqualified(ctx context.Context, _ *Result) error {
	if err := u.idleOut(ctx); err != nil {
		return err
	}
	if err := remove.Tree(u.Allocation.WorkspaceDir); err != nil {
		return Undecided{err}
	}
	u.nextResume(otherImage)
	_, err := u.Run(ctx, providers.Command{})
	return expectRefusal("the waiting input", err, api.CauseCheckpointUnusable)
}
