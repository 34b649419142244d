package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

type qualifyFlags struct {
	runFlags
	target, profile, shard     string
	scenarios, checks          []string
	repeat, cycles, maxSamples int
	keep                       time.Duration
}

func init() {
	var f qualifyFlags
	cmd := &cobra.Command{
		Use:     "qualify --target T",
		Short:   "Run scenarios on real guests and give a verdict",
		Long:    "Run scenarios on real guests and give a verdict.\n\nExit codes: 0 pass, 1 fail, 2 bad usage or configuration, 3 inconclusive.",
		Example: "  wakeproof qualify --target qemu\n  wakeproof qualify --target my-runtime.yaml --profile release --out results",
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	f.register(cmd)
	f.jobsFlag(cmd)
	targetFlag(cmd, "target", &f.target)
	maxSamplesFlag(cmd, &f.maxSamples)
	flags := cmd.Flags()
	flags.StringVar(&f.profile, "profile", string(runner.Quick), "quick, release or nightly")
	flags.StringSliceVar(&f.scenarios, "scenario", nil, "run this scenario in place of the profile's; may be repeated")
	flags.StringArrayVar(&f.checks, "check", nil, "run this check or family alone, with those that it builds on")
	flags.IntVar(&f.repeat, "repeat", 1, "run everything this many times; a check fails if it ever does")
	flags.IntVar(&f.cycles, "cycles", 0, "cycles in snapshot-cycles (default: the profile's)")
	flags.StringVar(&f.shard, "shard", "", "run only part `i/n` of the checks")
	flags.DurationVar(&f.keep, "keep", 0, "preserve the sandboxes of a failed scenario for this long, such as 24h")

	var names []string
	for _, sc := range scenarios.All() {
		names = append(names, sc.Name)
	}
	_ = cmd.RegisterFlagCompletionFunc("scenario", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("profile", cobra.FixedCompletions([]string{"quick", "release", "nightly"}, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(cmd)
}

func (f *qualifyFlags) run(cmd *cobra.Command, _ []string) error {
	opts, err := f.options(cmd, f.target, f.profile)
	switch {
	case err != nil:
		return err
	case len(f.checks) > 1:
		return errors.New("--check takes one check or family; for more, name their scenarios with --scenario")
	case f.repeat < 1:
		return errors.New("--repeat must be at least 1")
	case f.keep < 0:
		return errors.New("--keep cannot be negative")
	case cmd.Flags().Changed("cycles") && f.cycles < 1:
		return errors.New("--cycles must be at least 1")
	case f.cycles > 0:
		opts.Profile.Cycles = f.cycles
	}
	opts.Scenarios, opts.Check, opts.Repeat, opts.Keep = f.scenarios, cmp.Or(f.checks...), f.repeat, f.keep
	opts.MaxSamples = f.maxSamples
	if err := checkSamples("--max-samples", f.maxSamples); err != nil {
		return err
	}
	if opts.Shard, err = parseShard(f.shard); err != nil {
		return err
	}
	ctx, cancel := f.context(cmd)
	defer cancel()
	return f.conclude(scenarios.Qualify(ctx, opts))
}

func parseShard(text string) (shard reports.Shard, err error) {
	if text == "" {
		return shard, nil
	}
	if _, err := fmt.Sscanf(text+"\n", "%d/%d\n", &shard.Index, &shard.Count); err != nil || shard.Index < 1 || shard.Index > shard.Count {
		return shard, fmt.Errorf("--shard is %q, and must be i/n with i from 1 to n, such as 2/3", text)
	}
	return shard, nil
}
