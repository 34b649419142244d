package lifecycle

import (
	"errors"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// makeRoom is for a sandbox that found all allocations in use. It ends the retention of one that
// can do without, unless enough are being released already, and waits for offerCapacity.
func (w *worker) makeRoom() error {
	if !w.Runtime.Now().Before(w.sb.Deadline) {
		return w.commit(w.samePhase(), func(d *draft) {
			cause := api.Errorf(api.CauseCapacity, "all %d allocations stayed in use for %s", d.policy.Capacity, d.policy.Timeout)
			if !d.Initialized {
				d.abandon(cause)
				return
			}
			d.Cause, d.failure = cause, cause
			d.enter(api.PhaseStopped)
		})
	}
	w.pause = w.sb.Deadline
	demand, err := w.Store.Demand(w.life)
	if err != nil || demand <= w.cfg.Policy.Capacity {
		return err
	}
	candidates, err := w.Store.Evictable(w.life)
	for _, victim := range candidates {
		if !w.workspaceIntact(victim) {
			continue
		}
		id := victim.ID
		err := w.update(w.life, &victim, func(d *draft) error {
			if !d.Evictable() {
				return errOvertaken
			}
			d.loseMemory(api.Errorf(api.CauseCapacity, "retention ended early to make room for sandbox %s", w.id), true)
			d.change.Name = "evicted"
			return nil
		})
		w.kick(id, false)
		if !errors.Is(err, errOvertaken) && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return err
}

// offerCapacity wakes the sandboxes that wait for an allocation. Should it fail, they look again
// at their deadline.
func (w *worker) offerCapacity() {
	if w.cfg.Policy.Capacity == 0 {
		return
	}
	waiting, _ := w.Store.Waiting(w.life)
	for _, id := range waiting {
		w.kick(id, false)
	}
}
