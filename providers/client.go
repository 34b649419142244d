package providers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrTimeout is the cause of a NoReplyError when the client gave up waiting.
var ErrTimeout = errors.New("it did not answer")

// Client is the typed face of a Caller. Every error that it returns has a Code.
type Client struct {
	Caller Caller
	Config Config
	// Timeout bounds one call, and sets the attempt's deadline.
	Timeout time.Duration
	// Now is the clock that deadlines are read from; nil means time.Now.
	Now func() time.Time
}

// Attempt identifies one mutation of one allocation.
type Attempt struct {
	Allocation  Allocation
	ID          OperationID
	ObserveOnly bool
	// Clone is Request.Clone.
	Clone bool
}

// Observe returns the attempt as a request that only reports on it.
func (a Attempt) Observe() Attempt {
	a.ObserveOnly = true
	return a
}

func (a Attempt) request(op Op) Request {
	return Request{Op: op, Allocation: a.Allocation, OperationID: a.ID, ObserveOnly: a.ObserveOnly, Clone: a.Clone}
}

// Do fills in the version, configuration and deadline where they are unset, makes the call, and
// checks that the reply has what the operation owes.
func (c Client) Do(ctx context.Context, req Request) (Reply, error) {
	if req.WireVersion == 0 {
		req.WireVersion = WireVersion
	}
	req.Config = c.Config
	if req.Deadline.IsZero() {
		now := time.Now
		if c.Now != nil {
			now = c.Now
		}
		req.Deadline = now().Add(c.Timeout)
	}
	bounded, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("%w within %s", ErrTimeout, c.Timeout))
	defer cancel()

	reply, err := c.Caller.Call(bounded, req)
	noReply := func(cause error) error { return OwnerHelper.Own(&NoReplyError{Op: req.Op, Cause: cause}) }
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled): // The caller left, which is not the helper's doing.
		return reply, &NoReplyError{Op: req.Op, Cause: err}
	case err != nil:
		return reply, noReply(err)
	case reply.WireVersion != WireVersion:
		return reply, OwnerHelper.Own(Errorf(ErrWireVersion, "the helper speaks wire version %d, and this program speaks %d", reply.WireVersion, WireVersion))
	case reply.Error != nil && !reply.Error.Code.known():
		return reply, noReply(fmt.Errorf("unknown error code %q: %s", string(reply.Error.Code), reply.Error.Message))
	case reply.Error != nil && !slices.Contains([]Owner{"", OwnerHost, OwnerWakeproof}, reply.Error.Owner) && !reply.Error.Owner.IsTarget():
		return reply, noReply(errors.New("an error has an unknown owner: " + reply.Error.Error()))
	case reply.Error != nil:
		return reply, reply.Error
	}
	if err := complete(req, reply); err != nil {
		return reply, noReply(err)
	}
	return reply, nil
}

func complete(req Request, reply Reply) error {
	switch op := req.Op; {
	case op == OpDescribe && reply.Description == nil:
		return errors.New("the reply has no description")
	case op == OpDescribe:
		return reply.Description.Capabilities.Traits.Validate()
	case op == OpGetInfo && reply.Info == nil:
		return errors.New("the reply has no info")
	case op == OpRunCommand && reply.Result == nil:
		return errors.New("the reply has no result")
	case op == OpSuspend && (reply.Snapshot == nil || reply.Snapshot.ID == ""):
		return errors.New("the reply has no snapshot")
	case op != OpCreate && op != OpResume && op != OpInspectCompute:
		return nil
	case reply.Compute == nil:
		return errors.New("the reply has no compute")
	case reply.Compute.Generation == 0 && op == OpCreate:
		return fmt.Errorf("the reply is about generation 0, not %d, and the helper does not declare the trait generations_from_zero", req.Generation)
	case reply.Compute.Generation != req.Generation:
		return fmt.Errorf("the reply is about generation %d, not %d", reply.Compute.Generation, req.Generation)
	}
	return nil
}

// value returns what a checked reply points to.
func value[T any](p *T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return *p, nil
}

// Describe returns the helper's capabilities and the runtime's identity.
func (c Client) Describe(ctx context.Context) (Description, error) {
	reply, err := c.Do(ctx, Request{Op: OpDescribe})
	return value(reply.Description, err)
}

// Create boots the allocation's first compute. When it returns, commands can be run in the guest.
func (c Client) Create(ctx context.Context, a Attempt, gen Generation, spec Spec) (Compute, error) {
	req := a.request(OpCreate)
	req.Generation, req.Spec = gen, spec
	reply, err := c.Do(ctx, req)
	return value(reply.Compute, err)
}

// GetInfo lists what the allocation holds.
func (c Client) GetInfo(ctx context.Context, alloc Allocation) (Info, error) {
	reply, err := c.Do(ctx, Request{Op: OpGetInfo, Allocation: alloc})
	return value(reply.Info, err)
}

// Renew records how long the caller means to keep the allocation.
func (c Client) Renew(ctx context.Context, a Attempt, until time.Time) error {
	req := a.request(OpRenew)
	req.ExpiresAt = until
	_, err := c.Do(ctx, req)
	return err
}

// Kill ends the allocation for good: its computes and snapshots are confirmed gone, the workspace
// stays with the newest compute's writes, and later creates and resumes are refused. It succeeds
// if all is gone already.
func (c Client) Kill(ctx context.Context, a Attempt) error {
	_, err := c.Do(ctx, a.request(OpKill))
	return err
}

// RunCommand runs a command in one exact compute.
func (c Client) RunCommand(ctx context.Context, alloc Allocation, gen Generation, cmd Command) (Result, error) {
	reply, err := c.Do(ctx, Request{Op: OpRunCommand, Allocation: alloc, Generation: gen, Command: cmd})
	return value(reply.Result, err)
}

// Suspend captures a compute, makes the capture durable, verifies it, and then removes the compute.
func (c Client) Suspend(ctx context.Context, a Attempt, gen Generation, spec Spec) (Snapshot, error) {
	req := a.request(OpSuspend)
	req.Generation, req.Spec = gen, spec
	reply, err := c.Do(ctx, req)
	return value(reply.Snapshot, err)
}

// Resume restores a snapshot as a new compute, and repairs nothing in the guest.
func (c Client) Resume(ctx context.Context, a Attempt, snap Snapshot, gen Generation, spec Spec) (Compute, error) {
	req := a.request(OpResume)
	req.Snapshot, req.Generation, req.Spec = snap, gen, spec
	reply, err := c.Do(ctx, req)
	return value(reply.Compute, err)
}

// Thaw lets a paused compute run. It succeeds if the compute runs already.
func (c Client) Thaw(ctx context.Context, a Attempt, gen Generation) error {
	req := a.request(OpThaw)
	req.Generation = gen
	_, err := c.Do(ctx, req)
	return err
}

// InspectCompute reports on one exact compute.
func (c Client) InspectCompute(ctx context.Context, alloc Allocation, gen Generation) (Compute, error) {
	reply, err := c.Do(ctx, Request{Op: OpInspectCompute, Allocation: alloc, Generation: gen})
	return value(reply.Compute, err)
}

// KillCompute removes one exact compute, and succeeds if it is gone already. If the snapshot that
// it was restored from still exists, its writes to a disk workspace are dropped, so that the
// snapshot can be restored again.
func (c Client) KillCompute(ctx context.Context, a Attempt, gen Generation) error {
	req := a.request(OpKillCompute)
	req.Generation = gen
	_, err := c.Do(ctx, req)
	return err
}

// DeleteSnapshot removes a snapshot, damaged or not, and succeeds if it is gone already. The newest
// compute restored from it, unless KillCompute removed it, becomes the owner of a disk workspace.
func (c Client) DeleteSnapshot(ctx context.Context, a Attempt, snap Snapshot) error {
	req := a.request(OpDeleteSnapshot)
	req.Snapshot = snap
	_, err := c.Do(ctx, req)
	return err
}

// Exec runs a command in one guest. Clients of in-guest programs are built on it, so that they
// work through RunCommand and through the control plane's Turns alike.
type Exec func(ctx context.Context, cmd Command) (Result, error)

// Exec binds RunCommand to one compute.
func (c Client) Exec(alloc Allocation, gen Generation) Exec {
	return func(ctx context.Context, cmd Command) (Result, error) { return c.RunCommand(ctx, alloc, gen, cmd) }
}
