package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/runner"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers/target"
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
			"  wakeproof race --replay found/schedule.json --target gvisor --repeat 10",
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
	return s, cmp.Or(err, unknown)
}

func (f *raceFlags) run(cmd *cobra.Command, _ []string) error {
	schedule, err := f.schedule(cmd)
	if err != nil {
		return err
	}
	opts, err := f.options(cmd, f.target, string(runner.Quick))
	if err != nil {
		return err
	}
	ctx, cancel := f.context(cmd)
	defer cancel()
	return f.conclude(scenarios.Race(ctx, opts, race.Job{
		Real: f.target != "", Duration: f.duration, Schedules: f.schedules, Plant: f.plant,
		Replay: f.replay, Schedule: schedule, Repeat: f.repeat, Say: os.Stdout,
	}))
}
