package lifecycle_test

import (
	"bytes"
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

func TestAWakeTakesFiveCommitsAndThreeCallsBeforeItsTurn(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	var mu sync.Mutex
	var steps []string
	d.Policy.IdleAfter = time.Nanosecond
	d.Hook = func(_ context.Context, step lifecycle.Step) {
		mu.Lock()
		defer mu.Unlock()
		if !step.After {
			steps = append(steps, step.Name)
		}
	}
	d.serve(t)
	id := d.create(t)
	must(d.Run(ctx, id, command("first")))(t)
	d.until(t, id, api.Suspended)
	mu.Lock()
	steps = nil
	mu.Unlock()

	turn := must(d.Run(ctx, id, command("second")))(t)
	mu.Lock()
	defer mu.Unlock()
	want := strings.Fields("commit:accepted commit:restoring call:resume commit:waking call:prove commit:consumed call:activate commit:running call:turn")
	if !slices.Equal(steps[:len(want)], want) {
		t.Errorf("the wake took %v", steps)
	}
	if turn.Generation != 2 || !turn.AcceptedAt.Before(turn.StartedAt) || turn.FinishedAt.Before(turn.StartedAt) {
		t.Errorf("the Turn is %+v", turn)
	}
}

func TestAKeyRunsItsInputOnce(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.serve(t)
	create, in := api.Create{Name: "Web_1", Key: "k"}, api.Input{Key: "k", Argv: []string{"once"}, Data: []byte("\x00\xff")}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			_, err := d.Create(ctx, create)
			if turn, runErr := d.Run(ctx, "Web_1", in); err != nil || runErr != nil || !bytes.Equal(turn.Result.Stdout, in.Data) {
				t.Errorf("got %+v, %v, %v", turn, err, runErr)
			}
		})
	}
	group.Wait()
	must(d.Suspend(ctx, "Web_1"))(t)
	must(d.Run(ctx, "Web_1", in))(t) // Though new work is refused now.
	if n, all := d.provider.runs("once"), must(d.List(ctx))(t); n != 1 || len(all) != 1 {
		t.Errorf("%d runs in %d sandboxes", n, len(all))
	}
	failed(d.Submit(ctx, "Web_1", api.Input{Key: "k", Argv: []string{"other"}}))(t, api.ErrConflict)
	failed(d.Provision(ctx, api.Create{Name: "other", Key: "k"}))(t, api.ErrConflict)
	failed(d.Provision(ctx, api.Create{Name: "Web_1"}))(t, api.ErrConflict)
}

func TestASilentTurnIsNeverSuspendedAndDelaysNoOtherSandbox(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.Policy.IdleAfter = time.Nanosecond
	d.serve(t)
	slow, other := d.create(t), d.create(t)
	turn := must(d.Submit(ctx, slow, command("block")))(t)
	must(d.Run(ctx, other, command("quick")))(t)
	d.until(t, other, api.Suspended)
	failed(d.Suspend(ctx, slow))(t, api.ErrBusy)
	if events := must(d.Events(ctx, slow))(t); events[len(events)-1].Phase != api.PhaseRunning {
		t.Errorf("the events are %+v", events)
	}
	close(d.provider.release)
	must(d.Await(ctx, slow, turn.ID))(t)
	d.until(t, slow, api.Suspended)
}

func TestStopInterruptsATurnAndSaysWhatMayHaveRun(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	defer close(d.provider.release)
	d.serve(t)
	id := d.create(t)
	must(d.Submit(ctx, id, command("block")))(t)
	for range api.MaxPending - 1 {
		must(d.Submit(ctx, id, command("queued")))(t)
	}
	failed(d.Submit(ctx, id, command("too many")))(t, api.ErrBusy)
	<-d.provider.blocked
	must(d.Stop(ctx, id))(t)
	turns := must(d.History(ctx, id))(t)
	if len(turns) != api.MaxPending || turns[0].Cause.Code != api.CauseOutcomeUnknown || turns[len(turns)-1].Cause.Code != api.CauseStopped {
		t.Errorf("%d Turns, from %+v to %+v", len(turns), turns[0], turns[len(turns)-1])
	}
	if d.provider.runs("true") != 1 {
		t.Error("the guest was not asked to sync")
	}
	failed(d.Submit(ctx, id, command("x")))(t, api.ErrConflict)
	failed(d.Resume(ctx, id))(t, api.ErrConflict)
	if sb := must(d.Start(ctx, id))(t); sb.Generation != 2 || sb.MemoryLost.Cause.Code != api.CauseStopped {
		t.Errorf("after start: %+v", sb)
	}
	workspace := must(d.Get(ctx, id))(t).Allocation.WorkspaceDir
	if err := d.Delete(ctx, id); err != nil {
		t.Fatal(err)
	}
	failed(d.Get(ctx, id))(t, api.ErrNotFound)
	failed(os.Stat(workspace))(t, os.ErrNotExist)
}

func TestAFailedInitIsNeverRunAgain(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.serve(t)
	sb, err := d.Create(ctx, api.Create{Configuration: api.Configuration{Init: []string{"false"}}})
	if api.CodeOf(err) != api.CauseInitFailed || !strings.Contains(err.Error(), "it said no") || sb.Status != api.Errored || sb.Allocation != nil {
		t.Fatalf("got %+v, %v", sb, err)
	}
	failed(d.Start(ctx, sb.ID))(t, api.ErrConflict)
}

func refuse(op providers.Op, code providers.Code) func(providers.Request) *providers.Error {
	return func(req providers.Request) *providers.Error {
		if req.Op != op {
			return nil
		}
		return providers.Errorf(code, "as the test asked")
	}
}

func TestRetriesAreBoundedAndKeepTheSnapshot(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.Policy.IdleAfter = time.Nanosecond
	d.serve(t)
	id := d.create(t)
	must(d.Run(ctx, id, command("first")))(t)
	d.until(t, id, api.Suspended)

	d.provider.set(refuse(providers.OpResume, providers.ErrRestoreFailed))
	failed(d.Run(ctx, id, command("second")))(t, api.CauseRestoreFailed)
	failed(d.Resume(ctx, id))(t, api.CauseRestoreFailed) // Strict, so one try.
	d.provider.set(nil)
	if turn := must(d.Run(ctx, id, command("third")))(t); int(turn.Generation) != 1+d.Policy.Attempts+1+1 || must(d.Get(ctx, id))(t).MemoryLost != nil {
		t.Errorf("the Turn is %+v", turn)
	}
}

func TestAnAllocationThatCannotBeKilledIsKept(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.serve(t)
	id := d.create(t)
	d.provider.set(refuse(providers.OpKill, providers.ErrAttemptFailed))
	failed(0, d.Delete(ctx, id))(t, api.CauseRecoveryFailed)
	must(os.Stat(must(d.Get(ctx, id))(t).Allocation.StateDir))(t)
	failed(d.Start(ctx, id))(t, api.ErrConflict)
	d.provider.set(nil)
	failed(0, d.Delete(ctx, id))(t, nil)
}

func TestCapacityEndsOnlyIdleRetention(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.Policy.Capacity, d.Policy.IdleAfter = 2, time.Nanosecond
	d.serve(t)
	explicit, idle := d.create(t), d.create(t)
	must(d.Suspend(ctx, explicit))(t)
	waiting := must(d.Provision(ctx, api.Create{}))(t).ID
	if blockers := must(d.Deployment(ctx))(t).Blockers; !slices.Contains(blockers, "sandbox "+string(waiting)+" awaits allocation") {
		t.Errorf("the blockers are %q", blockers)
	}
	must(d.Run(ctx, idle, command("then it idles")))(t)
	d.until(t, waiting, api.Ready)
	if sb := must(d.Get(ctx, idle))(t); sb.Status != api.Stopped || sb.MemoryLost.Cause.Code != api.CauseCapacity {
		t.Errorf("the idle one is %+v", sb)
	}
	must(d.Resume(ctx, explicit))(t)
}

func TestWithoutAWorkspaceNothingIsLostQuietly(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.Policy.IdleAfter, d.provider.capabilities.Workspace = time.Nanosecond, providers.WorkspaceNone
	d.serve(t)
	id := d.create(t)
	failed(d.Stop(ctx, id))(t, api.ErrUnsupported)
	must(d.Run(ctx, id, command("first")))(t)
	d.until(t, id, api.Suspended)
	d.provider.set(refuse(providers.OpResume, providers.ErrCheckpointUnusable))
	failed(d.Run(ctx, id, command("second")))(t, api.CauseCheckpointUnusable)
	d.until(t, id, api.Errored)
}
