package lifecycle

import (
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// ready follows a handshake.
func (d *draft) ready() {
	d.Generation, d.Target = d.Target, 0
	d.HasMemory, d.Initialized, d.IdleSince = true, true, d.now
	d.Explicit, d.Strict, d.OnDemand = false, false, false
	d.enter(api.PhaseRunning)
}

// quiesce stores the secret that parking will install.
func (d *draft) quiesce(explicit bool) {
	d.Explicit, d.Cause = explicit, nil
	d.Suspension = agent.Suspension{Number: d.Suspension.Number + 1, Secret: agent.NewSecret()}
	d.enter(api.PhaseQuiescing)
}

// rollBack wakes the source of a suspension that did not happen, under the generation that it has.
func (d *draft) rollBack(cause *api.Error) {
	d.Target, d.Cause = d.Generation, cause
	d.enter(api.PhaseWaking)
}

// restoreFailed tries again or, with final or once the tries are used up, goes back to waiting with the snapshot.
func (d *draft) restoreFailed(cause *api.Error, final bool) {
	if d.retry(cause) && !final {
		return
	}
	d.Cause, d.failure, d.Strict = cause, cause, false
	d.enter(api.PhaseSuspended)
}

// release gives up the allocation and all memory. The sandbox then enters another phase.
func (d *draft) release(then api.Phase, cause *api.Error) {
	if d.HasMemory {
		lost := d.record(api.EventMemoryLost, cause)
		d.MemoryLost, d.HasMemory = &lost, false
	}
	d.Explicit, d.Strict, d.Then, d.RetainedUntil = false, false, then, time.Time{}
	switch {
	case d.Doomed:
		d.enter(api.PhaseDeleting)
	case d.Allocation != nil:
		d.enter(api.PhaseReleasing)
	default:
		d.released()
	}
}

// released follows the confirmed end of the allocation.
func (d *draft) released() {
	d.Allocation, d.Snapshot, d.Consumed, d.Target, d.Stray = nil, nil, nil, 0, 0
	d.Credential, d.Suspension, d.Flush = "", agent.Suspension{}, false
	if bootFollows(d.Sandbox) {
		d.Then = api.PhaseAllocating
	}
	d.enter(d.Then)
}

func bootFollows(sb store.Sandbox) bool {
	return sb.Then == api.PhaseAllocating || sb.OnDemand && sb.Pending() > 0
}

// loseMemory decides what becomes of a sandbox whose compute or snapshot is no more. If it
// qualifies for cold replacement, its input goes on to a new allocation. A user who asked for the
// suspension or the resume is never handed a clean boot.
func (d *draft) loseMemory(cause *api.Error, workspaceIntact bool) {
	d.Cause = cause
	switch {
	case d.Explicit || d.Strict:
		d.failure = cause
		d.release(api.PhaseStopped, cause)
	case d.Initialized && workspaceIntact:
		d.OnDemand = true
		d.release(api.PhaseStopped, cause)
	default:
		d.abandon(cause)
	}
}

// abandon fails all input, and leaves the sandbox in Error once its allocation is released.
func (d *draft) abandon(cause *api.Error) {
	d.Cause, d.failure, d.OnDemand = cause, cause, false
	d.release(api.PhaseError, cause)
}

// strand is for an allocation that cannot be confirmed gone or working. It is kept, with any open attempt.
func (d *draft) strand(cause *api.Error) {
	d.Cause, d.failure, d.OnDemand = cause, cause, false
	d.enter(api.PhaseError)
}

// dispatch marks the head of the queue as sent, before it is.
func (d *draft) dispatch(head api.Turn) {
	switch {
	case head.Seq != d.Finished+1: // There is none, or its deadline has ended it since it was read.
	case head.Overdue(d.now):
		d.finish(head, missedDeadline(head))
	default:
		head.State, head.Generation, head.StartedAt = api.TurnDispatched, d.Generation, d.now
		d.Dispatched = true
		d.update(head)
	}
}

// finish ends a Turn: with its result, or with a cause. Only a deadline ends any but the head of the queue.
func (d *draft) finish(turn api.Turn, cause *api.Error) {
	turn.State, turn.Cause, turn.FinishedAt = api.TurnCompleted, cause, d.now
	if cause != nil {
		turn.State = api.TurnFailed
	}
	d.update(turn)
	if turn.Seq != d.Finished+1 {
		d.Expired = append(slices.Clip(d.Expired), turn.Seq)
		return
	}
	d.Finished, d.Dispatched, d.IdleSince = turn.Seq, false, d.now
	for slices.Contains(d.Expired, d.Finished+1) {
		d.Finished++
	}
	d.Expired = slices.DeleteFunc(slices.Clone(d.Expired), func(seq int64) bool { return seq <= d.Finished })
}

// update stores a Turn that waits no longer.
func (d *draft) update(turn api.Turn) {
	d.Deadlines = slices.DeleteFunc(slices.Clone(d.Deadlines), func(due store.Deadline) bool { return due.Seq == turn.Seq })
	d.change.Update = append(d.change.Update, turn)
}

func missedDeadline(turn api.Turn) *api.Error {
	return api.Errorf(api.CauseDeadline, "it had not started by %s, and will not run", turn.Deadline.Format(time.RFC3339Nano))
}

// failureOf never claims that a Turn which may have reached the guest did not run.
func failureOf(turn api.Turn, cause *api.Error) *api.Error {
	if turn.State != api.TurnDispatched {
		return cause
	}
	return api.Errorf(api.CauseOutcomeUnknown, "outcome unknown: it may have run, and will not run again (%v)", cause)
}
