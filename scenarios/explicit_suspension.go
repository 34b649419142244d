package scenarios

import (
	"context"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var (
	explicitWorks = &Check{
		Name: "turns-and-files", Judges: reports.JudgedHelper, Always: true,
		Proves: "A sandbox is created, runs each Turn once, and keeps an uploaded file.",
		Hint:   "The guest does not boot, or run_command loses input or output.",
	}
	explicitBusy = &Check{
		Name: "refused-while-busy", Judges: reports.JudgedBundled, Needs: []target.Capability{target.Suspension},
		Proves: "Suspend is refused while a Turn is pending, and the Turn completes.",
		Hint:   "The request did not look at the queue under the sandbox's lock.",
	}
	explicitResumes = &Check{
		Name: "suspend-resume", Judges: reports.JudgedRuntime, Needs: []target.Capability{target.Suspension},
		Proves: "A suspended sandbox refuses work; resume continues it under a new generation, without initialization.",
		Hint:   "The guest would not park, or its memory did not survive; see ram-challenge.",
	}
	explicitStrict = &Check{
		Name: "failed-resume", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Suspension}, Family: true,
		Proves: "A failed launch or a startup timeout leaves the sandbox Suspended with the cause shown, and the next resume succeeds.",
		Hint:   "The failed compute was not removed, or its restore used up the snapshot or wrote to the workspace.",
	}
	explicitStops = &Check{
		Name: "stop-start", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Workspace},
		Proves: "Stop and start discard memory, and keep files, history and configuration.",
		Hint:   "Kill did not leave the workspace with the newest compute's writes.",
	}
	explicitDiscards = &Check{
		Name: "start-discards", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Suspension, target.Workspace},
		Proves: "Starting a suspended sandbox deletes its snapshot, and boots afresh on the same files.",
		Hint:   "The workspace depends on the snapshot, or the snapshot was left behind.",
	}
	explicitUnsupported = &Check{
		Name: "unsupported", Judges: reports.JudgedBundled,
		Proves: "Without the capability, suspend and resume are refused with one error, nothing changes, and nothing idles out.",
		Hint:   "The control plane did not go by the helper's description.",
	}
)

var explicitSuspension = &Scenario{
	Name: "explicit-suspension", From: Release,
	Summary: "Suspend, resume, stop, start and delete on request, and resumes that fail",
	Checks: []*Check{
		explicitWorks, explicitBusy, explicitResumes, explicitStrict, explicitStops, explicitDiscards, deleteWhenStuck,
		explicitUnsupported, invariantsHold,
	},
	Run: func(ctx context.Context, s *Session) error {
		return s.WithControl(ctx, func(c *Control) error {
			u := requester{c.newTenant()}
			return c.play(ctx,
				controlStep{check: explicitWorks, body: func(ctx context.Context, _ *Result) error { return inTurn(ctx, u.open, u.audit) }},
				controlStep{check: explicitBusy, body: u.busy},
				controlStep{check: explicitResumes, body: u.resumes},
				controlStep{explicitStrict, "launch", u.failedLaunch},
				controlStep{explicitStrict, "startup-timeout", u.startupTimeout},
				controlStep{check: explicitStops, body: u.stops},
				controlStep{check: explicitDiscards, body: func(ctx context.Context, _ *Result) error {
					return inTurn(ctx, u.Suspend, u.Start, u.expectFreshBoot, c.Plane.Settle)
				}},
				controlStep{deleteWhenStuck, "provisioning", c.deleteStuckStart},
				controlStep{deleteWhenStuck, "suspending", c.deleteStuck(api.ActionSuspend, agent.OpPark, api.Suspending)},
				controlStep{deleteWhenStuck, "resuming", c.deleteStuck(api.ActionResume, agent.OpActivate, api.Resuming)},
				controlStep{check: explicitUnsupported, body: u.unsupported},
			)
		})
	},
}

// requester is a tenant that each check leaves Ready.
type requester struct{ *tenant }

func (u requester) busy(ctx context.Context, _ *Result) error {
	_, release := holdAgent(ctx, u.control.Plane, agent.OpTurn)
	defer release()
	turn, err := u.Submit(ctx, providers.Command{})
	if err != nil {
		return err
	}
	if err := expectRefusal("suspend", u.Suspend(ctx), api.ErrBusy); err != nil {
		return err
	}
	release()
	_, err = u.Finish(ctx, turn)
	return err
}

func (u requester) resumes(ctx context.Context, _ *Result) error {
	p := u.control.Plane
	if err := inTurn(ctx, u.write, u.Suspend, p.Settle); err != nil {
		return err
	}
	_, err := u.Submit(ctx, providers.Command{})
	if err := expectRefusal("input", err, api.ErrSuspended); err != nil {
		return err
	}
	_, err = u.Files(ctx)
	if err := expectRefusal("a listing", err, api.ErrSuspended); err != nil {
		return err
	}
	return inTurn(ctx, u.Resume, u.verifyRestored, u.TryStaleCredential, u.audit)
}

// failResume suspends, has one resume fail for the fault that arm injects, and resumes for good.
func (u requester) failResume(ctx context.Context, cause api.Code, arm func() (*interposer.Injection, error), disarmed func() error) error {
	// Removing a compute that retains memory would remove the only copy.
	if err := u.control.retainsMemory(); err != nil {
		return err
	}
	if err := inTurn(ctx, u.write, u.Suspend); err != nil {
		return err
	}
	injection, err := arm()
	if err != nil {
		return err
	}
	err = u.Resume(ctx)
	if injection.Remove() == 0 {
		return Undecidedf("the fault was never reached: %v", err)
	}
	if err := expectRefusal("resume", err, cause); err != nil {
		return err
	}
	if err := expectStatus(ctx, u.Sandbox, api.Suspended, cause); err != nil {
		return err
	}
	if err := disarmed(); err != nil {
		return err
	}
	return inTurn(ctx, u.control.Plane.Settle, u.Resume, u.verifyRestored, u.audit)
}

func (u requester) failedLaunch(ctx context.Context, _ *Result) error {
	fault, cause := controlplane.FailStep(helper.StepRestore), api.CauseRestoreFailed
	if u.control.Install.Target.Helper != "" {
		// Nothing can be made to fail inside a third party's helper, so the compute dies as soon as it is launched.
		cause = api.CauseComputeLost
		fault = interposer.Fault{Name: "launch-dies", Apply: func(ctx context.Context, req providers.Request, next providers.Caller) (providers.Reply, error) {
			reply, err := next.Call(ctx, req)
			req.Op, req.OperationID, req.Snapshot = providers.OpKillCompute, providers.OperationID(providers.NewID()), providers.Snapshot{}
			_, _ = next.Call(ctx, req) // If this fails, so does the check: the resume succeeds.
			return reply, err
		}}
	}
	return u.failResume(ctx, cause, func() (*interposer.Injection, error) {
		return u.control.Plane.Interposer.Inject(interposer.Starts(providers.OpResume), fault), nil
	}, func() error { return nil })
}

func (u requester) startupTimeout(ctx context.Context, _ *Result) error {
	p := u.control.Plane
	usual := p.Settings.Policy.StartupTimeout
	restartWith := func(timeout time.Duration) error {
		p.Settings.Policy.StartupTimeout = timeout
		return p.Restart(ctx)
	}
	silence := interposer.Fault{Name: "silent-guest", Apply: func(context.Context, providers.Request, providers.Caller) (providers.Reply, error) {
		return providers.Reply{}, interposer.ErrLost
	}}
	return u.failResume(ctx, api.CauseStartupTimeout, func() (*interposer.Injection, error) {
		return p.Interposer.InjectAlways(interposer.Starts(providers.OpRunCommand), silence), restartWith(300 * time.Millisecond)
	}, func() error { return restartWith(usual) })
}

func (u requester) stops(ctx context.Context, _ *Result) error {
	if err := inTurn(ctx, u.Stop, u.control.Plane.Settle); err != nil {
		return err
	}
	if err := u.expectMemoryLost(ctx, api.CauseStopped); err != nil {
		return err
	}
	return inTurn(ctx, u.Start, u.expectFreshBoot, u.control.Plane.Settle)
}

// unsupported hides the capability from the control plane, if the helper has it.
func (u requester) unsupported(ctx context.Context, _ *Result) error {
	p := u.control.Plane
	p.Interposer.Inject(interposer.Starts(providers.OpDescribe), interposer.Fault{
		Name: "hide-suspension",
		Apply: func(ctx context.Context, req providers.Request, next providers.Caller) (providers.Reply, error) {
			reply, err := next.Call(ctx, req)
			if reply.Description != nil {
				reply.Description.Capabilities.Suspension = false
			}
			return reply, err
		},
	})
	p.Settings.Policy.IdleAfter = time.Millisecond
	if err := inTurn(ctx, p.Restart, u.verify); err != nil {
		return err
	}
	revision, mark := u.Revision, p.Interposer.Mark()
	suspend, resume := u.Suspend(ctx), u.Resume(ctx)
	if err := expectRefusal("suspend", suspend, api.ErrUnsupported); err != nil {
		return err
	}
	if resume == nil || resume.Error() != suspend.Error() {
		return Failf("resume to be refused like suspend", "%v", resume)
	}
	if err := inTurn(ctx, func(ctx context.Context) error { return Sleep(ctx, 200*time.Millisecond) }, u.Refresh); err != nil {
		return err
	}
	if calls := p.Interposer.Since(mark); u.Revision != revision || u.Status != api.Ready || len(calls) > 0 {
		return Failf("no change and no helper call", "the sandbox is %s, after these calls: %v", u.Status, calls)
	}
	return nil
}
