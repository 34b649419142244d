package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

func TestInputForAGuestThatDiedUnnoticedRunsOnItsReplacement(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.serve(t)
	id := d.create(t)
	d.provider.crash(d.until(t, id, api.Ready).Allocation.ID)
	turn := must(d.Run(ctx, id, command("next")))(t)
	if sb := must(d.Get(ctx, id))(t); turn.Generation != 2 || d.provider.runs("next") != 1 || sb.MemoryLost.Cause.Code != api.CauseComputeLost {
		t.Errorf("the Turn is %+v, and the sandbox %+v", turn, sb)
	}
}

func TestTheEndOfAGuestsProcessIsNoticedWithoutAskingTheGuest(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	process := exec.CommandContext(t.Context(), "sleep", "600")
	failed(0, process.Start())(t, nil)
	d.Policy.CheckEvery, d.provider.pids = 10*time.Millisecond, []int{process.Process.Pid}
	// The round of checks never comes back, as it is slow to among a thousand guests.
	var once sync.Once
	watched := make(chan struct{})
	d.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		if body := string(req.Command.Stdin); strings.Contains(body, `"check":true`) {
			once.Do(func() { close(watched); <-ctx.Done() })
		}
		return d.provider.Call(ctx, req)
	})
	d.serve(t)
	id := d.create(t)
	<-watched
	d.provider.crash(d.until(t, id, api.Ready).Allocation.ID)
	failed(0, process.Process.Kill())(t, nil)
	if sb := d.until(t, id, api.Stopped); sb.Cause.Code != api.CauseComputeLost {
		t.Errorf("the cause is %v", sb.Cause)
	}
	_ = process.Wait()
}

func TestAHelperThatFailsCostsAnIdleGuestNothing(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	d.Policy.CheckEvery, d.Policy.StartupTimeout, d.Policy.Attempts = 2*time.Millisecond, time.Millisecond, 1
	d.serve(t)
	sb := d.until(t, d.create(t), api.Ready)
	failures := make(chan struct{}, 100)
	d.provider.set(func(req providers.Request) *providers.Error {
		if req.Op.Mutates() {
			return nil
		}
		failures <- struct{}{}
		return providers.Errorf(providers.ErrBackend, "the host is in trouble")
	})
	for range 6 {
		<-failures
	}
	d.provider.set(nil)
	if turn := must(d.Run(t.Context(), sb.ID, command("later")))(t); turn.Generation != 1 {
		t.Errorf("the Turn is %+v", turn)
	}
	// Without processes to watch, the round of checks finds a guest that is really gone.
	d.provider.crash(sb.Allocation.ID)
	d.until(t, sb.ID, api.Stopped)
}

func TestAMissingWorkspaceIsAnErrorUntilItIsBack(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.serve(t)
	id := d.create(t)
	workspace := d.until(t, id, api.Ready).Allocation.WorkspaceDir
	failed(0, os.Rename(workspace, workspace+".away"))(t, nil)
	failed(d.Run(ctx, id, command("write")))(t, api.CauseWorkspaceMissing)
	d.until(t, id, api.Errored)
	_, err := d.Start(ctx, id)
	if api.CodeOf(err) != api.CauseWorkspaceMissing || providers.OwnerOf(err) != providers.OwnerHost {
		t.Errorf("start: %v, owned by %q", err, providers.OwnerOf(err))
	}
	failed(os.Stat(workspace))(t, os.ErrNotExist)
	failed(0, os.Rename(workspace+".away", workspace))(t, nil)
	must(d.Start(ctx, id))(t)
}

func TestASandboxKeepsItsGuestUntilItsNextCleanBoot(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	configure := func(name string, memory int) {
		d.Provider.Firmware, d.Spec = name, providers.Spec{MemoryMiB: memory, Image: providers.Image{Digest: name}, Env: map[string]string{"A": "secret"}}
	}
	expect := func(op providers.Op, name string, memory int) {
		d.provider.set(func(req providers.Request) *providers.Error {
			if req.Op == op && (req.Config.Firmware != name || req.Spec.Image.Digest != name || req.Spec.MemoryMiB != memory) {
				t.Errorf("%s came with %s and %+v", op, req.Config.Firmware, req.Spec)
			}
			return nil
		})
	}
	configure("old", 128)
	stop := d.serve(t)
	id := d.create(t)
	must(d.Suspend(ctx, id))(t)
	failed(0, stop())(t, nil)

	configure("new", 256)
	retained := make(chan []store.Guest, 2)
	d.Retain = func(guests []store.Guest) { retained <- guests }
	d.serve(t)
	if guests := <-retained; len(guests) != 2 || guests[1].Firmware != "old" || guests[1].Spec.Env != nil {
		t.Errorf("retained %+v", guests)
	}
	expect(providers.OpResume, "old", 128)
	must(d.Resume(ctx, id))(t)
	must(d.Stop(ctx, id))(t)
	if guests := <-retained; len(guests) != 1 || guests[0].Firmware != "new" {
		t.Errorf("retained %+v", guests)
	}
	expect(providers.OpCreate, "new", 256)
	must(d.Start(ctx, id))(t)
}

func due(program string, deadline time.Time) api.Input {
	return api.Input{Argv: []string{program}, Deadline: deadline}
}

func TestAnOverdueInputFailsBehindARunningTurn(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.serve(t)
	id := d.create(t)
	failed(d.Run(ctx, id, due("late", time.Now().Add(-time.Hour))))(t, api.CauseDeadline)
	must(d.Submit(ctx, id, command("block")))(t)
	must(d.Submit(ctx, id, due("patient", time.Now().Add(time.Hour))))(t)
	failed(d.Run(ctx, id, due("late", time.Now().Add(20*time.Millisecond))))(t, api.CauseDeadline)
	if sb := must(d.Get(ctx, id))(t); sb.Pending != 2 {
		t.Errorf("%d inputs are pending", sb.Pending)
	}
	close(d.provider.release)
	must(d.Run(ctx, id, command("last")))(t)
	must(d.Suspend(ctx, id))(t)
	if d.provider.runs("late") != 0 || d.provider.runs("patient") != 1 {
		t.Errorf("the guest ran %v", d.provider.ran)
	}
}

func TestADeadlineHoldsAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		// at is where the server dies, before the deadline.
		at   lifecycle.Step
		runs int
		want error
	}{
		{lifecycle.Step{Name: "call:check"}, 0, api.CauseDeadline},
		{lifecycle.Step{Name: "call:turn"}, 0, api.CauseDeadline},
		{lifecycle.Step{Name: "call:turn", After: true}, 1, nil},
	} {
		d, ctx := newDeployment(t, ""), t.Context()
		reached, offset := make(chan struct{}), time.Hour
		d.Hook = func(life context.Context, step lifecycle.Step) {
			if step.Name == c.at.Name && step.After == c.at.After {
				close(reached)
				<-life.Done()
				runtime.Goexit()
			}
		}
		stop := d.serve(t)
		id := d.create(t)
		turn := must(d.Submit(ctx, id, due("input", time.Now().Add(offset))))(t)
		<-reached
		failed(0, stop())(t, nil)
		// The hour passes while no server runs.
		future, past := turn.Deadline.Format(time.RFC3339Nano), turn.AcceptedAt.Format(time.RFC3339Nano)
		d.sql(t, fmt.Sprintf(`UPDATE turns SET turn = replace(turn::text, '%[1]s', '%[2]s')::json;
			UPDATE sandboxes SET record = replace(record::text, '%[1]s', '%[2]s')::json`, future, past))
		d.Hook = nil
		d.serve(t)
		turn = must(d.Await(ctx, id, turn.ID))(t)
		must(d.Run(ctx, id, command("after")))(t)
		if d.provider.runs("input") != c.runs || (turn.Cause == nil) != (c.want == nil) || c.want != nil && !errors.Is(turn.Cause, c.want) {
			t.Errorf("at %+v: it ran %d times, with the cause %v", c.at, d.provider.runs("input"), turn.Cause)
		}
	}
}

func TestNoGuestIsParkedWhileItIsBeingChecked(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	d.Policy.CheckEvery = time.Millisecond
	var once sync.Once
	var checking atomic.Value
	begun, answer := make(chan struct{}), make(chan struct{})
	d.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		if body := string(req.Command.Stdin); strings.Contains(body, `"check":true`) {
			once.Do(func() {
				checking.Store(req.Allocation.ID)
				close(begun)
				<-answer
				checking.Store(providers.AllocationID(""))
			})
		} else if strings.Contains(body, `"op":"park"`) && checking.Load() == req.Allocation.ID {
			t.Error("the guest was parked during a check")
		}
		return d.provider.Call(ctx, req)
	})
	d.serve(t)
	id := d.create(t)
	<-begun
	must(d.Request(ctx, id, api.ActionSuspend))(t)
	must(d.Suspend(ctx, d.create(t)))(t) // It gives the first one time to go ahead.
	close(answer)
	d.until(t, id, api.Suspended)
}

func TestAGuestThatHangsDoesNotStayReady(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	stop := d.serve(t)
	id := d.create(t)
	failed(0, stop())(t, nil)
	d.Policy.CheckEvery, d.Policy.Timeout, d.Policy.StartupTimeout = time.Millisecond, 50*time.Millisecond, time.Millisecond
	d.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		if strings.Contains(string(req.Command.Stdin), `"check":true`) {
			<-ctx.Done()
			return providers.Reply{}, context.Cause(ctx)
		}
		return d.provider.Call(ctx, req)
	})
	d.serve(t)
	if sb := d.until(t, id, api.Stopped); sb.Cause.Code != api.CauseComputeLost {
		t.Errorf("the cause is %v", sb.Cause)
	}
}
