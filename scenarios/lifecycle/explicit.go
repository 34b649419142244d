package lifecycle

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
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	explicitWorks = &runner.Check{
		Name: "turns-and-files", Owner: runner.Helper, Always: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "A sandbox is created, runs each Turn once, and keeps an uploaded file.",
		Hint:   "The guest does not boot, or run_command loses input or output.",
	}
	explicitBusy = &runner.Check{
		Name: "refused-while-busy", Owner: runner.Wakeproof, Needs: []target.Capability{target.Suspension},
		Proves: "Suspend is refused while a Turn is pending, and the Turn completes.",
		Hint:   "The request did not look at the queue under the sandbox's lock.",
	}
	explicitResumes = &runner.Check{
		Name: "suspend-resume", Owner: runner.Runtime, Needs: []target.Capability{target.Suspension},
		About:  []runner.Stage{runner.Requesting},
		Proves: "A suspended sandbox refuses work; resume continues it under a new generation, without initialization.",
		Hint:   "The guest would not park, or its memory did not survive; see ram-challenge.",
	}
	explicitStrict = &runner.Check{
		Name: "failed-resume", Owner: runner.Helper, Needs: []target.Capability{target.Suspension}, Family: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "A failed launch or a startup timeout leaves the sandbox Suspended with the cause shown, and the next resume succeeds.",
		Hint:   "The failed compute was not removed, or its restore used up the snapshot or wrote to the workspace.",
	}
	explicitStops = &runner.Check{
		Name: "stop-start", Owner: runner.Helper, Needs: []target.Capability{target.Workspace},
		About:  []runner.Stage{runner.Requesting},
		Proves: "Stop and start discard memory, and keep files, history and configuration.",
		Hint:   "Kill did not leave the workspace with the newest compute's writes.",
	}
	explicitDiscards = &runner.Check{
		Name: "start-discards", Owner: runner.Helper, Needs: []target.Capability{target.Suspension, target.Workspace},
		About:  []runner.Stage{runner.Requesting},
		Proves: "Starting a suspended sandbox deletes its snapshot, and boots afresh on the same files.",
		Hint:   "The workspace depends on the snapshot, or the snapshot was left behind.",
	}
	explicitUnsupported = &runner.Check{
		Name: "unsupported", Owner: runner.Wakeproof,
		Proves: "Without the capability, suspend and resume are refused with one error, nothing changes, and nothing idles out.",
		Hint:   "The control plane did not go by the helper's description.",
	}
)

// Explicit suspends, resumes, stops and starts on request.
var Explicit = &runner.Scenario{
	Name: "explicit-suspension", From: runner.Release,
	Beside: runner.Others, Takes: runner.Seconds{15, 15, 15},
	Summary: "Suspend, resume, stop, start and delete on request, and resumes that fail",
	Checks: []*runner.Check{
		explicitWorks, explicitBusy, explicitResumes, explicitStrict, explicitStops, explicitDiscards, deleteWhenStuck,
		explicitUnsupported, sandbox.InvariantsHold,
	},
	Run: func(ctx context.Context, s *runner.Session) error {
		return sandbox.WithControlPlane(ctx, s, func(c *sandbox.ControlPlane) error {
			u := requestedSandbox{c.NewSandbox()}
			return c.Play(ctx,
				sandbox.Step{Check: explicitWorks, Body: func(ctx context.Context, _ *runner.Result) error { return runner.Sequence(ctx, u.Open, u.Audit) }},
				sandbox.Step{Check: explicitBusy, Body: u.busy},
				sandbox.Step{Check: explicitResumes, Body: u.resumes},
				sandbox.Step{Check: explicitStrict, Case: "launch", Body: u.failedLaunch},
				sandbox.Step{Check: explicitStrict, Case: "startup-timeout", Body: u.startupTimeout},
				sandbox.Step{Check: explicitStops, Body: u.stops},
				sandbox.Step{Check: explicitDiscards, Body: func(ctx context.Context, _ *runner.Result) error {
					return runner.Sequence(ctx, u.Suspend, u.Start, u.ExpectFreshBoot, c.Server.Settle)
				}},
				sandbox.Step{Check: deleteWhenStuck, Case: "provisioning", Body: deleteStuckStart(c)},
				sandbox.Step{Check: deleteWhenStuck, Case: "suspending", Body: deleteStuck(c, api.ActionSuspend, agent.OpPark, api.Suspending)},
				sandbox.Step{Check: deleteWhenStuck, Case: "resuming", Body: deleteStuck(c, api.ActionResume, agent.OpActivate, api.Resuming)},
				sandbox.Step{Check: explicitUnsupported, Body: u.unsupported},
			)
		})
	},
}

// requestedSandbox is a sandbox that each check leaves Ready.
type requestedSandbox struct{ *sandbox.Managed }

func (u requestedSandbox) busy(ctx context.Context, _ *runner.Result) error {
	_, release := holdAgent(ctx, u.ControlPlane.Server, agent.OpTurn)
	defer release()
	turn, err := u.Submit(ctx, providers.Command{})
	if err != nil {
		return err
	}
	if err := sandbox.ExpectRefusal("suspend", u.Suspend(ctx), api.ErrBusy); err != nil {
		return err
	}
	release()
	_, err = u.Finish(ctx, turn)
	return err
}

func (u requestedSandbox) resumes(ctx context.Context, _ *runner.Result) error {
	p := u.ControlPlane.Server
	if err := runner.Sequence(ctx, u.Write, u.Suspend, p.Settle); err != nil {
		return err
	}
	_, err := u.Submit(ctx, providers.Command{})
	if err := sandbox.ExpectRefusal("input", err, api.ErrSuspended); err != nil {
		return err
	}
	_, err = u.Files(ctx)
	if err := sandbox.ExpectRefusal("a listing", err, api.ErrSuspended); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.Resume, u.VerifyRestored, u.TryStaleCredential, u.Audit)
}

// failResume suspends, has one resume fail for the fault that arm injects, and resumes for good.
func (u requestedSandbox) failResume(ctx context.Context, cause api.Code, arm func() (*interposer.Injection, error), disarmed func() error) error {
	// Removing a compute that retains memory would remove the only copy.
	if err := u.ControlPlane.RetainsMemory(); err != nil {
		return err
	}
	if err := runner.Sequence(ctx, u.Write, u.Suspend); err != nil {
		return err
	}
	injection, err := arm()
	if err != nil {
		return err
	}
	err = u.Resume(ctx)
	if injection.Remove() == 0 {
		return runner.Undecidedf(runner.Wakeproof, "the fault was never reached: %v", err)
	}
	if err := sandbox.ExpectRefusal("resume", err, cause); err != nil {
		return err
	}
	if err := sandbox.ExpectStatus(ctx, u.Sandbox, api.Suspended, cause); err != nil {
		return err
	}
	if err := disarmed(); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.ControlPlane.Server.Settle, u.Resume, u.VerifyRestored, u.Audit)
}

func (u requestedSandbox) failedLaunch(ctx context.Context, _ *runner.Result) error {
	fault, cause := controlplane.FailStep(helper.StepRestore), api.CauseRestoreFailed
	if u.ControlPlane.Install.Target.Helper != "" {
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
		return u.ControlPlane.Server.Interposer.Inject(interposer.Starts(providers.OpResume), fault), nil
	}, func() error { return nil })
}

func (u requestedSandbox) startupTimeout(ctx context.Context, _ *runner.Result) error {
	p := u.ControlPlane.Server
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

func (u requestedSandbox) stops(ctx context.Context, _ *runner.Result) error {
	if err := runner.Sequence(ctx, u.Stop, u.ControlPlane.Server.Settle); err != nil {
		return err
	}
	if err := u.ExpectMemoryLost(ctx, api.CauseStopped); err != nil {
		return err
	}
	return runner.Sequence(ctx, u.Start, u.ExpectFreshBoot, u.ControlPlane.Server.Settle)
}

// unsupported hides the capability from the control plane, if the helper has it.
func (u requestedSandbox) unsupported(ctx context.Context, _ *runner.Result) error {
	p := u.ControlPlane.Server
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
	if err := runner.Sequence(ctx, p.Restart, u.Verify); err != nil {
		return err
	}
	revision, mark := u.Revision, p.Interposer.Mark()
	suspend, resume := u.Suspend(ctx), u.Resume(ctx)
	if err := sandbox.ExpectRefusal("suspend", suspend, api.ErrUnsupported); err != nil {
		return err
	}
	if resume == nil || resume.Error() != suspend.Error() {
		return runner.Failf("resume to be refused like suspend", "%v", resume)
	}
	if err := runner.Sequence(ctx, func(ctx context.Context) error { return runner.Sleep(ctx, 200*time.Millisecond) }, u.Refresh); err != nil {
		return err
	}
	if calls := p.Interposer.Since(mark); u.Revision != revision || u.Status != api.Ready || len(calls) > 0 {
		return runner.Failf("no change and no helper call", "the sandbox is %s, after these calls: %v", u.Status, calls)
	}
	return nil
}
