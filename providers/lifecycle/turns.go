package lifecycle

import (
	"context"
	"errors"
	"path"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// head reads the oldest unfinished Turn. Its Seq is 0 if there is none.
func (w *worker) head() (store.Turn, error) {
	if w.sb.Pending() == 0 {
		return store.Turn{}, nil
	}
	return w.Store.Turn(w.life, w.id, w.sb.Finished+1)
}

// becomeReady ends a boot or a wake, and dispatches the waiting Turn in the same commit.
func (w *worker) becomeReady() error {
	head, err := w.head()
	if err != nil {
		return err
	}
	return w.commit(w.samePhase(), func(d *draft) {
		if d.ready(); head.Seq != 0 {
			d.dispatch(head.Turn)
		}
	})
}

func (w *worker) dispatch() error {
	head, err := w.head()
	if err != nil {
		return err
	}
	return w.commit(w.samePhase(), func(d *draft) {
		d.change.Name = "dispatched"
		d.dispatch(head.Turn)
	})
}

// follow sends the dispatched Turn, for the first time or again, and records how it ends.
func (w *worker) follow() error {
	head, err := w.head()
	if err != nil {
		return err
	}
	if head.State != api.TurnDispatched { // A stop or delete has failed it, and its kick is on the way.
		w.pause = w.Runtime.Now().Add(w.cfg.Policy.Backoff)
		return errOvertaken
	}
	var cause *api.Error
	switch err := w.send(&head); {
	case err == nil:
	case errors.Is(err, agent.ErrOutcomeLost):
		cause = api.Errorf(api.CauseOutcomeUnknown, "outcome unknown: %v", err)
	case errors.Is(err, agent.ErrNotFound):
		cause = api.Errorf(api.ErrNotFound, "%v", err)
	case errors.Is(err, agent.ErrBadRequest) || errors.Is(err, agent.ErrGuest) || errors.Is(err, agent.ErrBusy):
		cause = api.Errorf(api.CauseRefused, "%v", err)
	default:
		return w.guestFailed(err)
	}
	return w.commit(w.samePhase(), func(d *draft) {
		d.change.Name = "finished"
		d.finish(head.Turn, cause)
	})
}

func (w *worker) send(turn *store.Turn) error {
	switch turn.Kind {
	case api.KindUpload:
		return w.ask("upload", func(ctx context.Context, c agent.Client) error {
			return c.UploadOnce(ctx, agent.TurnID(turn.ID), turn.Path, turn.Data)
		})
	case api.KindList:
		return w.ask("list", func(ctx context.Context, c agent.Client) error {
			entries, err := c.List(ctx, turn.Path)
			for _, e := range entries {
				file := api.File{Path: path.Join(turn.Path, e.Name), Size: e.Size, Dir: e.Mode.IsDir()}
				turn.Files = append(turn.Files, file)
			}
			return err
		})
	default:
		result, err := w.execute("turn", agent.TurnID(turn.ID), providers.Command{Argv: turn.Argv, Stdin: turn.Data})
		if err == nil {
			turn.Result = &result
		}
		return err
	}
}
