package helper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// cleanupTime bounds the settling of an attempt whose own deadline has passed.
const cleanupTime = time.Minute

var errHelperLost = providers.OwnerHelper.Errorf("its helper died or overran its deadline")

// recoverOpen settles the attempt that the lock's last holder left open, if it did.
func (c *call) recoverOpen(ctx context.Context) error {
	if err := c.loadAllocation(); err != nil {
		return err
	}
	a, err := c.openAttempt()
	if err != nil || a == nil {
		return err
	}
	own := c.about
	defer func() { c.about = own }()
	c.about.Op, c.about.OperationID, c.about.Generation, c.about.Recovery = a.Op, a.ID, a.Generation, true

	// Take the attempt over, so that this helper can be ended in its turn. The marker stays the
	// same, and so covers the children of both. On a full disk the write fails; cleaning up is
	// then the way out, so carry on.
	if a.Claim, err = c.Processes.Claim(ctx, c.attemptPath(a.ID)); err != nil {
		return err
	}
	a.Deadline = c.req.Deadline
	_ = c.step(ctx, StepReclaim, func() error { return c.saveAttempt(a) })
	return c.abandon(ctx, a, errHelperLost)
}

// abandon settles an attempt that did not finish. It stays open unless all that it started is
// confirmed gone.
func (c *call) abandon(ctx context.Context, a *attemptRecord, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
	defer cancel()
	c.about.Recovery = true

	var code providers.Code
	err := c.step(ctx, StepEndProcesses, func() error {
		c.noteLeftovers(ctx, a, cause)
		return c.Processes.End(ctx, a.Claim)
	})
	if err == nil {
		code, err = c.undo(ctx, a, cause)
	}
	switch {
	case err != nil:
		return coded(providers.ErrRecoveryFailed, during(fmt.Sprintf("attempt %s (%s) could not be cleaned up", a.ID, message(cause)), err))
	case code == "":
		return c.settle(ctx, a, nil)
	default:
		return c.settle(ctx, a, coded(code, cause))
	}
}

// removesTarget is false under RetainMemory, where a resume's target may be the only copy of the workload.
func (c *call) removesTarget(a *attemptRecord) bool {
	return a.Op == providers.OpCreate || a.Op == providers.OpResume && !c.alloc.retainsMemory()
}

// undo takes back an unfinished attempt and names its outcome. A suspend with a receipt is finished instead.
func (c *call) undo(ctx context.Context, a *attemptRecord, cause error) (providers.Code, error) {
	if a.Op == providers.OpResume && c.alloc.retainsMemory() {
		c.keepFrozenSource(a)
	}
	if c.removesTarget(a) {
		if err := c.remove(ctx, a.Generation); err != nil {
			return "", err
		}
	}
	switch {
	case !a.Dispatched && a.Op == providers.OpResume && errors.Is(cause, providers.ErrCheckpointUnusable):
		return providers.ErrCheckpointUnusable, nil
	case !a.Dispatched:
		return providers.ErrAttemptClosed, nil
	case a.Op == providers.OpResume:
		return providers.ErrRestoreFailed, nil
	case a.Op == providers.OpSuspend && a.Receipt != nil:
		return "", c.finishSuspend(ctx, a)
	case a.Op == providers.OpSuspend:
		return c.undoCapture(ctx, a)
	case a.Op == providers.OpCreate:
		c.alloc.Created = false
	}
	return providers.ErrAttemptFailed, nil
}

// keepFrozenSource lists again a source that a resume under RetainMemory may have written off.
func (c *call) keepFrozenSource(a *attemptRecord) {
	if !a.Dispatched {
		c.alloc.dropCompute(a.Generation)
		return
	}
	if n := len(c.alloc.Snapshots); n > 0 && !c.alloc.hasCompute(c.alloc.Snapshots[n-1].Generation) {
		c.alloc.Computes = slices.Insert(c.alloc.Computes, 0, computeRecord{Generation: c.alloc.Snapshots[n-1].Generation})
	}
}

func (c *call) undoCapture(ctx context.Context, a *attemptRecord) (providers.Code, error) {
	source, err := c.lookup(ctx, a.Generation)
	if err != nil {
		return "", err
	}
	// A kill must not be held up by a source that will not thaw.
	killing := c.req.Op == providers.OpKill && !c.req.ObserveOnly
	code := providers.ErrCaptureFailed
	if source.State == providers.StateAbsent || killing {
		code = providers.ErrSourceLost
		if err = c.adopt(ctx, a.Generation); err == nil {
			err = c.remove(ctx, a.Generation)
		}
	} else {
		err = c.thaw(ctx, a.Generation)
	}
	// After the thaw, which stops a runtime that is still writing the snapshot.
	return code, errors.Join(err, c.discardSnapshot(ctx, a.Generation, providers.SnapshotID(a.ID)))
}

// settle records the outcome. The allocation goes first: if the helper dies in between, recovery
// finds the attempt open and does its part again.
func (c *call) settle(ctx context.Context, a *attemptRecord, outcome *providers.Error) error {
	if a.startsCompute() && a.Dispatched {
		c.alloc.Dispatched = a.Generation
	}
	a.Settled, a.Error = true, outcome
	return c.step(ctx, StepSettle, func() error {
		if err := c.saveAllocation(); err != nil {
			return err
		}
		return c.saveAttempt(a)
	})
}
