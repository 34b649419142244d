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
		d.ready()
		d.dispatch(head.Turn)
	})
}

// dispatch first hears from the guest. Once a Turn is sent, nobody can tell whether a guest that is
// found dead had died before it.
func (w *worker) dispatch() error {
	if sound, err := w.check(); !sound {
		return err
	}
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
	err = w.send(&head)
	cause := turnCause(err)
	if err != nil && cause == nil {
		return w.guestFailed(err)
	}
	w.suspected = w.suspected || cause != nil // A workspace that has failed often shows first in this way.
	return w.commit(w.samePhase(), func(d *draft) {
		d.change.Name = "finished"
		d.finish(head.Turn, cause)
	})
}

// turnCause is nil unless the error is a Turn's last word. Any other is about the guest.
func turnCause(err error) *api.Error {
	switch cause, ok := errors.AsType[*api.Error](err); {
	case ok:
		return cause
	case errors.Is(err, agent.ErrOutcomeLost):
		return api.Errorf(api.CauseOutcomeUnknown, "outcome unknown: %v", err)
	case errors.Is(err, agent.ErrNotFound):
		return api.Errorf(api.ErrNotFound, "%v", err)
	case errors.Is(err, agent.ErrBadRequest) || errors.Is(err, agent.ErrGuest) || errors.Is(err, agent.ErrBusy):
		return api.Errorf(api.CauseRefused, "%v", err)
	}
	return nil
}

// withdraw returns a cause if an overdue Turn has not reached the guest, which it then never does.
func (w *worker) withdraw(turn api.Turn) error {
	return w.ask("withdraw", func(ctx context.Context, c agent.Client) error {
		inTime, err := c.Withdraw(ctx, agent.TurnID(turn.ID))
		if inTime {
			return missedDeadline(turn)
		}
		return err
	})
}

func (w *worker) send(turn *store.Turn) error {
	// A server that died just after the dispatch may not have sent it.
	if turn.Overdue(w.Runtime.Now()) && !turn.Streamed {
		if err := w.withdraw(turn.Turn); err != nil {
			return err
		}
	}
	switch turn.Kind {
	case api.KindUpload:
		return w.upload(turn)
	case api.KindDownload:
		return w.download(turn)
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
