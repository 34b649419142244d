package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/standin"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/race"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

type raceFlags struct {
	runFlags
	target, plant, replay string
	duration              time.Duration
	schedules, repeat     int
	standIn               bool
}

func init() {
	var f raceFlags
	long := "Explore interleavings, and shrink a failure to a schedule that replays. With --target, the calls of its helper are\n" +
		"overlapped, held and killed at the helper's own steps. Without, the bundled control plane runs on a simulation.\n\n" +
		"Exit codes: 0 nothing found, 1 an invariant was broken, 2 bad usage, 3 inconclusive.\n\nPlanted races:"
	var plants []string
	for _, p := range race.Plants {
		long, plants = long+fmt.Sprintf("\n  %-30s%s", p.Name, p.Defect), append(plants, p.Name)
	}
	cmd := &cobra.Command{
		Use: "race", Short: "Find races as short schedules that replay", Long: long, Args: cobra.NoArgs, RunE: f.run,
		Example: "  wakeproof race --target my-helper.yaml --stand-in --out found\n" +
			"  wakeproof race --target my-helper.yaml --replay found/schedule.json --repeat 10\n  wakeproof race --plant double-resume",
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.target, "target", "", fmt.Sprintf("explore this target's helper: a target `file`, or one of %v (default: simulated)", target.Bundled()))
	flags.BoolVar(&f.standIn, "stand-in", false, "with --target, put a fast stand-in in the place of "+strings.Join(standin.Names, " or "))
	flags.IntVar(&f.jobs, "jobs", min(runtime.GOMAXPROCS(0), 4), "with --target, how many sandboxes to explore side by side")
	flags.StringVar(&f.plant, "plant", "", "plant this race; with --replay, an empty `name` takes the schedule's out")
	flags.StringVar(&f.replay, "replay", "", "run this schedule `file` in place of exploring")
	flags.DurationVar(&f.duration, "duration", 30*time.Second, "how long to explore; with --target, the default goes on until enough is reached, for at most 10m")
	flags.IntVar(&f.schedules, "schedules", 0, "explore this many schedules, however long it takes")
	flags.IntVar(&f.repeat, "repeat", 1, "with --replay, how many times")
	cmd.MarkFlagsMutuallyExclusive("replay", "duration")
	cmd.MarkFlagsMutuallyExclusive("replay", "schedules")
	_ = cmd.RegisterFlagCompletionFunc("plant", cobra.FixedCompletions(plants, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(cmd)
}

// extension is how much longer than its default an exploration of a helper may take to reach enough.
const extension = 9*time.Minute + 30*time.Second

// job checks the flags, and loads the schedule to replay.
func (f *raceFlags) job(cmd *cobra.Command) (race.Job, error) {
	job := race.Job{
		Real: f.target != "", Duration: f.duration, Schedules: f.schedules, Workers: f.jobs, Plant: f.plant,
		Replay: f.replay, Repeat: f.repeat, Say: os.Stdout,
	}
	changed := cmd.Flags().Changed
	switch {
	case f.duration <= 0 || f.repeat < 1 || changed("schedules") && f.schedules < 1:
		return job, errors.New("--duration, --schedules and --repeat must be positive")
	case changed("repeat") && f.replay == "":
		return job, errors.New("--repeat needs --replay")
	case !job.Real && (len(f.sets) > 0 || f.requireKVM || f.standIn || changed("jobs")):
		return job, errors.New("--set, --require-kvm, --stand-in and --jobs need --target")
	case f.standIn && f.requireKVM:
		return job, errors.New("--stand-in runs no guest, and cannot go with --require-kvm")
	case f.replay != "":
		if err := job.Load(); err != nil {
			return job, err
		}
	case changed("schedules") && !changed("duration"):
		job.Duration = 0
	case !changed("duration"):
		job.Extension = extension
	}
	if changed("plant") {
		job.Schedule.Plant = f.plant
	}
	plant, err := race.FindPlant(job.Schedule.Plant)
	switch ofControlPlane := f.replay != "" && job.Overlap == nil; {
	case err != nil:
		return job, err
	case job.Overlap != nil && !job.Real:
		return job, errors.New("this is a helper's schedule, and needs its --target")
	case job.Real && plant.NeedsSimulation():
		return job, fmt.Errorf("the plant %s lies inside the simulated backend, and cannot go with --target", plant.Name)
	case job.Real && !ofControlPlane && job.Schedule.Plant != "":
		return job, fmt.Errorf("the plant %s lies in the control plane; it cannot go with --target, except to --replay its schedule", plant.Name)
	case f.standIn && ofControlPlane:
		return job, errors.New("this is a schedule of the control plane, which needs real guests and cannot go with --stand-in")
	}
	return job, nil
}

func (f *raceFlags) run(cmd *cobra.Command, _ []string) error {
	job, err := f.job(cmd)
	if err != nil {
		return err
	}
	opts, err := f.options(cmd, f.target, string(runner.Quick))
	if err != nil {
		return err
	}
	if f.standIn {
		job.StandIn = new(opts.Target)
	}
	ctx, cancel := f.context(cmd)
	defer cancel()
	return f.conclude(scenarios.Race(ctx, opts, job))
}
