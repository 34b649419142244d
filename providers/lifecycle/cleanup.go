package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// renewEvery is how often a running sandbox's allocation is renewed.
const renewEvery = time.Hour

// renew asks for enough to cover a last Turn and a whole retention, so that a suspended sandbox needs no calls.
func (w *worker) renew() error {
	policy := w.cfg.Policy
	until := w.Runtime.Now().Add(2*renewEvery + policy.TurnTimeout + policy.Retention)
	return w.begin(w.unchanged(), store.Attempt{Op: providers.OpRenew, ExpiresAt: until}, nil)
}

func (w *worker) deleteConsumed() error {
	return w.begin(w.samePhase(), store.Attempt{Op: providers.OpDeleteSnapshot, Snapshot: w.sb.Consumed[0]}, nil)
}

// choreEnded follows a call that no user waits for. One that failed is tried again, ever more rarely.
func (d *draft) choreEnded(a store.Attempt, failure error) {
	switch {
	case a.Op == providers.OpThaw: // The next call to the guest shows whether it helped.
	case failure != nil:
		if !d.retry(api.Errorf(api.CauseChoreFailed, "%s: %v", a.Op, failure)) {
			d.RetryAt = d.now.Add(renewEvery)
		}
	case a.Op == providers.OpRenew:
		allocation := *d.Allocation
		allocation.RenewAt = d.now.Add(renewEvery)
		d.Allocation, d.Failures = &allocation, 0
	default:
		d.Consumed, d.Failures = d.Consumed[1:], 0
	}
}

// release kills the allocation, removes its directories, and only then lets go of it.
func (w *worker) release() error {
	var dirs []string
	if a := w.sb.Allocation; a != nil && a.InUse {
		return w.kill()
	} else if a != nil {
		dirs = append(dirs, a.SnapshotDir, a.StateDir)
	}
	if w.sb.Doomed {
		dirs = append(dirs, w.sb.Workspace)
	}
	failure := w.Directories.Remove(dirs...)
	err := w.commit(w.samePhase(), func(d *draft) {
		switch {
		case failure != nil:
			d.cleanupFailed(failure)
		case d.Doomed:
			d.change.Name, d.change.Remove = "deleted", true
		default:
			d.released()
		}
	})
	if err != nil || failure != nil {
		return err
	}
	if w.offerCapacity(); w.sb.Doomed {
		return store.ErrNotFound
	}
	return nil
}

// kill first has a guest that is being stopped sync what its background processes wrote, as the
// agent does after any Turn. A guest that cannot is killed all the same.
func (w *worker) kill() error {
	if w.sb.Flush && !w.sb.Doomed {
		_ = w.ask("flush", func(ctx context.Context, c agent.Client) error {
			_, err := c.Turn(ctx, agent.Turn{ID: "flush", Command: providers.Command{Argv: []string{"true"}}}, w.cfg.Policy.StartupTimeout/2)
			return err
		})
		if w.wanted.Err() != nil {
			return errOvertaken
		}
	}
	return w.begin(w.samePhase(), store.Attempt{Op: providers.OpKill}, func(d *draft) { d.Flush = false })
}

func (d *draft) killEnded(failure error) {
	if failure != nil && !errors.Is(failure, providers.ErrNotFound) {
		d.cleanupFailed(failure)
		return
	}
	allocation := *d.Allocation
	allocation.InUse = false
	d.Allocation = &allocation
}

func (d *draft) cleanupFailed(failure error) {
	if cause := api.Errorf(api.CauseRecoveryFailed, "the allocation could not be released, and is kept: %v", failure); !d.retry(cause) {
		d.strand(cause)
	}
}
