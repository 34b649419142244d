package scenarios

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
	"github.com/wakeproof/wakeproof/reports"
)

var (
	switchMaintenance = &Check{
		Name: "maintenance", Judges: reports.JudgedBundled, Always: true,
		Proves: "Maintenance outlives a restart and blocks creation, while existing sandboxes go on.",
		Hint:   "The flag was not stored, or it stops more than creation.",
	}
	switchRefused = &Check{
		Name: "refused", Judges: reports.JudgedBundled, Family: true,
		Proves: "A change of provider or installation is refused before any backend call, names every blocker, and changes nothing.",
		Hint:   "A kind of resource was left out of the blockers.",
	}
	switchAccepted = &Check{
		Name: "accepted", Judges: reports.JudgedHelper,
		Proves: "With no blocker left the change is accepted, and only a separate restart reopens creation, on the new installation.",
		Hint:   "Deleting left something on record, or the helper cannot serve a second installation.",
	}
)

var providerSwitch = &Scenario{
	Name: "provider-switch", From: Release,
	Summary: "The provider changes only in maintenance, and only once nothing depends on the old one",
	Checks:  []*Check{switchMaintenance, switchRefused, switchAccepted, invariantsHold},
	Run: func(ctx context.Context, s *Session) error {
		return s.WithControl(ctx, func(c *Control) (err error) {
			w := switcher{tenant: c.newTenant(), old: c.Plane.Settings.Provider, next: c.Plane.Settings.Provider}
			w.next.Installation = providers.InstallationID("wp-" + providers.NewID())
			if w.next.Home, err = s.Install.Run.TempDir("home"); err != nil {
				return err
			}
			return c.play(ctx,
				controlStep{check: switchMaintenance, body: w.maintenance},
				controlStep{switchRefused, "instance", w.instance},
				controlStep{switchRefused, "snapshot", w.snapshot},
				controlStep{switchRefused, "workspace", w.workspace},
				controlStep{switchRefused, "old-not-in-maintenance", w.oldOpen},
				controlStep{switchRefused, "new-not-in-maintenance", w.newOpen},
				controlStep{check: switchAccepted, body: w.accepted},
			)
		})
	},
}

// switcher tries to leave the installation on which its tenant lives. Each refusal leaves the old
// one running, in maintenance.
type switcher struct {
	*tenant
	old, next providers.Config
}

func (w switcher) restart(ctx context.Context, config providers.Config, maintenance lifecycle.Maintenance) error {
	p := w.control.Plane
	p.Settings.Provider, p.Settings.Maintenance = config, maintenance
	return p.Restart(ctx)
}

func (w switcher) expectNoCreation(ctx context.Context) error {
	_, err := w.control.Plane.Provision(ctx, api.Configuration{})
	return expectRefusal("create", err, api.ErrMaintenance)
}

func (w switcher) maintenance(ctx context.Context, _ *Result) error {
	p := w.control.Plane
	if err := w.open(ctx); err != nil {
		return err
	}
	if _, err := p.SetMaintenance(ctx, true); err != nil {
		return err
	}
	return inTurn(ctx, p.Restart, w.expectNoCreation, w.verify, p.Settle)
}

// refused expects the blockers to be exactly those with these words in them.
func (w switcher) refused(ctx context.Context, r *Result, config providers.Config, maintenance lifecycle.Maintenance, words ...string) error {
	p := w.control.Plane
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
		return Failf(expected, "the start gave: %v", err)
	}
	names := func(blocker, word string) bool { return strings.Contains(blocker, word) }
	if !slices.EqualFunc(refusal.Blockers, words, names) {
		return Failf(expected, "%w", refusal)
	}
	if calls := p.Interposer.Since(mark); len(calls) > 0 {
		return Failf("no backend call", "%v", calls)
	}
	r.Detail = strings.Join(refusal.Blockers, "; ")

	if err := w.restart(ctx, w.old, lifecycle.MaintenanceOn); err != nil {
		return Expect("the old installation to start as before", err)
	}
	after, err := p.Client.List(ctx)
	same := func(a, b api.Sandbox) bool {
		return a.ID == b.ID && a.Status == b.Status && reflect.DeepEqual(a.Allocation, b.Allocation) && reflect.DeepEqual(a.Snapshot, b.Snapshot)
	}
	if err == nil && !slices.EqualFunc(before, after, same) {
		return Failf(fmt.Sprintf("%+v", before), "%+v", after)
	}
	return err
}

func (w switcher) instance(ctx context.Context, r *Result) error {
	otherProvider := w.old
	otherProvider.Provider += "-other"
	for _, config := range []providers.Config{otherProvider, w.next} {
		if err := w.refused(ctx, r, config, lifecycle.MaintenanceOn, "instance", "workspace"); err != nil {
			return err
		}
	}
	return w.verify(ctx)
}

func (w switcher) snapshot(ctx context.Context, r *Result) error {
	if err := w.control.lacks([]target.Capability{target.Suspension}); err != nil {
		return err
	}
	if err := w.Suspend(ctx); err != nil {
		return err
	}
	if err := w.refused(ctx, r, w.next, lifecycle.MaintenanceOn, "instance", "snapshot", "workspace"); err != nil {
		return err
	}
	return inTurn(ctx, w.Resume, w.verifyRestored, w.ReadBack)
}

func (w switcher) workspace(ctx context.Context, r *Result) error {
	if err := w.control.lacks([]target.Capability{target.Workspace}); err != nil {
		return err
	}
	if err := w.Stop(ctx); err != nil {
		return err
	}
	return w.refused(ctx, r, w.next, lifecycle.MaintenanceOn, "workspace")
}

// vacate deletes the tenant, which maintenance must allow.
func (w switcher) vacate(ctx context.Context) error {
	if len(w.control.Plane.Sandboxes()) == 0 {
		return nil
	}
	return w.Delete(ctx)
}

func (w switcher) oldOpen(ctx context.Context, r *Result) error {
	if err := w.vacate(ctx); err != nil {
		return err
	}
	if _, err := w.control.Plane.SetMaintenance(ctx, false); err != nil {
		return err
	}
	return w.refused(ctx, r, w.next, lifecycle.MaintenanceOn, "old installation")
}

func (w switcher) newOpen(ctx context.Context, r *Result) error {
	if err := w.vacate(ctx); err != nil {
		return err
	}
	return w.refused(ctx, r, w.next, lifecycle.MaintenanceOff, "incoming")
}

func (w switcher) accepted(ctx context.Context, _ *Result) error {
	if err := w.vacate(ctx); err != nil {
		return err
	}
	if err := w.restart(ctx, w.next, lifecycle.MaintenanceOn); err != nil {
		return err
	}
	if err := w.expectNoCreation(ctx); err != nil {
		return err
	}
	p := w.control.Plane
	mark := p.Interposer.Mark()
	if err := w.restart(ctx, w.next, lifecycle.MaintenanceOff); err != nil {
		return err
	}
	if err := w.create(ctx, api.Configuration{}); err != nil {
		return err
	}
	for _, e := range p.Interposer.Since(mark) {
		if e.Installation != w.next.Installation {
			return Failf("calls for the new installation alone", "%v went to %s", e, e.Installation)
		}
	}
	return nil
}
