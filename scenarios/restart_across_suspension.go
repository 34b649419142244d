package scenarios

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var (
	restartSuspends = &Check{
		Name: "suspend", Judges: reports.JudgedHelper, Always: true,
		Proves: "An idle sandbox is suspended, and still is after its control plane was killed and started again.",
		Hint:   "The guest would not park, the capture failed, or the receipt was not stored; the timeline says which.",
	}
	restartMemory = &Check{
		Name: "memory", Judges: reports.JudgedRuntime, Always: true,
		Proves: "The next Turn wakes the sandbox under a new generation, and finds every byte of its memory.",
		Hint:   "The restore depends on something that only the first control plane or its helpers held.",
	}
	restartHistory = &Check{
		Name: "history", Judges: reports.JudgedBundled,
		Proves: "The Turns from before the restart are all there, with their results.",
		Hint:   "A Turn was acknowledged before it was committed.",
	}
	restartConfiguration = &Check{
		Name: "configuration", Judges: reports.JudgedBundled,
		Proves: "The sandbox's configuration is shown as before, and its environment still reaches Turns.",
		Hint:   "The configuration was held in the control plane's memory, or the guest booted afresh.",
	}
	restartFiles = &Check{
		Name: "files-and-init", Judges: reports.JudgedHelper,
		Proves: "An uploaded file is unchanged, and initialization and each Turn ran once.",
		Hint:   "The workspace was not the same after the restore, or a clean boot passed for it.",
	}
)

var restartAcrossSuspension = &Scenario{
	Name: "restart-across-suspension", From: Quick, Needs: []target.Capability{target.Suspension},
	Summary: "The control plane is killed while a sandbox is suspended, and the next Turn finds everything",
	Checks:  []*Check{restartSuspends, restartMemory, restartHistory, restartConfiguration, restartFiles, invariantsHold},
	Run: func(ctx context.Context, s *Session) error {
		return s.WithControl(ctx, func(c *Control) error { return runRestartAcrossSuspension(ctx, c) })
	},
}

func runRestartAcrossSuspension(ctx context.Context, c *Control) error {
	t, workload := c.newTenant(), c.Install.Target.Workload
	t.bytes = int64(c.Install.Target.Challenge)
	setting := fmt.Sprint(c.Seed("setting"))
	var configured api.Configuration
	var before []api.Turn

	return c.play(ctx,
		controlStep{check: restartSuspends, body: func(ctx context.Context, _ *Result) (err error) {
			if err := c.Plane.Start(ctx); err != nil {
				return err
			}
			if err := t.create(ctx, api.Configuration{Env: map[string]string{"WP_SETTING": setting}}); err != nil {
				return err
			}
			if err := StartWorkload(ctx, t.Exec, workload); err != nil {
				return err
			}
			if err := t.Upload(ctx, "kept.txt", []byte(setting)); err != nil {
				return err
			}
			configured = t.Configuration
			if before, err = c.Plane.Client.History(ctx, t.ID); err != nil {
				return err
			}
			if err := c.idleOut(ctx, t.Sandbox); err != nil {
				return err
			}
			return expectStatus(ctx, t.Sandbox, api.Suspended, "")
		}},
		controlStep{check: restartMemory, body: func(ctx context.Context, r *Result) error {
			if err := t.verifyRestored(ctx); err != nil {
				return err
			}
			r.Detailf("%d MiB verified in generation %d", t.bytes>>20, t.Generation)
			return RunWorkload(ctx, t.Exec, "verify", workload.Verify)
		}},
		controlStep{check: restartHistory, body: func(ctx context.Context, _ *Result) error {
			after, err := c.Plane.Client.History(ctx, t.ID)
			same := func(a, b api.Turn) bool { return reflect.DeepEqual(a, b) }
			if err == nil && (len(after) <= len(before) || !slices.EqualFunc(before, after[:len(before)], same)) {
				return Failf(fmt.Sprintf("the %d earlier Turns unchanged, and then the new ones", len(before)), "%d Turns that begin otherwise", len(after))
			}
			return err
		}},
		controlStep{check: restartConfiguration, body: func(ctx context.Context, _ *Result) error {
			seen, err := t.Shell(ctx, `echo "$WP_SETTING"`)
			if err == nil && (seen != setting || !reflect.DeepEqual(t.Configuration, configured)) {
				return Failf(fmt.Sprintf("WP_SETTING=%s and %v", setting, configured), "WP_SETTING=%.80q and %v", seen, t.Configuration)
			}
			return err
		}},
		controlStep{check: restartFiles, body: func(ctx context.Context, _ *Result) error {
			if err := t.ReadBack(ctx); err != nil {
				return err
			}
			return c.Plane.Judge()
		}},
	)
}
