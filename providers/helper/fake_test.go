package helper_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// fake is a backend that keeps its computes and snapshots in maps.
type fake struct {
	mu        sync.Mutex
	computes  map[providers.Generation]providers.State
	snapshots map[providers.SnapshotID]bool
	// fail makes the named calls fail.
	fail  map[string]error
	calls []string
}

func (f *fake) do(call string, effect func()) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	effect()
	return f.fail[call]
}

func (f *fake) Describe(context.Context) (providers.Description, error) {
	return providers.Description{Capabilities: providers.Capabilities{Suspension: true, Retention: providers.RetainSnapshot, Clones: true}}, nil
}

func (f *fake) Boot(_ context.Context, c helper.Ref) error {
	return f.do("boot", func() { f.computes[c.Generation] = providers.StateRunning })
}

func (f *fake) Inspect(_ context.Context, c helper.Ref) (found providers.Compute, err error) {
	found.State = providers.StateAbsent
	err = f.do("inspect", func() {
		if state, ok := f.computes[c.Generation]; ok {
			found.State = state
		}
	})
	return found, err
}

func (f *fake) Exec(context.Context, helper.Ref, providers.Command) (providers.Result, error) {
	return providers.Result{}, f.do("exec", func() {})
}

func (f *fake) Remove(_ context.Context, c helper.Ref) error {
	return f.do("remove", func() {
		if f.fail["remove"] == nil {
			delete(f.computes, c.Generation)
		}
	})
}

func (f *fake) Capture(_ context.Context, c helper.Ref, id providers.SnapshotID) (providers.Snapshot, error) {
	return providers.Snapshot{}, f.do("capture", func() { f.computes[c.Generation], f.snapshots[id] = providers.StatePaused, true })
}

func (f *fake) Verify(context.Context, helper.Ref, providers.Snapshot) error {
	return f.do("verify", func() {})
}

func (f *fake) Thaw(_ context.Context, c helper.Ref) error {
	return f.do("thaw", func() { f.computes[c.Generation] = providers.StateRunning })
}

func (f *fake) Check(context.Context, helper.Ref, providers.Snapshot) error {
	return f.do("check", func() {})
}

func (f *fake) Restore(_ context.Context, c helper.Ref, _ providers.Snapshot) error {
	return f.do("restore", func() { f.computes[c.Generation] = providers.StateRunning })
}

func (f *fake) DeleteSnapshot(_ context.Context, _ helper.Ref, id providers.SnapshotID) error {
	return f.do("delete", func() { delete(f.snapshots, id) })
}

func (f *fake) Adopt(_ context.Context, c helper.Ref) error {
	return f.do(fmt.Sprint("adopt ", c.Generation), func() {})
}

// noProcesses stands in where attempts are goroutines.
type noProcesses struct{ err error }

func (noProcesses) Claim(context.Context, string) (helper.Claim, error) { return helper.Claim{}, nil }
func (p noProcesses) EndHelper(context.Context, helper.Claim) error     { return p.err }
func (p noProcesses) End(context.Context, helper.Claim) error           { return p.err }

// bench is the real journal, on a real disk, over a fake.
type bench struct {
	*fake
	t       *testing.T
	journal *helper.Journal
	client  providers.Client
	alloc   providers.Allocation
	ids     int
}

var spec = providers.Spec{MemoryMiB: 64, CPUs: 1}

func newBench(t *testing.T) *bench {
	backend := &fake{computes: map[providers.Generation]providers.State{}, snapshots: map[providers.SnapshotID]bool{}, fail: map[string]error{}}
	journal := &helper.Journal{Backend: backend, Storage: helper.Disk{}, Locks: helper.FileLocks{}, Processes: noProcesses{}, Now: time.Now}
	return &bench{
		fake: backend, t: t, journal: journal, alloc: newAllocation(t),
		client: providers.Client{Caller: journal, Config: providers.Config{Installation: "ours"}, Timeout: time.Minute},
	}
}

func newAllocation(t *testing.T) providers.Allocation {
	return providers.Allocation{ID: "a", Sandbox: "s", StateDir: t.TempDir(), SnapshotDir: t.TempDir(), WorkspaceDir: t.TempDir()}
}

func (r *bench) attempt() providers.Attempt {
	r.ids++
	return providers.Attempt{Allocation: r.alloc, ID: providers.OperationID(fmt.Sprint("op-", r.ids))}
}

func (r *bench) create(a providers.Attempt) error {
	_, err := r.client.Create(r.t.Context(), a, 1, spec)
	return err
}

func (r *bench) resume(a providers.Attempt, snap providers.Snapshot, gen providers.Generation) error {
	_, err := r.client.Resume(r.t.Context(), a, snap, gen, spec)
	return err
}

// suspended brings the bench to where generation 1 has been captured.
func (r *bench) suspended() providers.Snapshot {
	expect(r.t, r.create(r.attempt()), nil)
	snap, err := r.client.Suspend(r.t.Context(), r.attempt(), 1, spec)
	expect(r.t, err, nil)
	r.calls = nil
	return snap
}

func (r *bench) count(call string) int {
	return len(slices.DeleteFunc(slices.Clone(r.calls), func(c string) bool { return c != call }))
}

// dieAt runs do as a helper that dies at its nth hook, and reports whether it got that far.
func (r *bench) dieAt(n int, do func()) (step helper.Step, died bool) {
	r.journal.Hook = func(_ context.Context, s helper.Step) {
		if n--; n < 0 {
			step, died = s, true
			runtime.Goexit()
		}
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		do()
	}()
	<-ended
	r.journal.Hook = nil
	return step, died
}

func expect(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
