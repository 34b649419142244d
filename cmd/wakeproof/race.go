package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/race"
)

type raceFlags struct {
	runFlags
	target, plant, replay string
	duration              time.Duration
	schedules, repeat     int
}

func init() {
	var f raceFlags
	long := "Explore interleavings of the control plane, the helper and the guest, and shrink a failure to a schedule that replays.\n\n" +
		"Exit codes: 0 nothing found, 1 an invariant was broken, 2 bad usage, 3 inconclusive.\n\nPlanted races:"
	var plants []string
	for _, p := range race.Plants {
		long, plants = long+fmt.Sprintf("\n  %-30s%s", p.Name, p.Defect), append(plants, p.Name)
	}
	cmd := &cobra.Command{
		Use: "race", Short: "Find races as short schedules that replay", Long: long, Args: cobra.NoArgs, RunE: f.run,
		Example: "  wakeproof race --duration 1m\n  wakeproof race --plant double-resume --out found\n" +
			"  wakeproof race --replay found/schedule.json --target qemu --repeat 10",
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.target, "target", "", fmt.Sprintf("run on a real backend: a target `file`, or one of %v (default: simulated)", target.Bundled()))
	flags.StringVar(&f.plant, "plant", "", "plant this race; with --replay, an empty `name` takes the schedule's out")
	flags.StringVar(&f.replay, "replay", "", "run this schedule `file` in place of exploring")
	flags.DurationVar(&f.duration, "duration", 30*time.Second, "how long to explore")
	flags.IntVar(&f.schedules, "schedules", 0, "explore this many schedules, however long it takes")
	flags.IntVar(&f.repeat, "repeat", 1, "with --replay, how many times")
	cmd.MarkFlagsMutuallyExclusive("replay", "duration")
	cmd.MarkFlagsMutuallyExclusive("replay", "schedules")
	_ = cmd.RegisterFlagCompletionFunc("plant", cobra.FixedCompletions(plants, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(cmd)
}

// schedule checks the flags, and returns the schedule to replay or, for exploring, one with only its plant.
func (f *raceFlags) schedule(cmd *cobra.Command) (s race.Schedule, err error) {
	changed := cmd.Flags().Changed
	f.database = cmp.Or(f.database, postgres.SourceFromEnv())
	switch {
	case f.duration <= 0 || f.repeat < 1 || changed("schedules") && f.schedules < 1:
		return s, errors.New("--duration, --schedules and --repeat must be positive")
	case changed("repeat") && f.replay == "":
		return s, errors.New("--repeat needs --replay")
	case f.target == "" && (len(f.sets) > 0 || f.requireKVM):
		return s, errors.New("--set and --require-kvm need --target")
	case changed("schedules") && !changed("duration"):
		f.duration = 0
	case f.replay != "":
		s, err = race.Load(f.replay)
	}
	if changed("plant") {
		s.Plant = f.plant
	}
	plant, unknown := race.FindPlant(s.Plant)
	if f.target != "" && plant.NeedsSimulation() {
		unknown = fmt.Errorf("the plant %s lies inside the simulated backend, and cannot go with --target", plant.Name)
	}
	return s, cmp.Or(err, unknown, postgres.CheckSource(f.database), f.settle(cmd))
}

func (f *raceFlags) run(cmd *cobra.Command, _ []string) (err error) {
	schedule, err := f.schedule(cmd)
	if err != nil {
		return err
	}
	ctx, cancel := f.context(cmd)
	defer cancel()
	var resolved *prepare.Resolved
	if f.target != "" {
		t, err := target.Load(f.target, f.sets)
		if err == nil {
			resolved, err = prepare.Resolve(ctx, t)
		}
		if err != nil {
			return blame(err)
		}
	}
	run, err := workdir.Open(f.workDir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, inconclusive(run.Close(context.WithoutCancel(ctx)))) }()
	var real *race.Target
	if resolved != nil {
		r, err := install.Open(ctx, resolved, run, prepare.Options{MayEmulate: true, RequireKVM: f.requireKVM})
		if r != nil {
			defer r.Close()
		}
		if errors.As(err, new(*prepare.DescribeError)) {
			return exitError{code: exitFail, cause: errors.New(reports.Safe(err.Error()))}
		} else if err != nil {
			return blame(err)
		}
		real = &race.Target{Install: r, Seed: f.seed}
		fmt.Printf("Target %s, virtualization: %s\n", f.target, reports.Safe(string(r.Description.Virtualization)))
	}
	server, err := postgres.Start(ctx, postgres.Options{Source: f.database, Dir: filepath.Join(run.Dir, "postgres")})
	if err != nil {
		return inconclusive(err)
	}
	defer server.Close()
	if f.replay != "" {
		return f.rerun(ctx, server, real, schedule)
	}
	return f.explore(ctx, server, real)
}

func inconclusive(err error) error {
	if err == nil {
		return nil
	}
	return exitError{code: exitInconclusive, cause: err}
}

func (f *raceFlags) explore(ctx context.Context, server *postgres.Server, real *race.Target) error {
	fmt.Fprintf(os.Stderr, "Exploring with seed %d\n", f.seed)
	summary, err := race.Explore(ctx, server, race.Options{
		Seed: f.seed, Duration: f.duration, Schedules: f.schedules, Plant: f.plant, Target: real,
		Found: func(r race.Result) {
			fmt.Fprintf(os.Stderr, "Found a failure; shrinking its %d moves\n", len(r.Schedule.Moves))
		},
	})
	fmt.Printf("%d schedules, %d moves in %.1f s (%.0f a second), seed %d\n", summary.Schedules, summary.Steps,
		summary.Elapsed.Seconds(), float64(summary.Steps)/max(summary.Elapsed.Seconds(), 1e-3), f.seed)
	switch {
	case summary.Failure != nil:
		path, err := summary.Failure.Save(f.out)
		fmt.Print("\n", summary.Failure.Explain())
		if err != nil {
			return exitError{code: exitFail, cause: err}
		}
		fmt.Printf("\nUser actions and faults: %d. Replay them with:\n  wakeproof race --replay %s", summary.Failure.Schedule.Length(), path)
		if real != nil {
			fmt.Printf(" --target %s --repeat 10", f.target)
		}
		if len(f.sets) > 0 {
			fmt.Print("  # and the same --set flags")
		}
		fmt.Println()
		return exitError{code: exitFail}
	case err != nil:
		return inconclusive(err)
	}
	fmt.Print("\n", summary.Coverage)
	if f.plant != "" {
		return inconclusive(fmt.Errorf("the planted race %s was not found; explore for longer", f.plant))
	}
	fmt.Println("\nEvery schedule kept all invariants.")
	return nil
}

func (f *raceFlags) rerun(ctx context.Context, server *postgres.Server, real *race.Target, s race.Schedule) error {
	model, err := race.NewModel(ctx, server, real)
	if err != nil {
		return inconclusive(err)
	}
	defer model.Close(ctx)
	var shown race.Result
	runs, failed := 0, 0
	for ; runs < f.repeat; runs++ {
		var result race.Result
		if result, err = model.Replay(ctx, s); err != nil {
			break
		}
		if failed == 0 {
			shown = result
		}
		if result.Violation != nil {
			failed++
		}
	}
	fmt.Printf("%s\n%d of %d runs failed.\n", shown.Explain(), failed, runs)
	switch {
	case failed > 0:
		return exitError{code: exitFail, cause: err}
	case err != nil:
		return inconclusive(err)
	case len(shown.Missed) > 0:
		fmt.Println("Moves that did not apply, or did not come to their point:", strings.Trim(fmt.Sprintf("%q", shown.Missed), "[]"))
	}
	if real != nil {
		return inconclusive(errors.New("not reproduced, which on a real backend is not a pass"))
	} else if s.Real {
		return inconclusive(errors.New("not reproduced; the schedule comes from a real backend, so replay it with --target"))
	}
	return nil
}
