package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/reports/gates"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/bench"
	"github.com/wakeproof/wakeproof/scenarios/compare"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

type compareFlags struct {
	runFlags
	baseline, candidate, profile                    string
	baselineSets, candidateSets, scenarios, metrics []string
	samples, maxSamples                             int
	threshold                                       float64
}

func init() {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare --baseline T --candidate T",
		Short: "Decide whether the candidate may replace the baseline",
		Long: "Qualify both sides, move sandboxes from one to the other and back, and compare their latencies.\n\n" +
			"Exit codes: 0 pass, 1 fail, 2 bad usage or configuration, 3 inconclusive.",
		Example: "  wakeproof compare --baseline current.yaml --candidate next.yaml --profile release\n" +
			"  wakeproof compare --baseline qemu --candidate qemu --set-candidate helper=./new-helper --scenario latency --metric resume",
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.register(cmd)
	f.jobsFlag(cmd)
	targetFlag(cmd, "baseline", &f.baseline)
	targetFlag(cmd, "candidate", &f.candidate)
	maxSamplesFlag(cmd, &f.maxSamples)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.baselineSets, "set-baseline", nil, "override a setting of the baseline alone, as `key=value`")
	flags.StringArrayVar(&f.candidateSets, "set-candidate", nil, "override a setting of the candidate alone, as `key=value`")
	flags.StringVar(&f.profile, "profile", string(runner.Quick), "how to qualify each side: quick, release or nightly")
	flags.StringSliceVar(&f.scenarios, "scenario", nil, "run only this scenario, such as cross-version or latency; may be repeated")
	flags.StringSliceVar(&f.metrics, "metric", nil, "compare only these of "+strings.Join(bench.ComparedLatencies(), ", "))
	flags.IntVar(&f.samples, "samples", 0, "take exactly this many pairs of samples (default: as many as a verdict needs)")
	flags.Float64Var(&f.threshold, "threshold", 100*gates.DefaultThreshold, "`percent` by which a median may rise")
	_ = cmd.RegisterFlagCompletionFunc("metric", cobra.FixedCompletions(bench.ComparedLatencies(), cobra.ShellCompDirectiveNoFileComp))
	cmd.MarkFlagsMutuallyExclusive("samples", "max-samples")
	root.AddCommand(cmd)
}

func (f *compareFlags) run(cmd *cobra.Command, _ []string) error {
	if err := checkSamples("--max-samples", f.maxSamples); err != nil {
		return err
	}
	if err := checkSamples("--samples", f.samples); err != nil && cmd.Flags().Changed("samples") {
		return err
	}
	if !(f.threshold > 0 && f.threshold <= 1000) {
		return fmt.Errorf("--threshold is %g, and must be a percentage above 0 and up to 1000", f.threshold)
	}
	pairs := bench.Pairs{Samples: f.samples, Threshold: f.threshold / 100}
	for _, metric := range f.metrics {
		name := strings.ToLower(strings.TrimSpace(metric))
		if !slices.Contains(bench.ComparedLatencies(), name) {
			return fmt.Errorf("--metric is %q, and must be one of %s", metric, strings.Join(bench.ComparedLatencies(), ", "))
		}
		pairs.Metrics = append(pairs.Metrics, name)
	}
	if len(f.metrics) > 0 && len(f.scenarios) > 0 && !slices.Contains(f.scenarios, "latency") {
		return errors.New("--metric needs the scenario latency")
	}
	baseline, err := f.options(cmd, f.baseline, f.profile, f.baselineSets...)
	if err != nil {
		return fmt.Errorf("baseline: %w", err)
	}
	opts, err := f.options(cmd, f.candidate, f.profile, f.candidateSets...)
	if err != nil {
		return fmt.Errorf("candidate: %w", err)
	}
	opts.Scenarios, opts.MaxSamples = f.scenarios, f.maxSamples
	ctx, cancel := f.context(cmd)
	defer cancel()
	return f.conclude(scenarios.Compare(ctx, opts, &compare.Comparison{Baseline: baseline.Target, Pairs: pairs}))
}
