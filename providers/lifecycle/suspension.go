package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

func (w *worker) idle() error {
	return w.commit(w.unchanged(), func(d *draft) { d.quiesce(false) })
}

// park goes on to the capture only if the guest parked and no work has come meanwhile.
func (w *worker) park() error {
	var cause *api.Error
	if w.sb.Epoch != w.epoch {
		cause = api.Errorf(api.CauseCaptureFailed, "the server restarted before the capture")
	} else if w.sb.Pending() == 0 {
		if err := w.awaitWatch(); err != nil {
			return err
		}
		err := w.ask("park", func(ctx context.Context, c agent.Client) error { return c.Park(ctx, w.sb.Suspension) })
		if err == nil {
			samePhase := w.samePhase()
			return w.begin(func(sb store.Sandbox) bool { return samePhase(sb) && sb.Pending() == 0 },
				store.Attempt{Op: providers.OpSuspend, Generation: w.sb.Generation},
				func(d *draft) { d.enter(api.PhaseSuspending) })
		}
		cause = api.Errorf(api.CauseCaptureFailed, "the guest did not park: %v", err)
	}
	return w.commit(w.samePhase(), func(d *draft) { d.rollBack(cause) })
}

func (d *draft) suspendEnded(receipt *providers.Snapshot, failure error, workspaceIntact bool) {
	switch {
	case failure == nil:
		d.Snapshot, d.RetainedUntil = receipt, d.now.Add(d.policy.Retention)
		d.enter(api.PhaseSuspended)
	case errors.Is(failure, providers.ErrSourceLost):
		d.loseMemory(causedBy(api.CauseComputeLost, failure), workspaceIntact)
	default:
		d.rollBack(causedBy(api.CauseCaptureFailed, failure))
	}
}

func (w *worker) expire() error {
	intact := w.workspaceIntact(w.sb)
	return w.commit(w.unchanged(), func(d *draft) {
		d.loseMemory(api.Errorf(api.CauseExpired, "the snapshot was retained until %s", d.RetainedUntil.Format(time.RFC3339)), intact)
		d.change.Name = "expired"
	})
}

func (w *worker) restore() error {
	a := store.Attempt{Op: providers.OpResume, Generation: w.sb.Issued + 1, Snapshot: *w.sb.Snapshot}
	return w.begin(w.samePhase(), a, func(d *draft) {
		if d.Phase == api.PhaseSuspended {
			d.Cause = nil
			d.enter(api.PhaseRestoring)
		}
	})
}

func (d *draft) resumeEnded(a store.Attempt, failure error, workspaceIntact bool) {
	switch {
	case failure == nil:
		d.Target, d.Credential = a.Generation, agent.NewSecret()
		d.enter(api.PhaseWaking)
	case errors.Is(failure, providers.ErrCheckpointUnusable):
		d.loseMemory(causedBy(api.CauseCheckpointUnusable, failure), workspaceIntact)
		d.change.Name = "unusable"
	default:
		// An attempt that was only closed launched nothing, so even a strict resume tries again.
		d.restoreFailed(causedBy(api.CauseRestoreFailed, failure), d.Strict && !errors.Is(failure, providers.ErrAttemptClosed))
	}
}

// wake is the handshake. The guest admits work only after its snapshot can never be restored again.
func (w *worker) wake() error {
	if w.sb.Snapshot != nil {
		if err := w.ask("prove", func(ctx context.Context, c agent.Client) error { return c.Prove(ctx, w.sb.Suspension) }); err != nil {
			return w.guestFailed(err)
		}
		return w.commit(w.samePhase(), func(d *draft) {
			d.Consumed = append(slices.Clip(d.Consumed), *d.Snapshot)
			d.Snapshot, d.RetainedUntil, d.change.Name = nil, time.Time{}, "consumed"
			d.record(api.EventConsumed, nil)
		})
	}
	err := w.ask("activate", func(ctx context.Context, c agent.Client) error { return c.Activate(ctx, w.sb.Suspension, w.sb.Target) })
	if err != nil {
		return w.guestFailed(err)
	}
	return w.becomeReady()
}

// giveUpTarget is for a restored compute that failed its handshake. The snapshot is still good.
func (d *draft) giveUpTarget(cause *api.Error) {
	d.Stray, d.Target, d.Cause = d.Target, 0, cause
	d.enter(api.PhaseRestoring)
}

// removeStray kills it or, where the backend keeps the workload and no copy, freezes it again.
func (w *worker) removeStray() error {
	op := providers.OpKillCompute
	if w.capabilities.Retention == providers.RetainMemory {
		op = providers.OpSuspend
	}
	return w.begin(w.samePhase(), store.Attempt{Op: op, Generation: w.sb.Stray}, nil)
}

func (d *draft) refreezeEnded(receipt *providers.Snapshot, failure error, workspaceIntact bool) {
	if failure == nil {
		d.Consumed, d.Snapshot = append(slices.Clip(d.Consumed), *d.Snapshot), receipt
		d.strayEnded(nil)
		return
	}
	cause := api.Errorf(api.CauseComputeLost, "generation %d failed its handshake (%v), and could not be frozen again: %v", d.Stray, d.Cause, failure)
	if !d.retry(cause) || errors.Is(failure, providers.ErrSourceLost) {
		d.loseMemory(cause, workspaceIntact)
	}
}

func (d *draft) strayEnded(failure error) {
	if failure == nil {
		cause := d.Cause
		d.Stray, d.Cause = 0, nil
		d.restoreFailed(cause, d.Strict)
	} else if cause := api.Errorf(api.CauseRecoveryFailed, "generation %d could not be removed: %v", d.Stray, failure); !d.retry(cause) {
		d.strand(cause)
	}
}
