package contract

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/echo"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// contract is the guest that the checks share, and the last request of each kind that succeeded on it.
type contract struct {
	*sandbox.Sandbox
	session *runner.Session
	// boot tells this guest from one that was started again.
	boot                        string
	created, suspended, resumed providers.Request
	// took is how long the last create, suspend and resume took, and commandTook the last command.
	took                map[providers.Op]time.Duration
	commandTook         time.Duration
	isSuspended, killed bool
}

// contractUnready is the failure of an ordinary operation, which every later check would repeat.
type contractUnready struct{ error }

func (u contractUnready) Unwrap() error { return u.error }

// request returns a complete request under a new ID. Each operation reads the fields that it needs.
func (c *contract) request(op providers.Op) providers.Request {
	req := providers.Request{Op: op, Allocation: c.Allocation, Generation: c.Generation}
	if op.Mutates() {
		req.OperationID = c.Attempt().ID
	}
	switch op {
	case providers.OpCreate:
		req.Generation, req.Spec = c.Generation+1, c.Spec
	case providers.OpSuspend:
		req.Spec = c.Spec
	case providers.OpResume:
		req.Generation, req.Spec, req.Snapshot = c.Generation+1, c.Spec, c.Snapshot
	case providers.OpDeleteSnapshot:
		req.Snapshot = c.Snapshot
	case providers.OpRunCommand:
		req.Command = echo.Command(echo.Options{}, nil)
	case providers.OpRenew:
		req.ExpiresAt = time.Now().Add(time.Hour).Truncate(time.Second)
	}
	return req
}

// unbornContract returns an allocation that was never created.
func unbornContract(s *runner.Session) (*contract, error) {
	b, err := sandbox.New(s)
	if err == nil {
		b.Spec.Env = map[string]string{"WAKEPROOF_CONTRACT": `it's "$quoted", a=b`}
		maps.Copy(b.Spec.Env, s.Install.Spec.Env)
	}
	return &contract{Sandbox: b, session: s, took: map[providers.Op]time.Duration{}}, err
}

// replace goes on with an allocation that was never created.
func (c *contract) replace() error {
	fresh, err := unbornContract(c.session)
	if err == nil {
		maps.Copy(fresh.took, c.took)
		fresh.commandTook = c.commandTook
		*c = *fresh
	}
	return err
}

// forget leaves the guest to the session, and has the next check boot another.
func (c *contract) forget() {
	*c = contract{session: c.session, took: c.took, commandTook: c.commandTook}
}

// running leaves the guest running, by booting or resuming it if need be.
func (c *contract) running(ctx context.Context) error {
	var err error
	switch {
	case c.Sandbox == nil || c.killed:
		if err := c.replace(); err != nil {
			return err
		}
		c.created = c.request(providers.OpCreate)
		err = c.start(ctx, c.created)
	case c.isSuspended:
		c.resumed = c.request(providers.OpResume)
		err = c.start(ctx, c.resumed)
	}
	if err != nil {
		return contractUnready{err}
	}
	return nil
}

func (c *contract) start(ctx context.Context, req providers.Request) error {
	c.Generation, c.isSuspended = req.Generation, false
	began := time.Now()
	if _, err := c.Client.Do(ctx, req); err != nil && req.Op == providers.OpCreate && c.session.Traits().GenerationsFromZero {
		return runner.Requesting.Expect("create to make generation 0, as the trait generations_from_zero declares", err)
	} else if err != nil {
		return runner.Requesting.Expect(fmt.Sprintf("%s to succeed", req.Op), err)
	}
	c.took[req.Op] = time.Since(began)
	return c.expectSameGuest(ctx)
}

// asleep leaves the guest suspended.
func (c *contract) asleep(ctx context.Context) error {
	if c.isSuspended {
		return nil
	}
	if err := c.running(ctx); err != nil {
		return err
	}
	if c.resumed.Op != "" { // A caller deletes the snapshot of a guest that is in use.
		if err := c.Consume(ctx); err != nil {
			return err
		}
	}
	c.suspended = c.request(providers.OpSuspend)
	began := time.Now()
	reply, err := c.Client.Do(ctx, c.suspended)
	c.took[providers.OpSuspend] = time.Since(began)
	if err != nil {
		return contractUnready{runner.Suspending.Expect("suspend to succeed", err)}
	}
	c.Snapshot = *reply.Snapshot
	c.isSuspended = true
	return nil
}

// restored leaves the guest running from a snapshot that still exists.
func (c *contract) restored(ctx context.Context) error {
	if c.resumed.Op != "" && !c.killed {
		return c.running(ctx)
	}
	return runner.Sequence(ctx, c.asleep, c.running)
}

// expectSameGuest requires one running compute, in which the agent of the first boot answers.
func (c *contract) expectSameGuest(ctx context.Context) error {
	info, err := c.Client.GetInfo(ctx, c.Allocation)
	if err != nil {
		return runner.Expect("an account of the allocation", err)
	}
	if len(info.Computes) != 1 || info.Computes[0].Generation != c.Generation || info.Computes[0].State != providers.StateRunning {
		return runner.Failf(fmt.Sprintf("generation %d alone, running", c.Generation), "get_info lists %+v", info.Computes)
	}
	began := time.Now()
	status, err := agent.Client{Exec: c.Exec}.Ping(ctx)
	if c.commandTook = time.Since(began); err != nil {
		return runner.Verifying.Expect("the guest to answer", err)
	}
	if c.boot = cmp.Or(c.boot, status.Boot); status.Boot != c.boot {
		return runner.Verifying.Failf("the same guest as before", "it has been started again")
	}
	return nil
}

// expectRefusal sends a request, which what describes, and requires one of the codes.
func (c *contract) expectRefusal(ctx context.Context, what string, req providers.Request, codes ...providers.Code) error {
	expected := fmt.Sprintf("%s to be refused as %s", what, codes[0])
	switch _, err := c.Client.Do(ctx, req); {
	case err == nil:
		return runner.Failf(expected, "it succeeded")
	case req.ObserveOnly && providers.CodeOf(err) == providers.ErrUnconfirmed && !runner.Is[*providers.NoReplyError](err):
		return runner.Failf(expected, "the admission was left open: %w", err)
	case !slices.Contains(codes, providers.CodeOf(err)):
		return runner.Expect(expected, err)
	}
	return nil
}

func observing(req providers.Request) providers.Request {
	req.ObserveOnly = true
	return req
}
