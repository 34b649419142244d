package scenarios

import (
	"context"
	"path/filepath"
	"time"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/race"
)

var (
	raceSimulated = &Check{
		Name: "simulated", Judges: reports.JudgedBundled, Long: true,
		Proves: "The control plane, journal and agent keep every invariant under random interleavings and faults.",
		Hint:   "A race in the bundled code. The saved schedule fails the same way every time.",
	}
	raceOnTarget = &Check{
		Name: "on-target", Judges: reports.JudgedHelper, Long: true,
		Proves: "So does the target, when its calls are reordered, its replies lost and its helper killed.",
		Hint:   "The helper does not settle an interrupted attempt, or lets a closed one through. Replay the schedule with --target and --repeat.",
	}
)

var races = &Scenario{
	Name: "race", From: Nightly,
	Summary: "Random schedules of actions and faults keep every invariant",
	Checks:  []*Check{raceSimulated, raceOnTarget},
	Run:     runRaces,
}

func runRaces(ctx context.Context, s *Session) error {
	server, err := postgres.Start(ctx, postgres.Options{Source: s.Options.Database, Dir: filepath.Join(s.Install.Run.Dir, "race-postgres")})
	if err != nil {
		return Undecided{err}
	}
	defer server.Close()
	simulated, real := race.Options{Schedules: 100}, race.Options{Schedules: 2}
	if s.Options.Profile.AtLeast(Nightly) {
		simulated, real = race.Options{Schedules: 10_000, Duration: 10 * time.Minute}, race.Options{Schedules: 100, Duration: 10 * time.Minute}
	}
	real.Target = &race.Target{Install: s.Install, Seed: s.Seed("kills")}
	_ = s.Check(ctx, raceSimulated, s.explore(server, simulated))
	return s.Check(ctx, raceOnTarget, s.explore(server, real))
}

func (s *Session) explore(server *postgres.Server, opts race.Options) CheckFunc {
	return func(ctx context.Context, r *Result) error {
		opts.Seed = r.Seed
		opts.Progress = func(schedules int) { s.Progressf("schedule %d of at most %d", schedules, opts.Schedules) }
		summary, err := race.Explore(ctx, server, opts)
		if failure := summary.Failure; failure != nil {
			path, err := failure.Save(filepath.Join(s.Options.Out, "evidence", r.Name))
			if err != nil {
				return Failf("every invariant to hold", "%w (its schedule could not be saved: %w)", failure.Violation, err)
			}
			return Failf("every invariant to hold", "%w; replay it with `wakeproof race --replay %s`", failure.Violation, path)
		}
		if err != nil {
			return Undecided{err}
		}
		r.Detailf("%d schedules, %d moves", summary.Schedules, summary.Steps)
		return nil
	}
}
