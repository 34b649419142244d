// Package bench takes samples of latencies: for a benchmark, against a target's budgets, and in pairs
// against a baseline.
package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Benchmark says what to sample.
type Benchmark struct {
	Points []Point
	// Latencies are those that are wanted; none means all.
	Latencies []string
	Samples   int
}

var benchSamples = &runner.Check{
	Name: "samples", Owner: runner.Runtime, Family: true, Long: true, About: runner.AllStages,
	Proves: "Every timed operation succeeds, and memory is intact after each resume.",
	Hint:   "The target fails now and then, or only at this size or concurrency; `wakeproof qualify` says more.",
}

// Scenario samples the latencies at each point.
func (b Benchmark) Scenario() (*runner.Scenario, error) {
	watches := slices.Clone(stopwatches)
	for _, latency := range b.Latencies {
		if _, err := stopwatchOf(latency); err != nil {
			return nil, err
		}
	}
	if len(b.Latencies) > 0 {
		watches = slices.DeleteFunc(watches, func(w *stopwatch) bool {
			return !slices.ContainsFunc(b.Latencies, func(latency string) bool { return slices.Contains(w.latencies, latency) })
		})
	}
	return &runner.Scenario{
		Name: "bench", Checks: []*runner.Check{benchSamples},
		Run: func(ctx context.Context, s *runner.Session) error { return b.run(ctx, s, watches) },
	}, nil
}

func (b Benchmark) run(ctx context.Context, s *runner.Session, watches []*stopwatch) error {
	var samplers []*sampler
	var names []string
	for _, point := range b.Points {
		for _, watch := range watches {
			m := newSampler(s, watch, point)
			if name := b.caseName(watch, m.series(watch.latencies[len(watch.latencies)-1])); !slices.Contains(names, name) {
				samplers, names = append(samplers, m), append(names, name)
			}
		}
	}
	s.Cases(benchSamples, names...)
	for i, m := range samplers {
		err := s.Case(ctx, benchSamples, names[i], func(ctx context.Context, r *runner.Result) error {
			r.Reproduce = b.reproduction(s.Options, m.watch, m.point)
			if err := m.applies(); err != nil {
				return err
			}
			if err := m.extend(ctx, b.Samples); err != nil {
				return err
			}
			r.Detailf("%d samples of %s", m.count(), strings.Join(m.watch.latencies, ", "))
			return m.stop(ctx)
		})
		if err != nil { // What it leaves running would weigh on later samples, so they start afresh.
			_ = m.stop(ctx)
			return err
		}
	}
	return nil
}

func (m *sampler) applies() error {
	if m.watch.suspends {
		return m.Lacks(target.Suspension)
	}
	return nil
}

// caseName names the point only in a sweep.
func (b Benchmark) caseName(watch *stopwatch, s reports.Series) string {
	switch {
	case len(b.Points) == 1:
		return watch.name
	case !watch.suspends:
		return fmt.Sprintf("%s/%dMiB-x%d", watch.name, s.Sweep.MemoryMiB, s.Sweep.Concurrency)
	default:
		return fmt.Sprintf("%s/%dMiB-x%d-live%d-rewrite%g-%s", watch.name, s.Sweep.MemoryMiB, s.Sweep.Concurrency, s.Sweep.LiveMiB, s.Sweep.RewritePercent, s.Cache)
	}
}

func (b Benchmark) reproduction(opts runner.Options, watch *stopwatch, p Point) string {
	return shellescape.QuoteCommand(slices.Concat(emulation.Command(), []string{"bench"}, runner.TargetWords(opts.Target, "--target", "--set"), []string{
		"--seed", fmt.Sprint(opts.Seed), "--samples", fmt.Sprint(b.Samples), "--metric", watch.latencies[0],
		"--memory", p.Memory.String(), "--live", p.Live.String(), "--rewrite", fmt.Sprint(p.RewritePercent),
		"--concurrency", fmt.Sprint(p.Concurrency), "--cache", string(p.Cache),
	}))
}
