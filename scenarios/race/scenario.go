package race

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/race/internal/schedules"
	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

var (
	simulated = &runner.Check{
		Name: "simulated", Owner: runner.Wakeproof, Long: true,
		Proves: "The control plane, journal and agent keep every invariant under random interleavings and faults.",
		Hint:   "A race in the bundled code. The saved schedule fails the same way every time.",
	}
	onTarget = &runner.Check{
		Name: "on-target", Owner: runner.Helper, Long: true,
		Proves: "The helper keeps its contract when its calls overlap, and when it is killed at any of its steps.",
		Hint:   "A check lies outside the lock, or an effect comes before its record. timeline.txt has the helper's own steps.",
	}
)

// Scenario explores both the simulation and the target, as a part of a qualification.
var Scenario = &runner.Scenario{
	Name: "race", From: runner.Nightly,
	Beside: runner.Others, Takes: runner.Seconds{20, 20, 800},
	Summary: "Random schedules of actions and faults keep every invariant",
	Checks:  []*runner.Check{simulated, onTarget},
	Run: func(ctx context.Context, s *runner.Session) error {
		inModel, onReal := Job{Schedules: 100}, Job{Duration: time.Second, Extension: 10 * time.Minute, Real: true}
		if s.Options.Profile.AtLeast(runner.Nightly) {
			inModel, onReal = Job{Schedules: 10_000, Duration: 10 * time.Minute}, Job{Duration: 10 * time.Minute, Extension: 20 * time.Minute, Real: true}
		}
		for _, job := range []Job{inModel, onReal} {
			_ = s.Check(ctx, job.check(), func(ctx context.Context, r *runner.Result) error {
				job.Say, job.seed, job.Workers = io.Discard, r.Seed, 1
				job.dir = filepath.Join(s.Options.Out, "evidence", r.Name)
				return job.run(ctx, s, r)
			})
		}
		return nil
	},
}

// Job is one exploration, or the replay of one schedule.
type Job struct {
	// Real runs it on the run's target, and not on the simulated backend.
	Real bool
	// StandIn, if set, is explored in place of the run's target, with a stand-in for its runtime.
	StandIn *target.Target
	// Workers and Extension are those of overlap.Options.
	Workers   int
	Extension time.Duration
	// An exploration ends at either bound that is set.
	Duration  time.Duration
	Schedules int
	Plant     string
	// Replay is the file that Schedule or Overlap came from. It is run Repeat times, in place of an exploration.
	Replay   string
	Schedule Schedule
	Overlap  *overlap.Schedule
	Repeat   int
	// Say receives the timeline of a failure, or what was reached.
	Say io.Writer

	seed uint64
	// dir is where a failure is saved.
	dir string
}

// Load reads the schedule to replay, of either version.
func (j *Job) Load() error {
	data, err := schedules.Read(j.Replay)
	if err != nil {
		return err
	}
	if version, _ := schedules.Version(data); version != overlap.FormatVersion { // Load says what is wrong with it.
		j.Schedule, err = Load(j.Replay)
		return err
	}
	s, err := overlap.Load(j.Replay)
	j.Overlap = &s
	return err
}

func (j *Job) run(ctx context.Context, s *runner.Session, r *runner.Result) error {
	if j.Overlap != nil || j.Real && j.Replay == "" {
		return j.runOnHelper(ctx, s, r)
	}
	return s.WithDatabase(ctx, func(server *postgres.Server) error {
		if j.Replay != "" {
			return j.replay(ctx, s, r, server)
		}
		return j.explore(ctx, s, r, server)
	})
}

func (j Job) check() *runner.Check {
	if j.Real {
		return onTarget
	}
	return simulated
}

// Scenario makes a run of the job alone, as `wakeproof race` does.
func (j Job) Scenario() *runner.Scenario {
	check := *j.check()
	check.Owner = runner.Helper // Without a target, the bundled code is the very thing under test.
	if j.Replay != "" {
		check.Name, check.Proves = "replay", "The schedule keeps every invariant."
	}
	return &runner.Scenario{
		Name: Scenario.Name, Checks: []*runner.Check{&check},
		Run: func(ctx context.Context, s *runner.Session) error {
			j.seed, j.dir, j.Say = s.Options.Seed, s.Options.Out, s.Beside(j.Say)
			if !j.Real {
				s.Notef("The backend was simulated: this run qualifies no target.")
			} else if j.StandIn != nil {
				s.Notef("A stand-in played the runtime: this run qualifies no target.")
			}
			return s.Check(ctx, &check, func(ctx context.Context, r *runner.Result) error { return j.run(ctx, s, r) })
		},
		Reproduce: func(opts runner.Options, _ string) []string {
			switch {
			case j.Overlap != nil:
				return j.command(opts, "--replay", j.Replay, "--repeat", fmt.Sprint(j.Repeat))
			case j.Real && j.Replay == "":
				return j.command(opts, "--seed", fmt.Sprint(opts.Seed))
			case j.Replay != "":
				return j.command(opts, "--replay", j.Replay, "--plant", j.Schedule.Plant, "--repeat", fmt.Sprint(j.Repeat))
			}
			return j.command(opts, "--seed", fmt.Sprint(opts.Seed), "--plant", j.Plant)
		},
	}
}

func (j Job) command(opts runner.Options, flags ...string) []string {
	words := slices.Concat(emulation.Command(), []string{"race"}, flags)
	if j.StandIn != nil {
		words = append(append(words, "--stand-in"), runner.TargetWords(*j.StandIn, "--target", "--set")...)
	} else if j.Real {
		words = append(words, runner.TargetWords(opts.Target, "--target", "--set")...)
	}
	return words
}

func (j Job) target(s *runner.Session) *Target {
	if !j.Real {
		return nil
	}
	return &Target{Install: s.Install, Seed: j.seed}
}

func (j *Job) explore(ctx context.Context, s *runner.Session, r *runner.Result, server *postgres.Server) error {
	summary, err := Explore(ctx, server, Options{
		Seed: j.seed, Duration: j.Duration, Schedules: j.Schedules, Plant: j.Plant,
		Progress: func(schedules int) { s.Progressf("schedule %d", schedules) },
		Found:    func(r Result) { s.Say(fmt.Sprintf("Found a failure; shrinking its %d moves", len(r.Schedule.Moves))) },
	})
	r.Detailf("%d schedules, %d moves in %.1f s (%.0f a second), seed %d", summary.Schedules, summary.Steps,
		summary.Elapsed.Seconds(), float64(summary.Steps)/max(summary.Elapsed.Seconds(), 1e-3), j.seed)
	fmt.Fprintln(j.Say, r.Detail)
	if failure := summary.Failure; failure != nil {
		fmt.Fprintf(j.Say, "\n%s\nUser actions and faults: %d.\n", failure.Explain(), failure.Schedule.Length())
		if path, err := failure.Save(j.dir); err != nil {
			s.Notef("The schedule of %s could not be saved: %v", r.Name, err)
		} else {
			r.Reproduce = shellescape.QuoteCommand(j.command(s.Options, "--replay", path))
		}
		return runner.Expect("every invariant to hold", failure.Violation)
	}
	if err != nil {
		return runner.Wakeproof.Own(err)
	}
	fmt.Fprint(j.Say, "\n", summary.Coverage)
	if j.Plant != "" {
		return runner.Undecidedf(runner.Wakeproof, "the planted race %s was not found; explore for longer", j.Plant)
	}
	return nil
}

func (j *Job) replay(ctx context.Context, s *runner.Session, r *runner.Result, server *postgres.Server) error {
	model, err := NewModel(ctx, server, j.target(s))
	if err != nil {
		return runner.Host.Own(err)
	}
	defer model.Close(ctx)
	var shown Result
	runs, failed := 0, 0
	for ; runs < j.Repeat; runs++ {
		var result Result
		if result, err = model.Replay(ctx, j.Schedule); err != nil {
			break
		}
		if failed == 0 {
			shown = result
		}
		if result.Violation != nil {
			failed++
		}
	}
	r.Detailf("%d of %d runs failed", failed, runs)
	fmt.Fprintf(j.Say, "%s\n%s.\n", shown.Explain(), r.Detail)
	if len(shown.Missed) > 0 && failed == 0 {
		fmt.Fprintln(j.Say, "Moves that did not apply, or did not come to their point:", strings.Trim(fmt.Sprintf("%q", shown.Missed), "[]"))
	}
	switch missed := slices.IndexFunc(shown.Missed, func(m Move) bool { return verbs[m.Do].fault }); {
	case failed > 0:
		return runner.Failf("every invariant to hold", "%s: %w", r.Detail, shown.Violation)
	case err != nil:
		return runner.Wakeproof.Own(err)
	case j.Real:
		return runner.Undecidedf(runner.Helper, "not reproduced, which on a real backend is not a pass")
	case j.Schedule.Real:
		return runner.Undecidedf(runner.Helper, "not reproduced; the schedule comes from a real backend, so replay it with --target")
	case missed >= 0:
		return runner.Undecidedf(runner.Helper, "the fault %q did not fire", shown.Missed[missed])
	}
	return nil
}
