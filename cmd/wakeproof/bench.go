package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/bench"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Limits on what a benchmark may ask for.
const (
	maxSamples     = 100_000
	maxPoints      = 200
	maxConcurrency = 256
)

type benchFlags struct {
	runFlags
	target                       string
	samples, maxSamples          int
	metrics, memory, live, cache []string
	rewrite                      []float64
	concurrency                  []int
}

func init() {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench --target T",
		Short: "Measure latency distributions, and judge the target's budgets",
		Long: "Measure latency distributions, and judge the target's budgets.\n\n" +
			"--memory, --live, --rewrite, --concurrency and --cache take lists; every combination is measured.",
		Example: "  wakeproof bench --target qemu\n  wakeproof bench --target qemu --metric resume --memory 1GiB --live 64MiB,512MiB --cache cold,warm",
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	f.register(cmd)
	targetFlag(cmd, "target", &f.target)
	maxSamplesFlag(cmd, &f.maxSamples)
	flags := cmd.Flags()
	flags.IntVar(&f.samples, "samples", 60, "samples of each latency; p95 needs 59, and p99 needs 299")
	flags.StringSliceVar(&f.metrics, "metric", nil, "measure only these of "+strings.Join(bench.Latencies(), ", "))
	flags.StringSliceVar(&f.memory, "memory", nil, "guest `sizes` (default: the target's memory)")
	flags.StringSliceVar(&f.live, "live", nil, "`sizes` of live memory (default: the target's challenge)")
	flags.Float64SliceVar(&f.rewrite, "rewrite", nil, "`percent` of live pages rewritten in each cycle (default 10)")
	flags.IntSliceVar(&f.concurrency, "concurrency", nil, "sandboxes that do each operation at once (default 1)")
	flags.StringSliceVar(&f.cache, "cache", nil, "cold or warm: whether the snapshot is in the page cache (default cold)")
	_ = cmd.RegisterFlagCompletionFunc("metric", cobra.FixedCompletions(bench.Latencies(), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("cache", cobra.FixedCompletions([]string{"cold", "warm"}, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(cmd)
}

func maxSamplesFlag(cmd *cobra.Command, into *int) {
	cmd.Flags().IntVar(into, "max-samples", gates.LastLook, "samples after which an undecided gate is inconclusive")
}

func checkSamples(flag string, n int) error {
	if n < 1 || n > maxSamples {
		return fmt.Errorf("%s is %d, and must be from 1 to %d", flag, n, maxSamples)
	}
	return nil
}

func (f *benchFlags) run(cmd *cobra.Command, _ []string) error {
	if err := errors.Join(checkSamples("--samples", f.samples), checkSamples("--max-samples", f.maxSamples)); err != nil {
		return err
	}
	opts, err := f.options(cmd, f.target, string(runner.Quick))
	if err != nil {
		return err
	}
	opts.MaxSamples = f.maxSamples
	b := bench.Benchmark{Samples: f.samples}
	for _, metric := range f.metrics {
		b.Latencies = append(b.Latencies, strings.ToLower(strings.TrimSpace(metric)))
	}
	if b.Points, err = f.points(cmd); err != nil {
		return err
	}
	ctx, cancel := f.context(cmd)
	defer cancel()
	return f.conclude(scenarios.Bench(ctx, opts, b))
}

// points makes every combination. Sizes go through the target, which knows what fits a guest.
func (f *benchFlags) points(cmd *cobra.Command) ([]bench.Point, error) {
	count := 1
	for _, n := range []int{len(f.memory), len(f.live), len(f.rewrite), len(f.concurrency), len(f.cache)} {
		if count *= max(n, 1); count > maxPoints {
			return nil, fmt.Errorf("a sweep may have %d combinations at most", maxPoints)
		}
	}
	sizes := sweep([][]string{nil}, f.memory, func(sets []string, size string) []string { return []string{"memory=" + size} })
	sizes = sweep(sizes, f.live, func(sets []string, size string) []string { return append([]string{"challenge=" + size}, sets...) })
	var points []bench.Point
	for _, sets := range sizes {
		opts, err := f.options(cmd, f.target, string(runner.Quick), sets...)
		if err != nil {
			return nil, fmt.Errorf("--memory and --live: %w", err)
		}
		points = append(points, bench.StandardPoint(opts.Target))
	}
	points = sweep(points, f.rewrite, func(p bench.Point, v float64) bench.Point { p.RewritePercent = v; return p })
	points = sweep(points, f.concurrency, func(p bench.Point, v int) bench.Point { p.Concurrency = v; return p })
	points = sweep(points, f.cache, func(p bench.Point, v string) bench.Point {
		p.Cache = reports.Cache(strings.ToLower(strings.TrimSpace(v)))
		return p
	})
	for _, p := range points {
		switch {
		case !(p.RewritePercent >= 0 && p.RewritePercent <= 75):
			return nil, fmt.Errorf("--rewrite is %g, and must be a percentage from 0 to 75: a quarter of the pages is never rewritten", p.RewritePercent)
		case p.Concurrency < 1 || p.Concurrency > maxConcurrency:
			return nil, fmt.Errorf("--concurrency is %d, and must be from 1 to %d", p.Concurrency, maxConcurrency)
		case p.Cache != reports.Cold && p.Cache != reports.Warm:
			return nil, fmt.Errorf("--cache is %q, and must be cold or warm", p.Cache)
		}
	}
	return points, nil
}

// sweep combines each point with each value. Without values, the points stay as they are.
func sweep[P, V any](points []P, values []V, with func(P, V) P) []P {
	if len(values) == 0 {
		return points
	}
	var combined []P
	for _, p := range points {
		for _, v := range values {
			combined = append(combined, with(p, v))
		}
	}
	return combined
}
