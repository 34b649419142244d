package helper

import (
	"context"
	"errors"
	"io/fs"

	"github.com/wakeproof/wakeproof/providers"
)

// mutate runs an attempt under the allocation's lock, or reports on it if its ID is known.
func (c *call) mutate(ctx context.Context) (providers.Reply, error) {
	var unlock func()
	// Not deferred inside the step: the hook after it may end this goroutine.
	defer func() {
		if unlock != nil {
			unlock()
		}
	}()
	err := c.step(ctx, StepLock, func() (err error) {
		if unlock, err = c.tryLock(ctx); unlock == nil && err == nil {
			unlock, err = c.Locks.Lock(ctx, c.path("lock"))
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return c.released()
	} else if err != nil {
		return providers.Reply{}, err
	}
	if err := c.recoverOpen(ctx); err != nil {
		return providers.Reply{}, err
	}
	if known, err := c.loadAttempt(c.req.OperationID); err != nil || known != nil {
		return c.report(known, err)
	}

	a, err := c.admit(ctx)
	if errors.Is(err, fs.ErrExist) { // An observer closed the ID first.
		return c.report(c.loadAttempt(c.req.OperationID))
	} else if err != nil {
		return providers.Reply{}, err
	}
	if !a.Settled {
		if err := c.perform(ctx, a); err != nil {
			return providers.Reply{}, err
		}
	}
	return a.outcome()
}

// released answers for a state directory that is gone, as it is once the caller has seen kill succeed.
func (c *call) released() (providers.Reply, error) {
	if c.req.Op == providers.OpKill {
		return providers.Reply{}, nil
	}
	return providers.Reply{}, c.notFound()
}

// tryLock takes the lock if it is free, or if its holder has overrun its deadline.
func (c *call) tryLock(ctx context.Context) (func(), error) {
	unlock, err := c.Locks.TryLock(ctx, c.path("lock"))
	if unlock != nil || err != nil {
		return unlock, err
	}
	if err := c.loadAllocation(); err != nil {
		return nil, err
	}
	open, err := c.openAttempt()
	if err != nil || open == nil || c.Now().Before(open.Deadline) {
		return nil, err
	}
	// Only the helper: it may settle at this very moment, and then its compute must live.
	if err := c.Processes.EndHelper(ctx, open.Claim); err != nil {
		return nil, providers.Errorf(providers.ErrRecoveryFailed, "the helper of attempt %s is past its deadline: %v", open.ID, err)
	}
	return c.Locks.TryLock(ctx, c.path("lock"))
}

// admit records the attempt. One that must not start is recorded as settled.
func (c *call) admit(ctx context.Context) (*attemptRecord, error) {
	a := c.newAttempt()
	if err := c.prepareAllocation(ctx); err != nil {
		return nil, err
	}
	if a.Error = c.objection(); a.Error != nil {
		a.Settled = true
		return a, c.step(ctx, StepClose, func() error { return c.createAttempt(a) })
	}

	var err error
	if a.Claim, err = c.Processes.Claim(ctx, c.attemptPath(a.ID)); err != nil {
		return nil, err
	}
	c.alloc.Latest = a.ID
	if a.startsCompute() {
		c.alloc.dropCompute(a.Generation)
		c.alloc.Computes = append(c.alloc.Computes, computeRecord{Generation: a.Generation, From: c.req.Snapshot.ID})
	}
	if err := c.step(ctx, StepOpen, c.saveAllocation); err != nil {
		return nil, providers.Errorf(providers.ErrHost, "the attempt was not started, because it could not be recorded: %v", err)
	}
	return a, c.step(ctx, StepAdmit, func() error { return c.createAttempt(a) })
}

func (c *call) newAttempt() *attemptRecord {
	return &attemptRecord{
		Version: journalVersion, ID: c.req.OperationID, Op: c.req.Op,
		Generation: c.req.Generation, Deadline: c.req.Deadline,
	}
}

// prepareAllocation makes the record that create needs, and the one by which kill bars a late create.
func (c *call) prepareAllocation(ctx context.Context) error {
	op := c.req.Op
	if c.alloc == nil {
		if op != providers.OpCreate && op != providers.OpKill {
			return c.notFound()
		}
		c.alloc = &allocationRecord{Version: journalVersion, Installation: c.req.Config.Installation, Allocation: c.req.Allocation}
	}
	if op == providers.OpCreate && c.objection() == nil {
		d, err := c.Backend.Describe(ctx)
		if err != nil {
			return err
		}
		if wanted, has := c.req.Spec.Network, d.Capabilities.Network; wanted != nil && (has == nil || len(wanted.Vsock) > 0 && !has.Vsock) {
			return providers.Errorf(providers.ErrUnsupported, "the spec asks for a network, or for vsock routes, and this provider does not declare that")
		}
		c.alloc.Capabilities, c.alloc.Spec = d.Capabilities, c.req.Spec
	}
	return nil
}

// objection says why the request must not start, from the record alone.
func (c *call) objection() *providers.Error {
	closed := func(format string, args ...any) *providers.Error {
		return providers.Errorf(providers.ErrAttemptClosed, format, args...)
	}
	req, alloc := c.req, c.alloc
	cleans := req.Op == providers.OpKill || req.Op == providers.OpKillCompute || req.Op == providers.OpDeleteSnapshot
	starts := req.Op == providers.OpCreate || req.Op == providers.OpResume
	switch {
	case !c.Now().Before(req.Deadline):
		return closed("its deadline had passed")
	case alloc.Ended && !cleans:
		return closed("allocation %s was killed", req.Allocation.ID)
	case req.Op == providers.OpCreate && alloc.Created:
		return closed("allocation %s was created already", req.Allocation.ID)
	case starts && req.Generation <= alloc.Dispatched:
		return closed("generation %d is not above %d, which was dispatched before", req.Generation, alloc.Dispatched)
	case (req.Op == providers.OpSuspend || req.Op == providers.OpThaw) && !alloc.hasCompute(req.Generation):
		return closed("generation %d does not exist", req.Generation)
	case req.Op == providers.OpResume && (req.Spec.Network == nil) != (alloc.Spec.Network == nil):
		return closed("a resume must have a network if, and only if, the create had one")
	case req.Op == providers.OpResume:
		return c.unqualified()
	}
	return nil
}

// unqualified says why the snapshot cannot serve the resume that is asked for.
func (c *call) unqualified() *providers.Error {
	unusable := func(format string, args ...any) *providers.Error {
		return providers.Errorf(providers.ErrCheckpointUnusable, format, args...)
	}
	snap, known := c.alloc.snapshot(c.req.Snapshot.ID)
	taken, wanted := c.alloc.Spec, c.req.Spec
	switch {
	case !known || snap.Generation != c.req.Snapshot.Generation:
		return unusable("snapshot %s is missing, or belongs to another allocation", c.req.Snapshot.ID)
	case taken.MemoryMiB != wanted.MemoryMiB || taken.CPUs != wanted.CPUs:
		return unusable("resource mismatch: the snapshot has %d MiB and %d CPUs, not %d MiB and %d",
			taken.MemoryMiB, taken.CPUs, wanted.MemoryMiB, wanted.CPUs)
	case taken.Image.Digest != wanted.Image.Digest:
		return unusable("image mismatch: the snapshot has image %.12s, not %.12s", taken.Image.Digest, wanted.Image.Digest)
	case c.alloc.Allocation.WorkspaceDir != c.req.Allocation.WorkspaceDir:
		return unusable("workspace mismatch: the snapshot has %s, not %s", c.alloc.Allocation.WorkspaceDir, c.req.Allocation.WorkspaceDir)
	}
	return nil
}

// observe reports on an attempt without waiting for the lock, and closes an ID that is unknown.
func (c *call) observe(ctx context.Context) (providers.Reply, error) {
	a, err := c.loadAttempt(c.req.OperationID)
	if err == nil && a == nil {
		a = c.newAttempt()
		a.Settled, a.Error = true, providers.Errorf(providers.ErrAttemptClosed, "it was observed before it was admitted")
		err = c.step(ctx, StepClose, func() error { return c.createAttempt(a) })
		if errors.Is(err, fs.ErrNotExist) {
			return c.released()
		} else if errors.Is(err, fs.ErrExist) {
			a, err = c.loadAttempt(c.req.OperationID)
		}
	}
	if err != nil || a.Settled {
		return c.report(a, err)
	}

	unlock, err := c.tryLock(ctx)
	if err != nil {
		return providers.Reply{}, err
	}
	if unlock != nil {
		defer unlock()
		if err := c.recoverOpen(ctx); err != nil {
			return providers.Reply{}, err
		}
	}
	return c.report(c.loadAttempt(c.req.OperationID))
}

// report answers from an attempt's record.
func (c *call) report(a *attemptRecord, err error) (providers.Reply, error) {
	switch {
	case err != nil:
		return providers.Reply{}, err
	case a == nil:
		return c.released()
	case a.Op != c.req.Op || a.Generation != c.req.Generation:
		return providers.Reply{}, providers.Errorf(providers.ErrBadRequest, "operation ID %s was used for %s of generation %d", a.ID, a.Op, a.Generation)
	case !a.Settled:
		return providers.Reply{}, providers.Errorf(providers.ErrUnconfirmed, "attempt %s is in flight", a.ID)
	}
	return a.outcome()
}
