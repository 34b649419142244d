package lifecycle

import (
	"time"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// task is one piece of a worker's work. It commits before it has an effect.
type task func(*worker) error

// decide says what a sandbox needs now or, with a nil task, when to ask again. A zero time means
// that only a request can change anything.
func (c *Controller) decide(sb store.Sandbox, now time.Time) (task, time.Time) {
	switch {
	case sb.Phase == api.PhaseError || sb.Phase == api.PhaseStopped:
		return nil, time.Time{}
	case sb.Attempt != nil:
		return at(now, now, (*worker).observeAttempt)
	}
	switch sb.Phase {
	case api.PhaseAllocating:
		return at(now, now, (*worker).allocate)
	case api.PhaseCreating:
		return at(now, sb.RetryAt, (*worker).create)
	case api.PhaseInitializing:
		return at(now, now, (*worker).initialize)
	case api.PhaseRunning:
		return c.decideRunning(sb, now)
	case api.PhaseQuiescing:
		if len(sb.Consumed) > 0 && !now.Before(sb.RetryAt) {
			return at(now, now, (*worker).deleteConsumed)
		}
		return at(now, now, (*worker).park)
	case api.PhaseSuspended:
		if sb.Pending() > 0 {
			return at(now, now, (*worker).restore)
		}
		return at(now, sb.RetainedUntil, (*worker).expire)
	case api.PhaseRestoring:
		if sb.Stray != 0 {
			return at(now, sb.RetryAt, (*worker).removeStray)
		}
		return at(now, sb.RetryAt, (*worker).restore)
	case api.PhaseWaking:
		return at(now, now, (*worker).wake)
	default: // Releasing or deleting. Suspending always has its attempt.
		return at(now, sb.RetryAt, (*worker).release)
	}
}

// decideRunning puts chores before new work. The Turn that caused a wake does not wait for them,
// because the commit that ends the wake dispatches it.
func (c *Controller) decideRunning(sb store.Sandbox, now time.Time) (task, time.Time) {
	chore, due := task((*worker).renew), sb.Allocation.RenewAt
	if len(sb.Consumed) > 0 {
		chore, due = (*worker).deleteConsumed, now
	}
	if due.Before(sb.RetryAt) {
		due = sb.RetryAt
	}
	idleAt := sb.IdleSince.Add(c.cfg.Policy.IdleAfter)
	switch idles := c.capabilities.Suspension && c.cfg.Policy.IdleAfter > 0 && sb.Finished > 0; {
	case sb.Dispatched:
		return at(now, now, (*worker).follow)
	case sb.Epoch != c.epoch:
		return at(now, now, (*worker).observeCompute)
	case !now.Before(due):
		return at(now, now, chore)
	case sb.Pending() > 0:
		return at(now, now, (*worker).dispatch)
	case idles && idleAt.Before(due):
		return at(now, idleAt, (*worker).idle)
	default:
		return nil, due
	}
}

func at(now, due time.Time, t task) (task, time.Time) {
	if now.Before(due) {
		return nil, due
	}
	return t, time.Time{}
}
