package lifecycle

import (
	"context"
	"reflect"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Revision is a sandbox's record as it must be once its directories were moved or copied.
type Revision struct {
	// Sandbox has the new paths.
	Sandbox store.Sandbox
	// Copied says that the original may run the pending inputs, so the copy must not.
	Copied bool
	// Foreign, if set, is why the allocation stays the original's. The copy drops it without a call.
	Foreign string
}

// revise has Config.Revise edit the records, in the database and in the slice.
func (c *Controller) revise(ctx context.Context, sandboxes []store.Sandbox) error {
	if c.cfg.Revise == nil {
		return nil
	}
	place := map[providers.SandboxID]*store.Sandbox{}
	for i, sb := range sandboxes {
		place[sb.ID] = &sandboxes[i]
	}
	return c.cfg.Revise(ctx, slices.Clone(sandboxes), func(r Revision) error {
		intact := c.workspaceIntact(r.Sandbox)
		return c.update(ctx, place[r.Sandbox.ID], func(d *draft) error {
			changed := !reflect.DeepEqual(d.Sandbox, r.Sandbox)
			if d.Sandbox = r.Sandbox; r.Copied && d.Pending() > 0 {
				d.failure, changed = api.Errorf(api.CauseRelocated, "the data directory was copied, and the input is left to the original"), true
			}
			if r.Foreign != "" {
				d.disown(api.Errorf(api.CauseRelocated, "the data directory was copied, and %s", r.Foreign), intact)
			}
			if changed || r.Foreign != "" {
				d.change.Name = "relocated"
			}
			return nil
		})
	})
}

// disown leaves only the allocation's directories to release.
func (d *draft) disown(cause *api.Error, workspaceIntact bool) {
	allocation := *d.Allocation
	allocation.InUse = false
	d.Allocation, d.Attempt, d.Flush = &allocation, nil, false
	switch {
	case d.Phase == api.PhaseReleasing:
	case d.Doomed || d.Phase == api.PhaseError:
		d.release(api.PhaseError, cause)
	default:
		d.loseMemory(cause, workspaceIntact)
	}
}
