package helper_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

var errBroken = errors.New("broken")

func TestAnIDReachesTheBackendOnce(t *testing.T) {
	r := newBench(t)
	a := r.attempt()
	for _, again := range []providers.Attempt{a, a, a.Observe()} {
		expect(t, r.create(again), nil)
	}
	expect(t, r.create(r.attempt()), providers.ErrAttemptClosed)
	if r.count("boot") != 1 || r.computes[1] != providers.StateRunning {
		t.Fatalf("calls %v left %v", r.calls, r.computes)
	}
	expect(t, r.client.Kill(t.Context(), a), providers.ErrBadRequest)
}

func TestObservingAnUnknownIDClosesItForGood(t *testing.T) {
	r := newBench(t)
	a := r.attempt()
	expect(t, r.create(a.Observe()), providers.ErrAttemptClosed)
	expect(t, r.create(a), providers.ErrAttemptClosed)
	if len(r.calls) > 0 {
		t.Fatalf("a closed ID reached the backend: %v", r.calls)
	}
}

func TestAnObserverWinsAgainstAnAdmissionUnderWay(t *testing.T) {
	r := newBench(t)
	a := r.attempt()
	r.journal.Hook = func(_ context.Context, s helper.Step) {
		if s.Name == helper.StepAdmit && !s.After {
			expect(t, r.create(a.Observe()), providers.ErrAttemptClosed)
		}
	}
	expect(t, r.create(a), providers.ErrAttemptClosed)
	if r.count("boot") > 0 {
		t.Fatal("a closed ID reached the backend")
	}
}

func TestAnObservationDoesNotWaitForTheLock(t *testing.T) {
	r := newBench(t)
	a, observed := r.attempt(), false
	r.journal.Hook = func(_ context.Context, s helper.Step) {
		if s.Name == helper.StepBoot && s.After {
			observed = true
			expect(t, r.create(a.Observe()), providers.ErrUnconfirmed)
		}
	}
	if expect(t, r.create(a), nil); !observed {
		t.Fatal("the hook never saw the boot")
	}
}

func TestKillBarsALateCreate(t *testing.T) {
	r := newBench(t)
	expect(t, r.client.Kill(t.Context(), r.attempt()), nil)
	expect(t, r.create(r.attempt()), providers.ErrAttemptClosed)
	expect(t, remove.Tree(r.alloc.StateDir), nil)
	expect(t, r.create(r.attempt()), providers.ErrNotFound)
	expect(t, r.client.Kill(t.Context(), r.attempt()), nil)
	if r.count("boot") > 0 {
		t.Fatal("a killed allocation booted")
	}
}

func TestAnotherInstallationTouchesNothing(t *testing.T) {
	r := newBench(t)
	r.suspended()
	r.client.Config.Installation = "theirs"
	expect(t, r.client.Kill(t.Context(), r.attempt()), providers.ErrNotOwner)
	if len(r.calls) > 0 {
		t.Fatalf("it made the calls %v", r.calls)
	}
}

func TestOutcomesOfAResumeAreStableAndAllowARetry(t *testing.T) {
	for name, c := range map[string]struct {
		call string
		err  error
		want providers.Code
	}{
		"an unusable snapshot":       {"check", providers.Errorf(providers.ErrCheckpointUnusable, "gone"), providers.ErrCheckpointUnusable},
		"a check that cannot tell":   {"check", errBroken, providers.ErrAttemptClosed},
		"a failed lookup":            {"inspect", providers.Errorf(providers.ErrCheckpointUnusable, "gone"), providers.ErrAttemptClosed},
		"unusable, after a dispatch": {"restore", providers.Errorf(providers.ErrCheckpointUnusable, "gone"), providers.ErrRestoreFailed},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBench(t)
			snap, a := r.suspended(), r.attempt()
			r.fail[c.call] = c.err
			expect(t, r.resume(a, snap, 2), c.want)
			clear(r.fail)
			expect(t, r.resume(a.Observe(), snap, 2), c.want)
			expect(t, r.resume(a, snap, 2), c.want)
			if len(r.computes) > 0 {
				t.Fatalf("it left %v", r.computes)
			}
			expect(t, r.resume(r.attempt(), snap, 3), nil)
		})
	}
}

func TestResumeQualifiesItsSnapshot(t *testing.T) {
	for cause, change := range map[string]func(*providers.Request){
		"resource":  func(req *providers.Request) { req.Spec.MemoryMiB++ },
		"image":     func(req *providers.Request) { req.Spec.Image.Digest = "other" },
		"workspace": func(req *providers.Request) { req.Allocation.WorkspaceDir = "/elsewhere" },
		"missing":   func(req *providers.Request) { req.Snapshot.ID = "foreign" },
	} {
		r := newBench(t)
		req := providers.Request{Op: providers.OpResume, Allocation: r.alloc, OperationID: "x", Generation: 2, Spec: spec, Snapshot: r.suspended()}
		change(&req)
		_, err := r.client.Do(t.Context(), req)
		if expect(t, err, providers.ErrCheckpointUnusable); !strings.Contains(err.Error(), cause) || len(r.calls) > 0 {
			t.Errorf("%s: %v, after the calls %v", cause, err, r.calls)
		}
	}
}

func TestASecondRestoreMustBeAskedFor(t *testing.T) {
	r := newBench(t)
	snap := r.suspended()
	expect(t, r.resume(r.attempt(), snap, 2), nil)
	expect(t, r.resume(r.attempt(), snap, 2), providers.ErrAttemptClosed)
	expect(t, r.resume(r.attempt(), snap, 3), providers.ErrAttemptClosed)
	clone := r.attempt()
	clone.Clone = true
	expect(t, r.resume(clone, snap, 3), nil)
	expect(t, r.client.Kill(t.Context(), r.attempt()), nil)
	if r.count("adopt 3") != 1 || r.count("adopt 2") != 0 || len(r.computes)+len(r.snapshots) > 0 {
		t.Fatalf("the calls %v left %v and %v", r.calls, r.computes, r.snapshots)
	}
}

func TestAFailedCaptureLeavesTheSourceRunning(t *testing.T) {
	for _, call := range []string{"capture", "verify"} {
		r := newBench(t)
		expect(t, r.create(r.attempt()), nil)
		r.fail[call] = errBroken
		_, err := r.client.Suspend(t.Context(), r.attempt(), 1, spec)
		if expect(t, err, providers.ErrCaptureFailed); r.computes[1] != providers.StateRunning || len(r.snapshots) > 0 {
			t.Errorf("a failed %s left %v and %v", call, r.computes, r.snapshots)
		}
	}
}

func TestAnAttemptStaysOpenUntilAllOfItIsGone(t *testing.T) {
	r := newBench(t)
	snap, a := r.suspended(), r.attempt()
	r.fail["restore"], r.fail["remove"] = errBroken, errBroken
	expect(t, r.resume(a, snap, 2), providers.ErrRecoveryFailed)
	clear(r.fail)
	r.journal.Processes = noProcesses{errBroken}
	expect(t, r.resume(r.attempt(), snap, 3), providers.ErrRecoveryFailed)
	r.journal.Processes = noProcesses{}
	expect(t, r.resume(a.Observe(), snap, 2), providers.ErrRestoreFailed)
}

func TestAPassedDeadlineClosesTheAttempt(t *testing.T) {
	r := newBench(t)
	snap := r.suspended()
	r.journal.Hook = func(_ context.Context, s helper.Step) {
		if s.Name == helper.StepVerify {
			r.journal.Now = func() time.Time { return time.Now().Add(time.Hour) }
		}
	}
	if expect(t, r.resume(r.attempt(), snap, 2), providers.ErrAttemptClosed); r.count("restore") > 0 {
		t.Fatal("it was dispatched")
	}
}

func TestDeathAtEveryStepOfASuspendKeepsSourceOrSnapshot(t *testing.T) {
	var outcomes []string
	for n := 0; ; n++ {
		r := newBench(t)
		expect(t, r.create(r.attempt()), nil)
		a := r.attempt()
		step, died := r.dieAt(n, func() { _, _ = r.client.Suspend(t.Context(), a, 1, spec) })
		if !died {
			break
		}
		snap, err := r.client.Suspend(t.Context(), a.Observe(), 1, spec)
		suspended := err == nil && r.snapshots[snap.ID] && len(r.computes) == 0 && r.count("verify") == 1
		running := err != nil && r.computes[1] == providers.StateRunning && len(r.snapshots) == 0
		if !suspended && !running {
			t.Errorf("after death at %+v: %v, with %v and %v", step, err, r.computes, r.snapshots)
		}
		outcomes = append(outcomes, string(providers.CodeOf(err)))
	}
	if got := slices.Compact(outcomes); fmt.Sprint(got) != "[attempt_closed capture_failed ]" {
		t.Errorf("the outcomes in order were %q", got)
	}
}

func TestDeathAtEveryStepOfAResumeIsSettledByOneObservation(t *testing.T) {
	var outcomes []string
	for n := 0; ; n++ {
		r := newBench(t)
		snap, a := r.suspended(), r.attempt()
		step, died := r.dieAt(n, func() { _ = r.resume(a, snap, 2) })
		if !died {
			break
		}
		err := r.resume(a.Observe(), snap, 2)
		if (err == nil) != (len(r.computes) == 1) || !r.snapshots[snap.ID] {
			t.Errorf("after death at %+v: %v, with %v and %v", step, err, r.computes, r.snapshots)
		}
		if outcomes = append(outcomes, string(providers.CodeOf(err))); err != nil {
			expect(t, r.resume(r.attempt(), snap, 3), nil)
		}
	}
	if got := slices.Compact(outcomes); fmt.Sprint(got) != "[attempt_closed restore_failed ]" {
		t.Errorf("the outcomes in order were %q", got)
	}
}

func TestAJournalOfAnotherVersionIsRefusedByName(t *testing.T) {
	r := newBench(t)
	expect(t, os.WriteFile(filepath.Join(r.alloc.StateDir, "allocation.json"), []byte(`{"version": 2}`), 0o600), nil)
	if err := r.create(r.attempt()); err == nil || !strings.Contains(err.Error(), "journal version 2") || len(r.calls) > 0 {
		t.Fatalf("%v, after the calls %v", err, r.calls)
	}
}
