package lifecycle

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// tracked is what goes on for a sandbox beside its worker, which may be in a long call.
type tracked struct {
	revision, transition    int64
	guest                   *store.Guest
	cancelExpiry, stopWatch func()
	// asking is held while the watch runs a command in the guest.
	asking *semaphore.Weighted
}

// track brings that in line with a record, unless it has seen a later one.
func (c *Controller) track(sb store.Sandbox) {
	if c.life == nil { // Open tracks every sandbox once it has revised them.
		return
	}
	c.mu.Lock()
	before := c.tracked[sb.ID]
	if before == nil {
		before = &tracked{cancelExpiry: func() {}, stopWatch: func() {}, asking: semaphore.NewWeighted(1)}
	}
	if sb.Revision <= before.revision || c.life.Err() != nil {
		c.mu.Unlock()
		return
	}
	t := &tracked{revision: sb.Revision, transition: sb.Transition, cancelExpiry: func() {}, stopWatch: before.stopWatch, asking: before.asking}
	c.tracked[sb.ID] = t
	if sb.Allocation != nil {
		t.guest = sb.Allocation.Guest
	}
	if before.cancelExpiry(); len(sb.Deadlines) > 0 {
		t.cancelExpiry = c.expireAt(sb.ID, slices.MinFunc(sb.Deadlines, func(a, b store.Deadline) int { return a.At.Compare(b.At) }).At)
	}
	if t.transition != before.transition {
		if t.stopWatch(); sb.Phase == api.PhaseRunning && c.cfg.Policy.CheckEvery > 0 {
			var ctx context.Context
			ctx, t.stopWatch = context.WithCancel(c.life)
			c.monitor.watches.Go(func() { c.watchGuest(ctx, sb, t.asking) })
		}
	}
	c.mu.Unlock()

	if old := before.guest; old != nil && !sameFiles(old, c.guestOf(store.Sandbox{})) && (t.guest == nil || !sameFiles(old, t.guest)) {
		c.retain()
	}
}

func sameFiles(a, b *store.Guest) bool {
	return a.Spec.Image == b.Spec.Image && a.Firmware == b.Firmware
}

// forget follows a delete.
func (c *Controller) forget(id providers.SandboxID) {
	c.track(store.Sandbox{ID: id, Revision: math.MaxInt64})
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.tracked, id)
}

func (c *Controller) retain() {
	if c.cfg.Retain == nil {
		return
	}
	guests := []store.Guest{*c.guestOf(store.Sandbox{})}
	c.mu.Lock()
	for _, t := range c.tracked {
		if t.guest != nil {
			guests = append(guests, *t.guest)
		}
	}
	c.mu.Unlock()
	if c.life.Err() == nil { // Otherwise track may have left some out.
		c.cfg.Retain(guests)
	}
}

// expireAt has a sandbox's overdue inputs failed, once the time has come.
func (c *Controller) expireAt(id providers.SandboxID, at time.Time) (cancel func()) {
	return c.Runtime.At(at, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.life.Err() != nil {
			return
		}
		c.Runtime.Go(id, func() {
			switch err := c.expireInputs(id); {
			case errors.Is(err, store.ErrNotFound):
			case err != nil:
				c.expireAt(id, c.Runtime.Now().Add(c.cfg.Policy.Backoff))
			case c.Runtime.Now().Before(at): // The clock was set back.
				c.expireAt(id, at)
			default:
				c.kick(id, false)
			}
		})
	})
}

func (c *Controller) expireInputs(id providers.SandboxID) error {
	sb, err := c.Store.Sandbox(c.life, id)
	if err != nil {
		return err
	}
	return c.update(c.life, &sb, func(d *draft) error {
		queue, err := c.Store.Queue(c.life, id, d.Finished)
		for _, turn := range queue {
			if turn.State == api.TurnPending && turn.Overdue(d.now) {
				d.change.Name = "overdue"
				d.finish(turn, missedDeadline(turn))
			}
		}
		return err
	})
}
