package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// compute is the generation that the worker talks to.
func (w *worker) compute() providers.Generation { return cmp.Or(w.sb.Target, w.sb.Generation) }

// ask makes one call to the agent. A guest that is coming up or going down gets less time.
func (w *worker) ask(name string, call func(context.Context, agent.Client) error) error {
	provider := w.providerOf(w.sb)
	if w.sb.Phase != api.PhaseRunning && w.sb.Phase != api.PhaseQuiescing && name != "init" && name != "start" {
		provider.Timeout = min(provider.Timeout, w.cfg.Policy.StartupTimeout)
	}
	client := agent.Client{Exec: provider.Exec(w.sb.Allocation.Allocation, w.compute()), Credential: w.sb.Credential}
	return w.step(w.life, "call:"+name, w.id, func() error { return call(w.wanted, client) })
}

var errOverdue = errors.New("a Turn outlived its timeout, and the guest did not end it")

// turnWait is how long one call waits for a Turn.
func (w *worker) turnWait() time.Duration { return min(w.cfg.Policy.Timeout/2, time.Minute) }

// lockedWait is turnWait where a command holds the allocation's lock, and so delays a stop or delete.
const lockedWait = 2 * time.Second

// execute runs a command to its end, however silent it is. The agent runs each ID only once.
func (w *worker) execute(name string, id agent.TurnID, cmd providers.Command) (providers.Result, error) {
	policy, wait := w.cfg.Policy, w.turnWait()
	if w.capabilities.Traits.WaitsForLock {
		wait = min(wait, lockedWait)
	}
	overdue := w.Runtime.Now().Add(policy.TurnTimeout + policy.Timeout)
	for w.Runtime.Now().Before(overdue) {
		var result *providers.Result
		err := w.ask(name, func(ctx context.Context, c agent.Client) (err error) {
			result, err = c.Turn(ctx, agent.Turn{ID: id, Command: cmd, Timeout: policy.TurnTimeout}, wait)
			return err
		})
		if err := cmp.Or(err, w.wanted.Err()); err != nil {
			return providers.Result{}, err
		}
		if w.troubles = 0; result != nil {
			return *result, nil
		}
	}
	return providers.Result{}, errOverdue
}

// inspect returns the state of the compute.
func (w *worker) inspect() (providers.State, error) {
	var compute providers.Compute
	err := w.step(w.life, "call:"+string(providers.OpGetInfo), w.id, func() (err error) {
		compute, err = w.computeOf(w.wanted, w.sb, w.compute())
		return err
	})
	return compute.State, err
}

// observeCompute checks on a guest that an earlier server left running.
func (w *worker) observeCompute() error {
	state, err := w.inspect()
	if state != providers.StateRunning {
		return w.guestFailed(cmp.Or(err, errors.New("found after a restart")))
	}
	return w.commit(w.samePhase(), func(d *draft) { d.Epoch, d.change.Name = d.lease, "observed" })
}

// guestFailed follows a call that the guest did not answer as it should: the task is tried again,
// or the compute is given up.
func (w *worker) guestFailed(failure error) error {
	if w.wanted.Err() != nil {
		return errOvertaken
	}
	state, err := w.inspect()
	if w.wanted.Err() != nil {
		return errOvertaken
	}
	policy, restorable := w.cfg.Policy, w.sb.Phase == api.PhaseWaking && w.sb.Snapshot != nil
	var cause *api.Error
	switch refused := errors.As(failure, new(*agent.Error)) && !errors.Is(failure, agent.ErrGuest); {
	case state == providers.StateAbsent:
		cause = api.Errorf(api.CauseComputeLost, "generation %d is gone: %v", w.compute(), failure)
	case errors.Is(failure, resident.ErrAbsent) && w.sb.Phase == api.PhaseRunning:
		cause = api.Errorf(api.CauseComputeLost, "the agent of generation %d has ended: %v", w.compute(), failure)
	case errors.Is(failure, errOverdue):
		cause = api.Errorf(api.CauseTurnTimeout, "%v", failure)
	case refused:
		cause = api.Errorf(api.CauseRefused, "generation %d: %v", w.compute(), failure)
	case state == providers.StatePaused && w.capabilities.Suspension && w.sb.Failures < policy.Attempts:
		return w.begin(w.samePhase(), store.Attempt{Op: providers.OpThaw, Generation: w.compute()}, func(d *draft) { d.Failures++ })
	// While the snapshot is still good, giving up costs nothing, and the deadline alone decides.
	case restorable && w.Runtime.Now().Before(w.sb.Deadline) && w.persevere(math.MaxInt, 0),
		!restorable && w.persevere(policy.Attempts+1, policy.StartupTimeout):
		return nil
	case w.sb.Target != 0:
		cause = api.Errorf(api.CauseStartupTimeout, "generation %d did not answer within %s: %v", w.compute(), policy.StartupTimeout, failure)
	default:
		cause = api.Errorf(api.CauseComputeLost, "generation %d has stopped answering: %v", w.compute(), failure)
	}
	switch {
	case restorable:
		return w.commit(w.samePhase(), func(d *draft) { d.giveUpTarget(cause) })
	case err != nil:
		return w.commit(w.samePhase(), func(d *draft) {
			d.strand(api.Errorf(api.CauseRecoveryFailed, "the provider cannot say what became of generation %d: %v", w.compute(), err))
		})
	}
	return w.loseCompute(cause)
}

func (w *worker) loseCompute(cause *api.Error) error {
	head, err := w.head()
	if err != nil {
		return err
	}
	intact := w.workspaceIntact(w.sb)
	return w.commit(w.samePhase(), func(d *draft) {
		if d.Dispatched {
			d.finish(head.Turn, failureOf(head.Turn, cause))
		}
		if d.Phase == api.PhaseInitializing { // Another boot would fare no better.
			d.abandon(cause)
		} else {
			d.loseMemory(cause, intact)
		}
	})
}
