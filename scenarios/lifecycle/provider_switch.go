package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	switchMaintenance = &runner.Check{
		Name: "maintenance", Owner: runner.Wakeproof, Always: true,
		Proves: "Maintenance outlives a restart and blocks creation, while existing sandboxes go on.",
		Hint:   "The flag was not stored, or it stops more than creation.",
	}
	switchRefused = &runner.Check{
		Name: "refused", Owner: runner.Wakeproof, Family: true,
		Proves: "A change of provider or installation is refused before any backend call, names every blocker, and changes nothing.",
		Hint:   "A kind of resource was left out of the blockers.",
	}
	switchAccepted = &runner.Check{
		Name: "accepted", Owner: runner.Helper,
		About:  []runner.Stage{runner.Requesting},
		Proves: "With no blocker left the change is accepted, and only a separate restart reopens creation, on the new installation.",
		Hint:   "Deleting left something on record, or the helper cannot serve a second installation.",
	}
)

// ProviderSwitch tries to move a deployment to another installation.
var ProviderSwitch = &runner.Scenario{
	Name: "provider-switch", From: runner.Release,
	Beside: runner.Others, Takes: runner.Seconds{10, 10, 10},
	Summary: "The provider changes only in maintenance, and only once nothing depends on the old one",
	Checks:  []*runner.Check{switchMaintenance, switchRefused, switchAccepted, sandbox.InvariantsHold},
	Run: func(ctx context.Context, s *runner.Session) error {
		return sandbox.WithControlPlane(ctx, s, func(c *sandbox.ControlPlane) (err error) {
			w := switcher{Managed: c.NewSandbox(), old: c.Server.Settings.Provider, next: c.Server.Settings.Provider}
			w.next.Installation = providers.InstallationID("wp-" + providers.NewID())
			if w.next.Home, err = s.Work.TempDir("home"); err != nil {
				return err
			}
			return c.Play(ctx,
				sandbox.Step{Check: switchMaintenance, Body: w.maintenance},
				sandbox.Step{Check: switchRefused, Case: "instance", Body: w.instance},
				sandbox.Step{Check: switchRefused, Case: "snapshot", Body: w.snapshot},
				sandbox.Step{Check: switchRefused, Case: "workspace", Body: w.workspace},
				sandbox.Step{Check: switchRefused, Case: "old-not-in-maintenance", Body: w.oldOpen},
				sandbox.Step{Check: switchRefused, Case: "new-not-in-maintenance", Body: w.newOpen},
				sandbox.Step{Check: switchAccepted, Body: w.accepted},
			)
		})
	},
}

// switcher tries to leave the installation on which its sandbox lives. Each refusal leaves the old
// one running, in maintenance.
type switcher struct {
	*sandbox.Managed
	old, next providers.Config
}

func (w switcher) restart(ctx context.Context, config providers.Config, maintenance lifecycle.Maintenance) error {
	p := w.ControlPlane.Server
	p.Settings.Provider, p.Settings.Maintenance = config, maintenance
	return p.Restart(ctx)
}

func (w switcher) expectNoCreation(ctx context.Context) error {
	_, err := w.ControlPlane.Server.Provision(ctx, api.Configuration{})
	return sandbox.ExpectRefusal("create", err, api.ErrMaintenance)
}

func (w switcher) maintenance(ctx context.Context, _ *runner.Result) error {
	p := w.ControlPlane.Server
	if err := w.Open(ctx); err != nil {
		return err
	}
	if _, err := p.SetMaintenance(ctx, true); err != nil {
		return err
	}
	return runner.Sequence(ctx, p.Restart, w.expectNoCreation, w.Verify, p.Settle)
}

// refused expects the blockers to be exactly those with these words in them.
func (w switcher) refused(ctx context.Context, r *runner.Result, config providers.Config, maintenance lifecycle.Maintenance, words ...string) error {
	p := w.ControlPlane.Server
	if err := p.Settle(ctx); err != nil {
		return err
	}
	before, err := p.Client.List(ctx)
	if err != nil {
		return err
	}
	mark := p.Interposer.Mark()
	err = w.restart(ctx, config, maintenance)
	expected := fmt.Sprintf("a refusal for %q", words)
	refusal, ok := errors.AsType[*controlplane.Refusal](err)
	if !ok {
		return runner.Failf(expected, "the start gave: %v", err)
	}
	names := func(blocker, word string) bool { return strings.Contains(blocker, word) }
	if !slices.EqualFunc(refusal.Blockers, words, names) {
		return runner.Failf(expected, "%w", refusal)
	}
	if calls := p.Interposer.Since(mark); len(calls) > 0 {
		return runner.Failf("no backend call", "%v", calls)
	}
	r.Detail = strings.Join(refusal.Blockers, "; ")

	if err := w.restart(ctx, w.old, lifecycle.MaintenanceOn); err != nil {
		return runner.Expect("the old installation to start as before", err)
	}
	after, err := p.Client.List(ctx)
	same := func(a, b api.Sandbox) bool {
		return a.ID == b.ID && a.Status == b.Status && reflect.DeepEqual(a.Allocation, b.Allocation) && reflect.DeepEqual(a.Snapshot, b.Snapshot)
	}
	if err == nil && !slices.EqualFunc(before, after, same) {
		return runner.Failf(fmt.Sprintf("%+v", before), "%+v", after)
	}
	return err
}

func (w switcher) instance(ctx context.Context, r *runner.Result) error {
	otherProvider := w.old
	otherProvider.Provider += "-other"
	for _, config := range []providers.Config{otherProvider, w.next} {
		if err := w.refused(ctx, r, config, lifecycle.MaintenanceOn, "instance", "workspace"); err != nil {
			return err
		}
	}
	return w.Verify(ctx)
}

func (w switcher) snapshot(ctx context.Context, r *runner.Result) error {
	if err := w.ControlPlane.Lacks(target.Suspension); err != nil {
		return err
	}
	if err := w.Suspend(ctx); err != nil {
		return err
	}
	if err := w.refused(ctx, r, w.next, lifecycle.MaintenanceOn, "instance", "snapshot", "workspace"); err != nil {
		return err
	}
	return runner.Sequence(ctx, w.Resume, w.VerifyRestored, w.ReadBack)
}

func (w switcher) workspace(ctx context.Context, r *runner.Result) error {
	if err := w.ControlPlane.Lacks(target.Workspace); err != nil {
		return err
	}
	if err := w.Stop(ctx); err != nil {
		return err
	}
	return w.refused(ctx, r, w.next, lifecycle.MaintenanceOn, "workspace")
}

// vacate deletes the sandbox, which maintenance must allow.
func (w switcher) vacate(ctx context.Context) error {
	if len(w.ControlPlane.Server.Sandboxes()) == 0 {
		return nil
	}
	return w.Delete(ctx)
}

func (w switcher) oldOpen(ctx context.Context, r *runner.Result) error {
	if err := w.vacate(ctx); err != nil {
		return err
	}
	if _, err := w.ControlPlane.Server.SetMaintenance(ctx, false); err != nil {
		return err
	}
	return w.refused(ctx, r, w.next, lifecycle.MaintenanceOn, "old installation")
}

func (w switcher) newOpen(ctx context.Context, r *runner.Result) error {
	if err := w.vacate(ctx); err != nil {
		return err
	}
	return w.refused(ctx, r, w.next, lifecycle.MaintenanceOff, "incoming")
}

func (w switcher) accepted(ctx context.Context, _ *runner.Result) error {
	if err := w.vacate(ctx); err != nil {
		return err
	}
	if err := w.restart(ctx, w.next, lifecycle.MaintenanceOn); err != nil {
		return err
	}
	if err := w.expectNoCreation(ctx); err != nil {
		return err
	}
	p := w.ControlPlane.Server
	mark := p.Interposer.Mark()
	if err := w.restart(ctx, w.next, lifecycle.MaintenanceOff); err != nil {
		return err
	}
	if err := w.Create(ctx, api.Configuration{}); err != nil {
		return err
	}
	for _, e := range p.Interposer.Since(mark) {
		if e.Installation != w.next.Installation {
			return runner.Failf("calls for the new installation alone", "%v went to %s", e, e.Installation)
		}
	}
	return nil
}
