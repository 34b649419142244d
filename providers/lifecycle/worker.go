package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// worker does one sandbox's work, a task at a time. Between bursts it is only a timer. It knows
// nothing that a restart must not forget.
type worker struct {
	*Controller
	id providers.SandboxID

	// Guarded by Controller.mu.
	running, dirty bool
	// reported: Suspect was called.
	reported    bool
	cancelTimer func()
	interrupt   context.CancelFunc

	// sb is the newest record that the worker knows.
	sb store.Sandbox
	// wanted ends early when the sandbox is stopped or deleted. Calls to the guest run under it.
	wanted context.Context
	// suspected lasts until the guest is found sound, or no longer runs.
	suspected bool
	// pause, if a task sets it, is when to try again unless something happens first.
	pause time.Time
	// troubles counts the calls in a row that settled nothing, since troubledSince.
	troubles      int
	troubledSince time.Time
	transition    int64
}

// errOvertaken ends a task whose reason has gone.
var errOvertaken = errors.New("the sandbox has moved on")

// takeUp sets a timer for each sandbox that is at rest, and wakes the others.
func (c *Controller) takeUp(sandboxes []store.Sandbox) {
	for _, sb := range sandboxes {
		if task, next := c.decide(sb, c.Runtime.Now()); task != nil {
			c.kick(sb.ID, false)
		} else {
			c.mu.Lock()
			if w := c.worker(sb.ID); !w.running {
				w.rest(next)
			}
			c.mu.Unlock()
		}
	}
}

func (c *Controller) worker(id providers.SandboxID) *worker {
	if c.workers[id] == nil {
		c.workers[id] = &worker{Controller: c, id: id}
	}
	return c.workers[id]
}

// kick has the sandbox's worker read the record again.
func (c *Controller) kick(id providers.SandboxID, interrupt bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return
	}
	w := c.worker(id)
	w.dirty = true
	if interrupt && w.interrupt != nil {
		w.interrupt()
	}
	if !w.running {
		w.running = true
		c.Runtime.Go(id, w.run)
	}
}

// rest is called with Controller.mu held.
func (w *worker) rest(until time.Time) {
	if w.cancelTimer != nil {
		w.cancelTimer()
	}
	w.running, w.cancelTimer, w.sb = false, nil, store.Sandbox{}
	if until.IsZero() {
		delete(w.workers, w.id)
		return
	}
	w.cancelTimer = w.Runtime.At(until, func() { w.kick(w.id, false) })
}

func (w *worker) run() {
	for w.life.Err() == nil {
		wanted, interrupt := context.WithCancel(w.life)
		w.mu.Lock()
		reload := w.dirty
		w.suspected, w.reported = w.suspected || w.reported, false
		w.dirty, w.wanted, w.interrupt = false, wanted, interrupt
		w.mu.Unlock()

		next, busy := w.advance(reload)
		interrupt()

		w.mu.Lock()
		done := !busy && !w.dirty && !w.reported
		if done {
			w.rest(next)
		}
		w.mu.Unlock()
		if done {
			return
		}
	}
}

// advance does one task, and says whether another may follow at once.
func (w *worker) advance(reload bool) (next time.Time, busy bool) {
	var err error
	if reload {
		w.sb, err = w.Store.Sandbox(w.life, w.id)
	}
	if err == nil {
		w.track(w.sb) // A commit that was reported as failed may have landed.
		if w.sb.Transition != w.transition {
			w.transition, w.troubles = w.sb.Transition, 0
		}
		task, due := w.decide(w.sb, w.Runtime.Now())
		if w.suspected = w.suspected && w.sb.Phase == api.PhaseRunning; w.suspected && task == nil {
			task = (*worker).examine
		}
		if task == nil {
			return due, false
		}
		w.pause = time.Time{}
		err = task(w)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		w.forget(w.id)
		return time.Time{}, false
	case w.life.Err() != nil:
		return time.Time{}, false
	case err == nil || errors.Is(err, errOvertaken):
		return w.pause, w.pause.IsZero()
	default:
		w.cfg.Log.Warn("the database failed; trying again", "sandbox", w.id, "error", err)
		return w.Runtime.Now().Add(w.cfg.Policy.Backoff), false
	}
}

// commit applies edit while the record still passes the test.
func (w *worker) commit(still func(store.Sandbox) bool, edit func(*draft)) error {
	err := w.update(w.life, &w.sb, func(d *draft) error {
		if !still(d.Sandbox) {
			return errOvertaken
		}
		edit(d)
		return nil
	})
	if err == nil {
		w.troubles = 0
	}
	return err
}

// unchanged is the test for a decision: any other commit may have removed its grounds.
func (w *worker) unchanged() func(store.Sandbox) bool {
	revision := w.sb.Revision
	return func(sb store.Sandbox) bool { return sb.Revision == revision }
}

// samePhase is the test for the result of a call to the guest, which new input does not spoil.
func (w *worker) samePhase() func(store.Sandbox) bool {
	transition := w.sb.Transition
	return func(sb store.Sandbox) bool { return sb.Transition == transition }
}

// persevere counts a call that settled nothing, and arranges the next. It gives up only after
// both the tries and the time are spent, so that a server that was down past a deadline still tries.
func (w *worker) persevere(tries int, patience time.Duration) bool {
	now := w.Runtime.Now()
	if w.troubles++; w.troubles == 1 {
		w.troubledSince = now
	}
	if w.troubles >= tries && now.Sub(w.troubledSince) >= patience {
		return false
	}
	if w.troubles > 1 { // A lost reply deserves a second call at once.
		w.pause = now.Add(w.cfg.Policy.backoff(w.troubles - 1))
	}
	return true
}
