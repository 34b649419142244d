package lifecycle_test

import (
	"slices"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/bridge"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

func TestEachAllocationCountsFromZeroForAHelperThatDoes(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.provider.capabilities.Traits.GenerationsFromZero = true
	d.Caller = bridge.To(d.provider)
	var made []providers.Generation
	var commanded providers.Generation
	d.provider.set(func(req providers.Request) *providers.Error {
		switch req.Op {
		case providers.OpRunCommand:
			commanded = req.Generation
		case providers.OpCreate, providers.OpResume:
			if made = append(made, req.Generation); len(made) == 3 {
				return providers.Errorf(providers.ErrAttemptFailed, "this boot fails")
			}
		}
		return nil
	})
	d.serve(t)
	id := d.create(t)
	must(d.Suspend(ctx, id))(t)
	must(d.Resume(ctx, id))(t)
	must(d.Stop(ctx, id))(t)
	shown := must(d.Start(ctx, id))(t)
	d.provider.set(nil)
	if want := []providers.Generation{0, 1, 0, 0}; !slices.Equal(made, want) || commanded != 0 || shown.Generation != 3 {
		t.Errorf("the helper made %v, want %v; it last ran a command in %d, and the user sees %d", made, want, commanded, shown.Generation)
	}
}

func TestASandboxKeepsItsMemoryOnceAnOperatorHasActed(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.provider.capabilities.Traits.NeedsOperator = true
	d.serve(t)
	id := d.create(t)
	stick := func(op providers.Op) {
		d.provider.set(func(req providers.Request) *providers.Error {
			if req.Op == op {
				return providers.Errorf(providers.ErrRecoveryFailed, "ask an operator")
			}
			return nil
		})
	}
	// The operator finds that the attempt was never dispatched.
	settle := func() {
		d.provider.set(nil)
		d.provider.mu.Lock()
		defer d.provider.mu.Unlock()
		clear(d.provider.replies)
	}

	stick(providers.OpSuspend)
	failed(d.Suspend(ctx, id))(t, api.CauseRecoveryFailed)
	settle()
	failed(d.Resume(ctx, id))(t, api.ErrConflict)
	failed(d.Suspend(ctx, id))(t, api.CauseCaptureFailed)
	d.until(t, id, api.Ready)

	must(d.Suspend(ctx, id))(t)
	stick(providers.OpResume)
	failed(d.Resume(ctx, id))(t, api.CauseRecoveryFailed)
	failed(d.Resume(ctx, id))(t, api.CauseRecoveryFailed)
	settle()
	if shown := must(d.Resume(ctx, id))(t); shown.MemoryLost != nil {
		t.Errorf("its memory was lost: %+v", shown.MemoryLost)
	}
}
