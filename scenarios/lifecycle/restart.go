// Package lifecycle holds the scenarios that go through the control plane: idle and explicit
// suspension, restarts, unusable snapshots, a change of provider, and the crash matrix.
package lifecycle

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	restartSuspends = &runner.Check{
		Name: "suspend", Owner: runner.Helper, Always: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "An idle sandbox is suspended, and still is after its control plane was killed and started again, as is any daemon of the runtime.",
		Hint:   "The guest would not park, the capture failed, or the receipt was not stored; the timeline says which.",
	}
	restartMemory = &runner.Check{
		Name: "memory", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Verifying},
		Proves: "The next Turn wakes the sandbox under a new generation, and finds every byte of its memory.",
		Hint:   "The restore depends on something that only the first control plane, its helpers or the runtime's first daemon held.",
	}
	restartHistory = &runner.Check{
		Name: "history", Owner: runner.Wakeproof,
		Proves: "The Turns from before the restart are all there, with their results.",
		Hint:   "A Turn was acknowledged before it was committed.",
	}
	restartConfiguration = &runner.Check{
		Name: "configuration", Owner: runner.Wakeproof,
		Proves: "The sandbox's configuration is shown as before, and its environment still reaches Turns.",
		Hint:   "The configuration was held in the control plane's memory, or the guest booted afresh.",
	}
	restartFiles = &runner.Check{
		Name: "files-and-init", Owner: runner.Helper,
		About:  []runner.Stage{runner.Requesting},
		Proves: "An uploaded file is unchanged, and initialization and each Turn ran once.",
		Hint:   "The workspace was not the same after the restore, or a clean boot passed for it.",
	}
)

// Restart kills the control plane under a suspended sandbox.
var Restart = &runner.Scenario{
	Name: "restart-across-suspension", From: runner.Quick, Needs: []target.Capability{target.Suspension},
	Beside: runner.Others, RestartsDaemon: true, Takes: runner.Seconds{5, 5, 5},
	Summary: "The control plane is killed while a sandbox is suspended, and the next Turn finds everything",
	Checks:  []*runner.Check{restartSuspends, restartMemory, restartHistory, restartConfiguration, restartFiles, sandbox.InvariantsHold},
	Run: func(ctx context.Context, s *runner.Session) error {
		return sandbox.WithControlPlane(ctx, s, func(c *sandbox.ControlPlane) error { return runRestartAcrossSuspension(ctx, c) })
	},
}

func runRestartAcrossSuspension(ctx context.Context, c *sandbox.ControlPlane) error {
	t := c.NewSandbox()
	var workload *sandbox.Workload
	t.ChallengeBytes = int64(c.Install.Target.Challenge)
	setting := fmt.Sprint(c.Seed("setting"))
	var configured api.Configuration
	var before []api.Turn

	return c.Play(ctx,
		sandbox.Step{Check: restartSuspends, Body: func(ctx context.Context, r *runner.Result) (err error) {
			if err := c.Server.Start(ctx); err != nil {
				return err
			}
			if err := t.Create(ctx, api.Configuration{Env: map[string]string{"WP_SETTING": setting}}); err != nil {
				return err
			}
			if workload, err = sandbox.StartWorkload(ctx, c.Session, c.Install.Target, sandbox.GuestOf(c.Server, t.ID, t.Exec)); err != nil {
				return err
			}
			if err := workload.Turn(ctx); err != nil {
				return err
			}
			if err := t.Upload(ctx, "kept.txt", []byte(setting)); err != nil {
				return err
			}
			configured = t.Configuration
			if before, err = c.Server.Client.History(ctx, t.ID); err != nil {
				return err
			}
			if err := c.IdleOut(ctx, t.Sandbox); err != nil {
				return err
			}
			if err := restartDaemon(ctx, c.Session, r); err != nil {
				return err
			}
			return sandbox.ExpectStatus(ctx, t.Sandbox, api.Suspended, "")
		}},
		sandbox.Step{Check: restartMemory, Body: func(ctx context.Context, r *runner.Result) error {
			if err := t.VerifyRestored(ctx); err != nil {
				return err
			}
			r.Detailf("%d MiB verified in generation %d", t.ChallengeBytes>>20, t.Generation)
			return workload.Verify(ctx)
		}},
		sandbox.Step{Check: restartHistory, Body: func(ctx context.Context, _ *runner.Result) error {
			after, err := c.Server.Client.History(ctx, t.ID)
			same := func(a, b api.Turn) bool { return reflect.DeepEqual(a, b) }
			if err == nil && (len(after) <= len(before) || !slices.EqualFunc(before, after[:len(before)], same)) {
				return runner.Failf(fmt.Sprintf("the %d earlier Turns unchanged, and then the new ones", len(before)), "%d Turns that begin otherwise", len(after))
			}
			return err
		}},
		sandbox.Step{Check: restartConfiguration, Body: func(ctx context.Context, _ *runner.Result) error {
			seen, err := t.Shell(ctx, `echo "$WP_SETTING"`)
			if err == nil && (seen != setting || !reflect.DeepEqual(t.Configuration, configured)) {
				return runner.Failf(fmt.Sprintf("WP_SETTING=%s and %v", setting, configured), "WP_SETTING=%.80q and %v", seen, t.Configuration)
			}
			return err
		}},
		sandbox.Step{Check: restartFiles, Body: func(ctx context.Context, _ *runner.Result) error {
			if err := t.ReadBack(ctx); err != nil {
				return err
			}
			return c.Server.Judge()
		}},
	)
}
