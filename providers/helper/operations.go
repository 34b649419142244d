package helper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
)

// perform carries out an admitted attempt and settles it, well or badly. An error leaves it open.
func (c *call) perform(ctx context.Context, a *attemptRecord) error {
	var err error
	switch a.Op {
	case providers.OpResume:
		err = c.resume(ctx, a)
	default:
		if err = c.dispatch(ctx, a); err == nil {
			err = c.dispatched(ctx, a)
		}
	}
	if err != nil {
		return c.abandon(ctx, a, err)
	}
	return c.settle(ctx, a, nil)
}

func (c *call) dispatch(ctx context.Context, a *attemptRecord) error {
	if !c.Now().Before(a.Deadline) {
		return errors.New("its deadline passed before dispatch")
	}
	return c.step(ctx, StepDispatch, func() error {
		if a.Op == providers.OpKill {
			c.alloc.Ended = true
			if err := c.saveAllocation(); err != nil {
				return err
			}
		}
		// Set first: a write that reports failure may still have reached the disk.
		a.Dispatched = true
		return c.saveAttempt(a)
	})
}

func (c *call) dispatched(ctx context.Context, a *attemptRecord) error {
	switch a.Op {
	case providers.OpCreate:
		err := c.step(ctx, StepBoot, func() error { return c.Backend.Boot(ctx, c.ref(a.Generation)) })
		c.alloc.Created = err == nil
		return err
	case providers.OpRenew:
		c.alloc.ExpiresAt = c.req.ExpiresAt
		return nil
	case providers.OpKill:
		return c.kill(ctx)
	case providers.OpSuspend:
		return c.suspend(ctx, a)
	case providers.OpThaw:
		return c.thaw(ctx, a.Generation)
	case providers.OpKillCompute:
		return c.remove(ctx, a.Generation)
	default:
		return c.deleteSnapshot(ctx, c.req.Snapshot.ID)
	}
}

func (c *call) suspend(ctx context.Context, a *attemptRecord) error {
	source, backend := c.ref(a.Generation), c.checkpointer()
	if err := c.adopt(ctx, a.Generation); err != nil {
		return err
	}
	var snap providers.Snapshot
	err := c.step(ctx, StepCapture, func() (err error) {
		snap, err = backend.Capture(ctx, source, providers.SnapshotID(a.ID))
		snap.ID, snap.Generation = providers.SnapshotID(a.ID), a.Generation
		return err
	})
	if err != nil {
		return err
	}
	if err := c.step(ctx, StepSync, func() error { return c.Storage.Sync(snap.Paths) }); err != nil {
		return err
	}
	if err := c.step(ctx, StepVerify, func() error { return backend.Verify(ctx, source, snap) }); err != nil {
		return during("the fresh capture failed verification", err)
	}
	withReceipt := *a
	withReceipt.Receipt = &snap
	if err := c.step(ctx, StepReceipt, func() error { return c.saveAttempt(&withReceipt) }); err != nil {
		return err
	}
	*a = withReceipt
	return c.finishSuspend(ctx, a)
}

// finishSuspend is all that follows the receipt. Recovery repeats it.
func (c *call) finishSuspend(ctx context.Context, a *attemptRecord) error {
	c.alloc.dropSnapshot(a.Receipt.ID)
	c.alloc.Snapshots = append(c.alloc.Snapshots, *a.Receipt)
	if c.alloc.retainsMemory() {
		return nil
	}
	if err := c.remove(ctx, a.Generation); err != nil {
		return err
	}
	// A snapshot that vanished since its receipt is for resume to report.
	_ = c.step(ctx, StepEvict, func() error { return c.Storage.Evict(a.Receipt.Paths) })
	return nil
}

func (c *call) resume(ctx context.Context, a *attemptRecord) error {
	snap, _ := c.alloc.snapshot(c.req.Snapshot.ID)
	snap.Seal = c.req.Snapshot.Seal
	c.alloc.Spec.Image = c.req.Spec.Image // The same content, but perhaps in another place.
	c.alloc.Spec.Network = c.req.Spec.Network
	target, backend := c.ref(a.Generation), c.checkpointer()

	if err := c.makeRoom(ctx, a.Generation, snap); err != nil {
		return during("looking up the target", err)
	}
	if err := c.step(ctx, StepVerify, func() error { return backend.Check(ctx, target, snap) }); err != nil {
		return err
	}
	if err := c.dispatch(ctx, a); err != nil {
		return err
	}
	if err := c.step(ctx, StepRestore, func() error { return backend.Restore(ctx, target, snap) }); err != nil {
		return err
	}
	if c.alloc.retainsMemory() { // The source has become the target, as has the target of any failed resume.
		c.alloc.Computes = slices.DeleteFunc(c.alloc.Computes, func(other computeRecord) bool { return other.Generation != a.Generation })
	}
	return nil
}

// makeRoom confirms that the target would be the only compute, and clears away those that died.
func (c *call) makeRoom(ctx context.Context, target providers.Generation, snap providers.Snapshot) error {
	if c.alloc.retainsMemory() {
		if !c.alloc.hasCompute(snap.Generation) {
			return fmt.Errorf("generation %d was resumed or removed already", snap.Generation)
		}
		return nil
	}
	for _, other := range slices.Clone(c.alloc.Computes) {
		compute, err := c.lookup(ctx, other.Generation)
		switch {
		case err != nil:
			return err
		case compute.State == providers.StateAbsent && other.Generation != target:
			if err := c.remove(ctx, other.Generation); err != nil {
				return err
			}
		case compute.State != providers.StateAbsent && (!c.req.Clone || !c.alloc.Capabilities.Clones || other.Generation == target):
			return fmt.Errorf("generation %d is %s", other.Generation, compute.State)
		}
	}
	return nil
}

func (c *call) thaw(ctx context.Context, gen providers.Generation) error {
	return c.step(ctx, StepThaw, func() error { return c.checkpointer().Thaw(ctx, c.ref(gen)) })
}

func (c *call) remove(ctx context.Context, gen providers.Generation) error {
	if !c.alloc.hasCompute(gen) {
		return nil
	}
	ctx = context.WithValue(ctx, callKey{}, c) // For EndLeftovers.
	if err := c.step(ctx, StepRemove, func() error { return c.Backend.Remove(ctx, c.ref(gen)) }); err != nil {
		return err
	}
	c.alloc.dropCompute(gen)
	return nil
}

// adopt gives a compute the workspace. No other compute's layer can be adopted by default after that.
func (c *call) adopt(ctx context.Context, gen providers.Generation) error {
	if backend, ok := c.Backend.(Adopter); ok {
		if err := c.step(ctx, StepAdopt, func() error { return backend.Adopt(ctx, c.ref(gen)) }); err != nil {
			return err
		}
	}
	for i := range c.alloc.Computes {
		c.alloc.Computes[i].From = ""
	}
	return nil
}

// adoptFrom gives the workspace to the compute that was last restored from a snapshot, if there is one.
func (c *call) adoptFrom(ctx context.Context, id providers.SnapshotID) error {
	for _, compute := range slices.Backward(c.alloc.Computes) {
		if compute.From == id {
			return c.adopt(ctx, compute.Generation)
		}
	}
	return nil
}

func (c *call) deleteSnapshot(ctx context.Context, id providers.SnapshotID) error {
	snap, known := c.alloc.snapshot(id)
	if !known {
		return nil
	}
	if err := c.adoptFrom(ctx, id); err != nil {
		return err
	}
	if err := c.discardSnapshot(ctx, snap.Generation, id); err != nil {
		return err
	}
	c.alloc.dropSnapshot(id)
	return nil
}

func (c *call) discardSnapshot(ctx context.Context, source providers.Generation, id providers.SnapshotID) error {
	return c.step(ctx, StepDeleteSnapshot, func() error { return c.checkpointer().DeleteSnapshot(ctx, c.ref(source), id) })
}

// kill goes on past a step that fails, and leaves on record what is still there. Guests go before
// snapshots, which may hang. Only a workspace that cannot be saved stops it: its writes would be lost.
func (c *call) kill(ctx context.Context) (err error) {
	for _, snap := range slices.Backward(c.alloc.Snapshots) {
		if err := c.adoptFrom(ctx, snap.ID); err != nil {
			return err
		}
	}
	for _, compute := range slices.Clone(c.alloc.Computes) {
		err = errors.Join(err, c.remove(ctx, compute.Generation))
	}
	for _, snap := range slices.Backward(slices.Clone(c.alloc.Snapshots)) {
		err = errors.Join(err, c.deleteSnapshot(ctx, snap.ID))
	}
	if err != nil { // The next attempt needs the backend's files.
		return err
	}
	c.alloc.Spec.Env = nil
	return c.Storage.RemoveAll(c.ref(0).ScratchDir())
}
