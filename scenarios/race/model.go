package race

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Model runs schedules, one at a time, on a database of its own.
type Model struct {
	database *postgres.Database
	db       *store.Store
	// target is nil for the simulated backend.
	target *Target
	runs   int
}

// NewModel makes a database on the server. With a nil target, the backend is simulated.
func NewModel(ctx context.Context, server *postgres.Server, target *Target) (*Model, error) {
	database, err := server.NewDatabase(ctx)
	if err != nil {
		return nil, err
	}
	m := &Model{database: database, target: target}
	if m.db, err = store.Open(ctx, database.URL); err != nil {
		return nil, errors.Join(err, database.Drop(ctx))
	}
	if err := m.db.Migrate(ctx); err != nil {
		return nil, errors.Join(err, m.Close(ctx))
	}
	return m, nil
}

// Close drops the database.
func (m *Model) Close(ctx context.Context) error {
	m.db.Close()
	return m.database.Drop(context.WithoutCancel(ctx))
}

// Result is one run of a schedule.
type Result struct {
	Schedule Schedule
	History  history.History
	// Violation is the earliest, or nil.
	Violation *history.Violation
	// Missed lists the moves that did not apply, or did not come to their point.
	Missed   []Move
	Steps    int
	Coverage Coverage
	// early says that the violation came before the ending.
	early bool
}

// Replay runs a schedule.
func (m *Model) Replay(ctx context.Context, s Schedule) (Result, error) {
	if err := s.validate(); err != nil {
		return Result{}, err
	}
	return m.replay(ctx, s, true)
}

func (m *Model) replay(ctx context.Context, s Schedule, ending bool) (Result, error) {
	var missed []Move
	result, err := m.run(ctx, s, ending, func(w *world) Schedule {
		for _, move := range s.Moves {
			if ctx.Err() == nil && w.trouble == nil && !w.apply(move) {
				missed = append(missed, move)
			}
		}
		return s
	})
	result.Missed = missed
	return result, err
}

// generate runs the schedule that rapid draws from a seed.
func (m *Model) generate(ctx context.Context, seed uint64, plant string) (result Result, err error) {
	rapid.Custom(func(t *rapid.T) bool {
		d := dice{t}
		s := d.setup(plant)
		result, err = m.run(ctx, s, true, func(w *world) Schedule { return d.play(w, s) })
		return true
	}).Example(int(seed))
	return result, err
}

func (m *Model) run(ctx context.Context, s Schedule, ending bool, play func(*world) Schedule) (result Result, err error) {
	const vacuumEvery = 20
	if m.runs++; ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	if err := m.db.Reset(ctx, m.runs%vacuumEvery == 0); err != nil {
		return result, err
	}
	w := newWorld(ctx, m.db, s)
	if m.target == nil {
		w.host = newSimulation(w, s.Backend)
	} else {
		real, openErr := m.target.open(w, m.runs)
		if openErr != nil {
			return result, openErr
		}
		defer func() { err = errors.Join(err, real.close()) }()
		w.host = real
	}
	defer w.close()
	defer func() {
		if r := recover(); r != nil { // rapid would swallow it, and draw again.
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()

	result.Schedule = s
	if w.open(0, "") {
		result.Schedule = play(w)
		result.judge(w)
		if result.early = result.Violation != nil; ending && !result.early && w.trouble == nil {
			w.end()
			result.judge(w)
		}
	}
	// A switch that broke an invariant can make the next start refuse. That is the finding, not the model's trouble.
	if result.Violation != nil && errors.As(w.trouble, new(*lifecycle.SwitchError)) {
		w.trouble = nil
	}
	result.Steps, result.Coverage = w.steps, w.coverage
	return result, errors.Join(w.trouble, context.Cause(ctx))
}

func (r *Result) judge(w *world) {
	r.History = w.rec.History()
	if violations := history.Check(r.History); len(violations) > 0 {
		first := slices.MinFunc(violations, func(a, b history.Violation) int { return a.Index - b.Index })
		r.Violation, r.Schedule.Breaks = &first, first.Invariant.Number
	}
}
