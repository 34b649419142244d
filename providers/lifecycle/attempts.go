package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

// begin stores a new attempt, and then sends it. This is the only place that sends one: whoever
// finds it in the record later can only observe.
func (w *worker) begin(still func(store.Sandbox) bool, a store.Attempt, edit func(*draft)) error {
	a.ID = providers.OperationID(w.Runtime.NewID("op"))
	err := w.commit(still, func(d *draft) {
		a.Deadline, a.Epoch = d.now.Add(d.policy.Timeout), d.lease
		d.Attempt, d.change.Name = &a, "begin-"+string(a.Op)
		if edit != nil {
			edit(d)
		}
	})
	if err != nil {
		return err
	}
	return w.pursue(false)
}

func (w *worker) observeAttempt() error { return w.pursue(true) }

func (w *worker) pursue(observe bool) error {
	a := *w.sb.Attempt
	req := providers.Request{
		Op: a.Op, Allocation: w.sb.Allocation.Allocation, OperationID: a.ID, ObserveOnly: observe,
		Generation: a.Generation, Snapshot: a.Snapshot, ExpiresAt: a.ExpiresAt,
	}
	if a.Op == providers.OpCreate || a.Op == providers.OpSuspend || a.Op == providers.OpResume {
		req.Spec = w.guestOf(w.sb).Spec
		req.Spec.Env = w.cfg.Spec.Env
	}
	name := "observe:"
	if !observe { // An observation has a deadline of its own, for the recovery that it may do.
		name, req.Deadline = "call:", a.Deadline
	}
	var reply providers.Reply
	err := w.step(w.life, name+string(a.Op), w.id, func() (err error) {
		reply, err = w.providerOf(w.sb).Do(w.life, req)
		return err
	})
	if err := w.life.Err(); err != nil {
		return err
	}

	stillOpen := func(sb store.Sandbox) bool { return sb.Attempt != nil && sb.Attempt.ID == a.ID }
	if settles(err, observe) {
		return w.conclude(stillOpen, a, reply, err)
	}
	// Twice the timeout: one for the attempt, and one for the recovery that ends it.
	if !errors.Is(err, providers.ErrRecoveryFailed) && w.persevere(w.cfg.Policy.Attempts+1, 2*w.cfg.Policy.Timeout) {
		return nil
	}
	return w.commit(w.samePhase(), func(d *draft) {
		d.strand(api.Errorf(api.CauseRecoveryFailed, "%s %s could not be settled, so its allocation is kept: %v", a.Op, a.ID, err))
	})
}

// settles reports whether an answer is an attempt's last word. A refusal before admission is that
// only for the one request that could have started the attempt.
func settles(err error, observed bool) bool {
	switch providers.CodeOf(err) {
	case providers.ErrUnconfirmed, providers.ErrRecoveryFailed:
		return false
	case providers.ErrWireVersion, providers.ErrBadRequest, providers.ErrUnsupported, providers.ErrNotOwner, providers.ErrHost, providers.ErrBackend:
		return !observed
	default:
		return true
	}
}

// conclude records an attempt's outcome. If a stop or delete has overtaken it, that is all.
func (w *worker) conclude(still func(store.Sandbox) bool, a store.Attempt, reply providers.Reply, failure error) error {
	// The disk is looked at only off the path of a wake that goes well.
	intact := failure != nil && w.workspaceIntact(w.sb)
	err := w.commit(still, func(d *draft) {
		d.Attempt, d.change.Name = nil, "end-"+string(a.Op)
		closed := errors.Is(failure, providers.ErrAttemptClosed)
		if !closed {
			d.Issued = max(d.Issued, a.Generation)
		}
		switch {
		case closed && a.Epoch != d.lease && d.Phase != api.PhaseSuspending:
			// The server that stored it went away. That is no failure of the provider's, and costs no try.
		case a.Op == providers.OpKill:
			d.killEnded(failure)
		case d.Phase == api.PhaseReleasing || d.Phase == api.PhaseDeleting:
		case a.Op == providers.OpCreate:
			d.createEnded(a, failure)
		case a.Op == providers.OpSuspend && d.Stray != 0:
			d.refreezeEnded(reply.Snapshot, failure, intact)
		case a.Op == providers.OpSuspend:
			d.suspendEnded(reply.Snapshot, failure, intact)
		case a.Op == providers.OpResume:
			d.resumeEnded(a, failure, intact)
		case a.Op == providers.OpKillCompute:
			d.strayEnded(failure)
		default:
			d.choreEnded(a, failure)
		}
	})
	if err == nil && w.sb.Evictable() {
		w.offerCapacity()
	}
	return err
}

// causedBy makes a cause of a provider's outcome, without saying the same code twice.
func causedBy(code api.Code, failure error) *api.Error {
	return api.Errorf(code, "%s", strings.TrimPrefix(failure.Error(), string(code)+": ")).Of(providers.OwnerOf(failure))
}

// guestOf returns the guest that the sandbox's allocation was made with or, without one, the configured guest.
func (c *Controller) guestOf(sb store.Sandbox) *store.Guest {
	if a := sb.Allocation; a != nil && a.Guest != nil {
		return a.Guest
	}
	guest := &store.Guest{Spec: c.cfg.Spec, Firmware: c.cfg.Provider.Firmware}
	guest.Spec.Env = nil
	return guest
}

func (c *Controller) providerOf(sb store.Sandbox) providers.Client {
	provider := c.provider
	provider.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		ctx = c.withSecrets(ctx, sb)
		reply, err := c.provider.Caller.Call(ctx, req)
		// What a failed call to the agent printed is quoted in a cause. A Turn's output travels within a reply.
		if result := reply.Result; result != nil && len(result.Stderr) > 0 {
			result.Stderr = []byte(secrets.Redact(ctx, result.Stderr))
		}
		return reply, err
	})
	provider.Config.Firmware = cmp.Or(c.guestOf(sb).Firmware, provider.Config.Firmware)
	return provider
}

func (c *Controller) withSecrets(ctx context.Context, sb store.Sandbox) context.Context {
	return secrets.With(ctx, secrets.Of(c.cfg.Spec.Env, sb.Configuration.Env))
}

// environment is what a sandbox's Turns run with.
func (w *worker) environment() map[string]string {
	env := map[string]string{}
	maps.Copy(env, w.cfg.Spec.Env)
	maps.Copy(env, w.sb.Configuration.Env)
	return env
}
