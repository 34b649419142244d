package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// draft is a sandbox's next revision in the making. Its methods are the transitions; they touch nothing.
type draft struct {
	store.Sandbox
	// change is committed if it has a Name.
	change store.Change
	// failure, if set, ends the whole queue.
	failure *api.Error

	now    time.Time
	policy Policy
	lease  store.Epoch
}

func (d *draft) record(kind api.EventKind, cause *api.Error) api.Event {
	e := api.Event{Revision: d.Revision + 1, At: d.now, Kind: kind, Phase: d.Phase, Generation: d.Generation, Cause: cause}
	d.change.Events = append(d.change.Events, e)
	return e
}

// enter begins a phase, and names the change after it.
func (d *draft) enter(phase api.Phase) {
	d.Phase, d.Epoch, d.change.Name = phase, d.lease, string(phase)
	d.Transition++
	d.Deadline, d.RetryAt = time.Time{}, time.Time{}
	switch phase {
	case api.PhaseAllocating:
		d.Deadline = d.now.Add(d.policy.Timeout)
	case api.PhaseInitializing, api.PhaseWaking:
		d.Deadline = d.now.Add(d.policy.StartupTimeout)
	}
	// A restore's tries run on through waking.
	if phase != api.PhaseRestoring && phase != api.PhaseWaking {
		d.Failures = 0
	}
	d.record(api.EventPhase, d.Cause)
}

// retry counts a failed try, and reports whether another may follow.
func (d *draft) retry(cause *api.Error) bool {
	d.Failures++
	d.RetryAt, d.change.Name = d.now.Add(d.policy.backoff(d.Failures)), "retry"
	d.record(api.EventRetry, cause)
	return d.Failures < d.policy.Attempts
}

// update commits what edit makes of the sandbox, and leaves the newest known record in sb. If
// another commit comes first, edit runs again on its result.
func (c *Controller) update(ctx context.Context, sb *store.Sandbox, edit func(*draft) error) error {
	for {
		d := &draft{Sandbox: *sb, now: c.Runtime.Now(), policy: c.cfg.Policy, lease: c.epoch}
		if err := edit(d); err != nil || d.change.Name == "" {
			return err
		}
		err := c.commit(ctx, d)
		if err == nil {
			*sb = d.Sandbox
		}
		if !errors.Is(err, store.ErrStale) {
			return err
		}
		if *sb, err = c.Store.Sandbox(ctx, sb.ID); err != nil {
			return err
		}
	}
}

func (c *Controller) commit(ctx context.Context, d *draft) error {
	if d.failure != nil && d.Pending() > 0 {
		queue, err := c.Store.Queue(ctx, d.ID, d.Finished)
		if err != nil {
			return err
		}
		for _, turn := range queue {
			if !turn.State.Terminal() {
				d.finish(turn, failureOf(turn, d.failure))
			}
		}
	}
	d.Revision++
	d.change.Sandbox = d.Sandbox
	return c.step(ctx, "commit:"+d.change.Name, d.ID, func() error {
		err := c.Store.Commit(ctx, c.epoch, d.change)
		c.notify(d.ID)
		if err == nil {
			c.track(d.Sandbox)
			for _, e := range d.change.Events {
				attrs := []any{"sandbox", d.ID, "phase", e.Phase, "generation", e.Generation}
				if e.Cause != nil {
					attrs = append(attrs, "cause", e.Cause.Error())
				}
				c.cfg.Log.Info(string(e.Kind), attrs...)
			}
		}
		return err
	})
}

// watch returns a channel that has a value once the sandbox may have changed.
func (c *Controller) watch(id providers.SandboxID) (changed chan struct{}, stop func()) {
	changed = make(chan struct{}, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchers[id] == nil {
		c.watchers[id] = map[chan struct{}]bool{}
	}
	c.watchers[id][changed] = true
	return changed, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.watchers[id], changed); len(c.watchers[id]) == 0 {
			delete(c.watchers, id)
		}
	}
}

func (c *Controller) notify(id providers.SandboxID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for changed := range c.watchers[id] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
