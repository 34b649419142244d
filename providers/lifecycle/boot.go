package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

// allocate claims an allocation and then, as a task of its own, makes its directories. They are
// made only before the first attempt: once removed, their absence is what bars a late create.
func (w *worker) allocate() error {
	if cause := w.workspaceMissing(w.sb); cause != nil {
		return w.commit(w.samePhase(), func(d *draft) { d.abandon(cause) })
	}
	if a := w.sb.Allocation; a != nil {
		if err := w.Directories.Make(a.StateDir, a.SnapshotDir, a.WorkspaceDir); err != nil {
			return w.commit(w.samePhase(), func(d *draft) { d.abandon(api.Errorf(api.CauseCreateFailed, "%v", err).Of(providers.OwnerHost)) })
		}
		return w.create()
	}
	id := w.Runtime.NewID("al")
	err := w.commit(w.samePhase(), func(d *draft) {
		d.change.Name, d.change.Capacity = "allocated", d.policy.Capacity
		d.Allocation = &store.Allocation{
			Provider: w.cfg.Provider.Provider, Installation: w.cfg.Provider.Installation, Guest: w.guestOf(d.Sandbox),
			Allocation: providers.Allocation{
				ID: providers.AllocationID(id), Sandbox: d.ID, WorkspaceDir: d.Workspace,
				StateDir: filepath.Join(w.cfg.Dir, "state", id), SnapshotDir: filepath.Join(w.cfg.Dir, "snapshots", id),
			},
		}
		if w.capabilities.Traits.GenerationsFromZero {
			d.Allocation.FirstGeneration = d.Issued + 1
		}
	})
	if errors.Is(err, store.ErrFull) {
		return w.makeRoom()
	}
	return err
}

func (w *worker) create() error {
	generation := cmp.Or(w.sb.Allocation.FirstGeneration, w.sb.Issued+1)
	return w.begin(w.samePhase(), store.Attempt{Op: providers.OpCreate, Generation: generation}, func(d *draft) {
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
	config := w.sb.Configuration
	if !w.sb.Initialized && len(config.Init) > 0 {
		if ok, err := w.setUp("init", config.Init); !ok {
			return err
		}
		if err := w.commit(w.samePhase(), func(d *draft) { d.Initialized, d.change.Name = true, "initialized" }); err != nil {
			return err
		}
	}
	if len(config.Start) > 0 {
		if ok, err := w.setUp("start", append([]string{"sh", "-c", launcher, "sh"}, config.Start...)); !ok {
			return err
		}
	}
	return w.becomeReady()
}

// setUp runs the init or start command. Unless that went well, it has dealt with the failure.
func (w *worker) setUp(name string, argv []string) (ok bool, err error) {
	var cause *api.Error
	switch result, err := w.execute(name, agent.TurnID(name), providers.Command{Argv: argv}); {
	case errors.Is(err, agent.ErrOutcomeLost):
		cause = api.Errorf(api.CauseInitFailed, "the %s command: %v", name, err)
	case err != nil:
		return false, w.guestFailed(err)
	case result.ExitCode != 0:
		said := secrets.Redact(w.withSecrets(w.life, w.sb), result.Stderr)
		cause = api.Errorf(api.CauseInitFailed, "the %s command exited %d: %q", name, result.ExitCode, said[max(0, len(said)-1000):]).Of(providers.OwnerWorkload)
	default:
		return true, nil
	}
	return false, w.commit(w.samePhase(), func(d *draft) { d.abandon(cause) })
}
