package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/race"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	crashSteps = &runner.Check{
		Name: "steps", Owner: runner.Helper, Always: true,
		Proves: "Without a fault, a sandbox passes through create, suspend, resume and delete; their steps are the matrix's rows.",
		Hint:   "The lifecycle fails even undisturbed; see explicit-suspension.",
	}
	crashCell = &runner.Check{
		Name: "cell", Owner: runner.Helper, Family: true,
		About:  runner.AllStages,
		Proves: "After a kill or a lost reply at this step, the operation still ends, memory and files are whole, and nothing leaks.",
		Hint:   "An effect came before the record that recovery needs, or recovery trusts a step that had not finished.",
	}
)

// CrashMatrix injects a fault at each step of each operation.
var CrashMatrix = &runner.Scenario{
	Name: "crash-matrix", From: runner.Release, Needs: []target.Capability{target.Suspension},
	Beside: runner.Itself, Takes: runner.Seconds{150, 150, 300},
	Summary: "A kill or a lost reply at every step of create, suspend, resume and delete",
	Checks:  []*runner.Check{crashSteps, crashCell},
	Run: func(ctx context.Context, s *runner.Session) error {
		return s.WithDatabase(ctx, func(server *postgres.Server) error {
			m := &matrix{Session: s, server: server}
			defer m.discard(ctx)
			return m.run(ctx)
		})
	},
}

// maxBadCells ends the matrix early: each may have waited out the bound on progress.
const maxBadCells = 5

// matrix keeps one control plane and one sandbox from cell to cell, for as long as the cells pass.
type matrix struct {
	*runner.Session
	server   *postgres.Server
	control  *sandbox.ControlPlane
	injector *crash.Injector
	// sandbox is nil when there is none.
	sandbox *sandbox.Managed
	// inside counts the cells in a helper without hooks, and missed those whose point did not come again.
	inside, missed int
}

// matrixCell is a cell of one operation.
type matrixCell struct {
	crash.Cell
	operation *crashOperation
}

func (c matrixCell) name() string { return c.operation.name + "/" + c.Name() }

func (m *matrix) run(ctx context.Context) error {
	var cells []matrixCell
	err := m.Check(ctx, crashSteps, func(ctx context.Context, r *runner.Result) (err error) {
		if err := m.prepare(ctx); err != nil {
			return err
		}
		cells, err = m.discover(ctx, r)
		return m.control.Explain(r, err)
	})
	if err != nil {
		return err
	}
	cells = slices.DeleteFunc(cells, func(c matrixCell) bool {
		return c.Repeats && !m.Options.Profile.AtLeast(runner.Nightly) && !m.AskedFor(crashCell, c.name())
	})
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i] = cell.name()
	}
	m.Cases(crashCell, names...)
	cells = slices.DeleteFunc(cells, func(c matrixCell) bool { return !m.Wants(crashCell, c.name()) })
	bad := 0
	for i, cell := range runner.Stagger(m.Session, withoutSpareBoots(cells)) {
		err := m.Case(ctx, crashCell, cell.name(), func(ctx context.Context, r *runner.Result) error {
			m.Progressf("cell %d of %d", i+1, len(cells))
			if err := m.prepare(ctx); err != nil {
				return err
			}
			return m.control.Explain(r, m.control.ExcuseStuck(m.strike(ctx, r, cell)))
		})
		if err == nil {
			continue
		}
		// Its history would fail every later cell.
		m.discard(ctx)
		if !runner.Waived(err) {
			bad++
		}
		if bad == maxBadCells || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// withoutSpareBoots lets each cell of delete use up the sandbox that a cell of create has left.
func withoutSpareBoots(cells []matrixCell) []matrixCell {
	var creates, deletes, ordered []matrixCell
	for _, cell := range cells {
		switch {
		case cell.operation.from == noSandbox:
			creates = append(creates, cell)
		case cell.operation.verb == race.Delete:
			deletes = append(deletes, cell)
		default:
			ordered = append(ordered, cell)
		}
	}
	for i := range max(len(creates), len(deletes)) {
		ordered = slices.Concat(ordered, deletes[min(i, len(deletes)):min(i+1, len(deletes))], creates[min(i, len(creates)):min(i+1, len(creates))])
	}
	return ordered
}

func (m *matrix) opaque() bool { return m.Install.Target.Helper != "" }

func (m *matrix) prepare(ctx context.Context) (err error) {
	if m.control != nil && m.control.IsStuck() {
		m.discard(ctx)
	}
	if m.control != nil {
		return nil
	}
	m.injector = &crash.Injector{Scope: points.ScopeOf(m.Install.Client.Config, m.Install.Description)}
	opts := controlplane.Options{Server: m.server, ServerHook: m.injector.ServerHook}
	if !m.opaque() {
		opts.HelperHook = m.injector.HelperHook
	}
	if m.control, err = sandbox.NewControlPlane(ctx, m.Session, opts); err != nil {
		return err
	}
	m.injector.Server = m.control.Server
	return m.control.Server.Start(ctx)
}

func (m *matrix) discard(ctx context.Context) {
	if m.control != nil {
		m.control.Close(ctx)
	}
	m.control, m.sandbox = nil, nil
}

// discover runs each operation undisturbed, so that a step added to the control plane or the helper gets its cells.
func (m *matrix) discover(ctx context.Context, r *runner.Result) ([]matrixCell, error) {
	var cells []matrixCell
	var known []string
	p := m.control.Server
	for _, op := range crashOperations {
		if err := m.reach(ctx, op.from); err != nil {
			return nil, err
		}
		m.injector.Steps()
		surveyed := func() map[providers.Op][]points.Point { return nil }
		if m.opaque() {
			surveyed = m.injector.Survey()
		}
		err := runner.Sequence(ctx, func(ctx context.Context) error { return op.do(m, ctx) }, p.Settle)
		steps, inside := m.injector.Steps(), surveyed()
		if err != nil {
			return nil, err
		}
		for _, step := range op.mustPass {
			if !slices.Contains(steps, step) && (!m.opaque() || !strings.HasPrefix(step, "helper:")) {
				return nil, runner.Undecidedf(runner.Wakeproof, "%s never reached its step %s, only %s", op.name, step, steps)
			}
		}
		for _, cell := range crash.Cells(steps, inside) {
			if cell.Inside.Step != "" && cell.Fault == crash.KillHelper {
				m.inside, steps = m.inside+1, append(steps, cell.String())
			}
			// The second kind of delete differs from the first only in its new steps, and just after them.
			if op.verb == race.Delete && known != nil {
				seen := slices.Contains(known, cell.Step) || slices.Contains(known, cell.String())
				cell.Repeats = seen || !cell.Fault.KillsHelper() || cell.Repeats && cell.Inside.Step != ""
			}
			cells = append(cells, matrixCell{cell, op})
		}
		if op.verb == race.Delete {
			known = steps
		}
		r.Detail += fmt.Sprintf("%s: %d steps; ", op.name, len(steps))
	}
	r.Detail = strings.TrimSuffix(r.Detail, "; ")
	return cells, nil
}

// miss is the end of a cell whose point did not come. Some steps are taken only once, or only if a
// process has not yet exited by itself; but a helper that never repeats itself has not been tested.
func (m *matrix) miss(cell matrixCell) error {
	if m.missed++; m.missed > m.inside/4 {
		return runner.Undecidedf(runner.Wakeproof, "too many of the helper's steps differ from call to call, such as %s", cell.Inside.Step)
	}
	return runner.NotApplicable("this time, the helper did not come to " + cell.Inside.Step)
}

// strike is one cell: the operation, the fault, the recovery, and then the judgement.
func (m *matrix) strike(ctx context.Context, r *runner.Result, cell matrixCell) (err error) {
	op, p := cell.operation, m.control.Server
	r.Cell = &reports.Cell{Row: op.name + ": " + cell.String(), Column: string(cell.Fault)}
	if err := m.reach(ctx, op.from); err != nil {
		return err
	}
	defer func() {
		if err != nil && !runner.Is[runner.NotApplicable](err) {
			m.saveSchedule(r, cell)
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	mark, strike := p.Interposer.Mark(), m.injector.Arm(ctx, cell.Cell)

	if err := op.do(m, ctx); err != nil {
		return err
	}
	// A cleanup's steps come after the client has its answer.
	select {
	case <-strike.Struck():
	case <-time.After(m.Install.Target.Timeout):
		return runner.Undecidedf(runner.Wakeproof, "the test is at fault: %s never came %s", op.name, cell.Point)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if cell.Fault == crash.LoseReply && !cell.After {
		if err := p.Settle(ctx); err != nil {
			return err
		}
		strike.DispatchLate(ctx)
	}
	r.Cell.Outcome = "recovered"
	if err := op.judge(m, ctx, r, cell.Fault); err != nil {
		r.Cell.Outcome = ""
		return err
	}
	if strike.Missed() {
		r.Cell.Outcome = ""
		return m.miss(cell)
	}
	var outcomes []string
	for _, e := range p.Interposer.Since(mark) {
		if e.ObserveOnly {
			outcomes = append(outcomes, fmt.Sprintf("%s %s", e.Op, cmp.Or(string(e.Code), "done")))
		}
	}
	if len(outcomes) > 0 {
		r.Detail = "observed: " + strings.Join(slices.Compact(outcomes), ", ")
	}
	return nil
}
