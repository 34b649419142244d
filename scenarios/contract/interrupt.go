package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// What the checks of provider-contract need in order to stop or kill a helper in mid-attempt.

// startingOp is the cheapest attempt that takes a while: a resume, or a create if there is no snapshot.
func (c *contract) startingOp() providers.Op {
	if c.session.Install.Description.Capabilities.Suspension && c.session.RetainsMemory() == nil {
		return providers.OpResume
	}
	return providers.OpCreate
}

// aim readies the guest for a create, suspend or resume. It returns the request, and a share of the
// time that the last one took.
func (c *contract) aim(ctx context.Context, op providers.Op, share float64) (req providers.Request, delay time.Duration, err error) {
	switch op {
	case providers.OpResume:
		if err = c.restored(ctx); err == nil {
			err = c.Discard(ctx)
		}
	case providers.OpSuspend:
		if err = c.restored(ctx); err == nil {
			err = c.Consume(ctx)
		}
		c.resumed = providers.Request{}
	default:
		if c.took[op] == 0 {
			err = c.running(ctx)
		}
		if err == nil {
			err = c.replace()
		}
	}
	if err != nil {
		return req, 0, err
	}
	req = c.request(op)
	c.Generation = req.Generation
	return req, time.Duration(share * float64(c.took[op])), nil
}

// moment is a share of an attempt's usual time. It homes in on the part between dispatch and end,
// which is short if the helper is slow to start.
type moment struct{ share, step float64 }

// maxAims bounds the tries at striking inside an attempt.
const maxAims = 6

func firstMoment() moment { return moment{share: 0.6, step: 0.3} }

// correct takes the outcome of an attempt that was missed.
func (m *moment) correct(outcome providers.Code) {
	if outcome == providers.ErrAttemptClosed {
		m.share += m.step
	} else {
		m.share = max(m.share-m.step, m.share/3)
	}
	m.step = max(m.step*0.6, 0.1)
}

// adopt requires the guest to be as the definite outcome of an aimed request says.
func (c *contract) adopt(ctx context.Context, req providers.Request, reply providers.Reply, outcome error) error {
	switch {
	case req.Op == providers.OpSuspend && outcome == nil:
		c.suspended, c.Snapshot, c.isSuspended = req, *reply.Snapshot, true
		return runner.Sequence(ctx, c.expectAsleep, c.running)
	case req.Op == providers.OpCreate && outcome == nil:
		c.created = req
		return c.expectSameGuest(ctx)
	case req.Op == providers.OpCreate, errors.Is(outcome, providers.ErrSourceLost):
		defer c.forget()
		return c.ExpectNoProcesses(ctx)
	case req.Op == providers.OpResume && outcome != nil:
		c.isSuspended = true
		return runner.Sequence(ctx, c.expectAsleep, c.running)
	default:
		return c.expectSameGuest(ctx)
	}
}

// signalled is a helper that is due a signal.
type signalled struct {
	// struck is closed once the signal has been sent.
	struck chan struct{}

	mu       sync.Mutex
	released bool
	victims  []proc.ID
}

// signalLater returns a context under which the first helper gets a signal some time after its start.
// With children, so do the processes that it has started itself, such as the helper behind an adapter.
func signalLater(ctx context.Context, delay time.Duration, signal syscall.Signal, children bool) (*signalled, context.Context) {
	s, once := &signalled{struck: make(chan struct{})}, new(sync.Once)
	strike := func(id proc.ID) {
		s.mu.Lock()
		defer s.mu.Unlock()
		defer close(s.struck)
		if s.released || !id.Alive() {
			return
		}
		if s.victims = []proc.ID{id}; children {
			s.victims = append(s.victims, childrenOf(id.PID)...)
		}
		for _, victim := range s.victims {
			_ = victim.Signal(signal) // It may have ended.
		}
	}
	return s, helper.OnStart(ctx, func(pid int) {
		id, _ := proc.Identify(pid)
		once.Do(func() { time.AfterFunc(delay, func() { strike(id) }) })
	})
}

// release calls off a signal that is still due, and continues whatever was stopped.
func (s *signalled) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = true
	for _, victim := range s.victims {
		_ = victim.Signal(syscall.SIGCONT)
	}
}

func childrenOf(pid int) (children []proc.ID) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // The thread may have ended.
		for word := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(word)
			if id, ok := proc.Identify(child); ok {
				children = append(children, id)
			}
		}
	}
	return children
}

// deadHelper kills a helper at a seeded moment. One of another party's is also killed after dispatch,
// together with its children, since it may be an adapter that leaves the work to one of them.
func (c *contract) deadHelper(ctx context.Context, r *runner.Result) error {
	if c.session.Traits().NeedsOperator {
		return c.stuckAttempt(ctx, r)
	}
	for share := r.Rand.Float64(); ; share /= 2 {
		if k, err := c.killHelper(ctx, r, c.startingOp(), share, false); err != nil {
			return err
		} else if k.inTime {
			break
		} else if share < 0.01 {
			return runner.Undecidedf(runner.Wakeproof, "the helper always finished before it could be killed")
		}
	}
	if c.session.Install.Target.Helper == "" {
		return nil
	}
	_, err := c.killInside(ctx, r, c.startingOp())
	return err
}

// stuckAttempt kills helpers until an attempt needs its operator. The trait is untrue only if the helper
// has taken back an attempt of each kind by itself.
func (c *contract) stuckAttempt(ctx context.Context, r *runner.Result) error {
	ops := []providers.Op{providers.OpCreate}
	if c.startingOp() == providers.OpResume {
		ops = []providers.Op{providers.OpResume, providers.OpSuspend, providers.OpCreate}
	}
	undone := 0
	for _, op := range ops {
		switch k, err := c.killInside(ctx, r, op); {
		case err != nil:
			return err
		case k.neededOperator:
			r.Detail += "; it had stayed unconfirmed, as the helper declares"
			return nil
		case k.undone():
			undone++
		}
	}
	if undone == len(ops) {
		return runner.Failf("an attempt that stays unconfirmed, as the trait needs_operator declares", "the helper took back each of %v by itself", ops)
	}
	r.Detailf("no kill left an attempt stuck, and too few struck after dispatch to tell that none can")
	return nil
}

// killing is what came of an attempt whose helper was to be killed.
type killing struct {
	inTime, neededOperator bool
	code                   providers.Code
}

func (k killing) undone() bool { return k.code != "" && k.code != providers.ErrAttemptClosed }

// killInside tries to kill a helper and its children while they have something to take back.
func (c *contract) killInside(ctx context.Context, r *runner.Result, op providers.Op) (k killing, err error) {
	at := firstMoment()
	for range maxAims {
		if k, err = c.killHelper(ctx, r, op, at.share, true); err != nil || k.neededOperator || k.undone() {
			break
		}
		at.correct(k.code)
	}
	return k, err
}

// takenBack is the outcome of an attempt that was dispatched, and came to nothing.
var takenBack = map[providers.Op]providers.Code{
	providers.OpCreate: providers.ErrAttemptFailed, providers.OpSuspend: providers.ErrCaptureFailed, providers.OpResume: providers.ErrRestoreFailed,
}

func (c *contract) killHelper(ctx context.Context, r *runner.Result, op providers.Op, share float64, children bool) (k killing, _ error) {
	req, delay, err := c.aim(ctx, op, share)
	if err != nil {
		return k, err
	}
	recoverable := func() error { return c.ExpectRecoverable(op) }
	if op == providers.OpResume && c.session.Traits().NeedsOperator {
		before, err := c.DigestSnapshot(ctx)
		recoverable = func() error { return cmp.Or(err, c.ExpectUnchanged(ctx, before)) }
	}
	helper, aimed := signalLater(ctx, delay, syscall.SIGKILL, children)
	reply, err := c.Client.Do(aimed, req)
	helper.release()
	k.inTime = runner.Is[*providers.NoReplyError](err) && !errors.Is(err, providers.ErrTimeout)
	if errors.Is(err, providers.ErrUnconfirmed) && !errors.Is(err, providers.ErrTimeout) {
		reply, err = c.ObserveSettled(ctx, req)
	}
	k.code, k.neededOperator = providers.CodeOf(err), c.session.Install.Operator.Needed(req.OperationID)
	r.Eventf("harness", "killed the helper %s into a %s", delay.Round(time.Millisecond), op)
	r.Detailf("killed %s into a %s, which ended as: %v", delay.Round(time.Millisecond), op, cmp.Or(k.code, "success"))
	sourceMayEnd := op == providers.OpSuspend && c.session.Install.Description.Capabilities.CaptureEndsSource
	switch {
	case k.inTime && c.IsStuck():
		r.Detailf("killed %s into a %s, which the helper did not settle for an operator either", delay.Round(time.Millisecond), op)
		defer c.forget()
		return k, recoverable()
	case err == nil, k.code == takenBack[op], k.code == providers.ErrAttemptClosed, k.code == providers.ErrSourceLost && sourceMayEnd:
		return k, c.adopt(ctx, req, reply, err)
	default:
		return k, runner.Expect(fmt.Sprintf("the %s of a dead helper to succeed or fail definitely", op), err)
	}
}
