package lifecycle

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/scenarios/race"
	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// crashStart is the state from which an operation starts.
type crashStart int

const (
	noSandbox crashStart = iota
	ready
	// A sandbox that has idled out is woken by input, and one that was suspended only by a request.
	idledOut
	suspended
)

// crashOperation is a block of the matrix's rows.
type crashOperation struct {
	name string
	from crashStart
	verb race.Verb
	// mustPass are steps without which the hooks cannot be working.
	mustPass []string
	// do asks for the operation once, and returns when the sandbox has come to rest.
	do func(m *matrix, ctx context.Context) error
	// judge checks the guest and the history afterwards.
	judge func(m *matrix, ctx context.Context, r *runner.Result, fault crash.Fault) error
}

var crashOperations = []*crashOperation{
	{
		name: "create", verb: race.Create, from: noSandbox, do: (*matrix).create, judge: (*matrix).audit,
		mustPass: []string{"commit:creating", "call:create", "helper:create:boot", "call:init"},
	},
	{
		name: "suspend", verb: race.Suspend, from: ready, do: (*matrix).suspend, judge: (*matrix).judgeSuspension,
		mustPass: []string{"call:park", "commit:suspending", "helper:suspend:capture", "helper:suspend:receipt", "commit:suspended"},
	},
	{
		name: "resume", verb: race.Input, from: idledOut, judge: (*matrix).audit,
		do:       func(m *matrix, ctx context.Context) error { return m.sandbox.VerifyRestored(ctx) },
		mustPass: []string{"commit:restoring", "helper:resume:dispatch", "helper:resume:restore", "commit:consumed", "call:delete_snapshot"},
	},
	{
		name: "delete", from: ready, verb: race.Delete, do: (*matrix).delete, judge: (*matrix).audit,
		mustPass: []string{"commit:deleting", "helper:kill:remove", "commit:deleted"},
	},
	{
		name: "delete-suspended", from: suspended, verb: race.Delete, do: (*matrix).delete, judge: (*matrix).audit,
		mustPass: []string{"helper:kill:delete-snapshot"},
	},
}

// reach prepares the sandbox, with no fault armed. Memory is written anew for each suspension.
func (m *matrix) reach(ctx context.Context, start crashStart) error {
	if start == noSandbox {
		return m.delete(ctx)
	}
	if m.sandbox == nil {
		if err := m.create(ctx); err != nil {
			return err
		}
	}
	t := m.sandbox
	if t.Status == api.Suspended {
		if err := runner.Sequence(ctx, t.Resume, t.VerifyRestored, m.control.Server.Settle); err != nil {
			return err
		}
	}
	if err := t.Write(ctx); err != nil {
		return err
	}
	switch start {
	case idledOut:
		return m.control.IdleOut(ctx, t.Sandbox)
	case suspended:
		return t.Suspend(ctx)
	default:
		return nil
	}
}

func (m *matrix) create(ctx context.Context) error {
	m.sandbox = m.control.NewSandbox()
	m.sandbox.ChallengeBytes = challenge.MinBytes
	return m.sandbox.Create(ctx, api.Configuration{})
}

func (m *matrix) delete(ctx context.Context) error {
	t := m.sandbox
	if m.sandbox = nil; t == nil {
		return nil
	}
	return runner.Expect("the sandbox to be deleted", t.Delete(ctx))
}

// suspend leaves a refusal or a failure for judgeSuspension: a suspension may be rolled back.
func (m *matrix) suspend(ctx context.Context) error {
	if err := m.sandbox.Suspend(ctx); api.CodeOf(err) == "" || errors.Is(err, api.ErrUnavailable) {
		return err
	}
	return m.sandbox.Await(ctx, func(now api.Sandbox) bool { return now.Status.Settled() })
}

func (m *matrix) audit(ctx context.Context, _ *runner.Result, _ crash.Fault) error {
	if m.sandbox == nil {
		return m.control.Server.Settle(ctx)
	}
	return m.sandbox.Audit(ctx)
}

func (m *matrix) judgeSuspension(ctx context.Context, r *runner.Result, fault crash.Fault) error {
	t, p := m.sandbox, m.control.Server
	if err := p.Settle(ctx); err != nil {
		return err
	}
	switch {
	case t.Status == api.Ready:
		// The guest must be whole, and must still be able to suspend.
		r.Cell.Outcome = "rolled-back"
		if err := runner.Sequence(ctx, t.Verify, t.Suspend, p.Settle); err != nil {
			return err
		}
	case t.Status == api.Stopped && fault.KillsHelper() && m.Install.Description.Capabilities.CaptureEndsSource:
		r.Cell.Outcome = "memory-lost"
		if err := t.ExpectMemoryLost(ctx, api.CauseComputeLost); err != nil {
			return err
		}
		return runner.Sequence(ctx, t.Start, t.ExpectFreshBoot, p.Settle)
	case t.Status != api.Suspended:
		return runner.Failf("the suspension to finish or roll back", "the sandbox is %s: %v", t.Status, t.Cause)
	}
	return runner.Sequence(ctx, t.Resume, t.VerifyRestored, t.Audit)
}

// saveSchedule puts a cell into the evidence as a schedule for `wakeproof race --replay`.
func (m *matrix) saveSchedule(r *runner.Result, cell matrixCell) {
	dir, err := m.EvidenceDir(r)
	if err == nil {
		err = scheduleOf(cell).Save(filepath.Join(dir, "schedule.json"))
	}
	if err != nil {
		m.Notef("The schedule of %s could not be saved: %v", r.Name, err)
	}
}

// scheduleOf gives a helper's schedule for a point inside one without hooks, and else the control plane's.
func scheduleOf(cell matrixCell) interface{ Save(path string) error } {
	if cell.Inside.Step != "" {
		from := map[crashStart]overlap.State{noSandbox: overlap.Nothing, ready: overlap.Running, idledOut: overlap.Suspended, suspended: overlap.Suspended}[cell.operation.from]
		if cell.Op() == providers.OpDeleteSnapshot && cell.operation.from == idledOut {
			from = overlap.Restored
		}
		return overlap.Crash(from, cell.Op(), cell.Inside.String(), cell.Fault.KillsHelper())
	}
	var first []race.Verb
	if cell.operation.from == suspended {
		first = []race.Verb{race.Suspend}
	}
	return race.Crash(cell.operation.verb, race.Point{Step: cell.Step, After: cell.After}, cell.Fault, first...)
}
