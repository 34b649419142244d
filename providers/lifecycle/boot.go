package lifecycle

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// allocate claims an allocation and then, as a task of its own, makes its directories. They are
// made only before the first attempt: once removed, their absence is what bars a late create.
func (w *worker) allocate() error {
	if a := w.sb.Allocation; a != nil {
		if err := w.Directories.Make(a.StateDir, a.SnapshotDir, a.WorkspaceDir); err != nil {
			return w.commit(w.samePhase(), func(d *draft) { d.abandon(api.Errorf(api.CauseCreateFailed, "%v", err)) })
		}
		return w.create()
	}
	id := w.Runtime.NewID("al")
	err := w.commit(w.samePhase(), func(d *draft) {
		d.change.Name, d.change.Capacity = "allocated", d.policy.Capacity
		d.Allocation = &store.Allocation{
			Provider: w.cfg.Provider.Provider, Installation: w.cfg.Provider.Installation,
			Allocation: providers.Allocation{
				ID: providers.AllocationID(id), Sandbox: d.ID, WorkspaceDir: d.Workspace,
				StateDir: filepath.Join(w.cfg.Dir, "state", id), SnapshotDir: filepath.Join(w.cfg.Dir, "snapshots", id),
			},
		}
	})
	if errors.Is(err, store.ErrFull) {
		return w.makeRoom()
	}
	return err
}

func (w *worker) create() error {
	return w.begin(w.samePhase(), store.Attempt{Op: providers.OpCreate, Generation: w.sb.Issued + 1}, func(d *draft) {
		if d.Phase == api.PhaseAllocating {
			allocation := *d.Allocation
			allocation.InUse = true
			d.Allocation = &allocation
			d.enter(api.PhaseCreating)
		}
	})
}

func (d *draft) createEnded(a store.Attempt, failure error) {
	if failure == nil {
		d.Target, d.Credential = a.Generation, agent.NewSecret()
		d.InitSent = len(d.Configuration.Init) > 0
		d.enter(api.PhaseInitializing)
	} else if cause := api.Errorf(api.CauseCreateFailed, "%v", failure); !d.retry(cause) {
		d.abandon(cause)
	}
}

// launcher leaves its arguments running, and fails if there is no such program.
const launcher = `command -v "$1" >/dev/null || { echo "$1: not found" >&2; exit 127; }; "$@" </dev/null >/dev/null 2>&1 &`

// initialize can be repeated on the same compute, because the agent knows the two Turns by their IDs.
func (w *worker) initialize() error {
	err := w.ask("enrol", func(ctx context.Context, c agent.Client) error { return c.Enrol(ctx, w.sb.Target, w.environment()) })
	if err != nil {
		return w.guestFailed(err)
	}
	name, argv := "init", w.sb.Configuration.Init
	if w.sb.Initialized || len(argv) == 0 {
		name, argv = "start", nil
		if start := w.sb.Configuration.Start; len(start) > 0 {
			argv = append([]string{"sh", "-c", launcher, "sh"}, start...)
		}
	}
	var result providers.Result
	if len(argv) > 0 {
		result, err = w.execute(name, agent.TurnID(name), providers.Command{Argv: argv})
	}
	switch {
	case errors.Is(err, agent.ErrOutcomeLost):
		return w.commit(w.samePhase(), func(d *draft) { d.abandon(api.Errorf(api.CauseInitFailed, "the %s command: %v", name, err)) })
	case err != nil:
		return w.guestFailed(err)
	case result.ExitCode != 0:
		cause := api.Errorf(api.CauseInitFailed, "the %s command exited %d: %q", name, result.ExitCode, result.Stderr[max(0, len(result.Stderr)-1000):])
		return w.commit(w.samePhase(), func(d *draft) { d.abandon(cause) })
	case name == "init":
		return w.commit(w.samePhase(), func(d *draft) {
			if d.Initialized, d.change.Name = true, "initialized"; len(d.Configuration.Start) == 0 {
				d.ready()
			}
		})
	}
	return w.becomeReady()
}
