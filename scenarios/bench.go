package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Benchmark says what to sample.
type Benchmark struct {
	Points []Point
	// Latencies are those that are wanted; none means all.
	Latencies []string
	Samples   int
}

var benchSamples = &Check{
	Name: "samples", Judges: reports.JudgedRuntime, Family: true, Long: true,
	Proves: "Every timed operation succeeds, and memory is intact after each resume.",
	Hint:   "The target fails now and then, or only at this size or concurrency; `wakeproof qualify` says more.",
}

// Bench samples latencies at each point, judges the target's budgets, and writes the report.
// The error is as for Qualify.
func Bench(ctx context.Context, opts Options, b Benchmark) (*reports.Report, error) {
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
	chosen := []*Scenario{targetScenario, {
		Name: "bench", Checks: []*Check{benchSamples},
		Run: func(ctx context.Context, s *Session) error { return b.run(ctx, s, watches) },
	}}
	if len(opts.Target.Budgets) > 0 {
		chosen = append(chosen, budgetsScenario)
	}
	r, err := Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	env := &r.Report.Environment
	env.Profile, env.Settings["samples"] = "", fmt.Sprint(b.Samples)
	delete(env.Settings, "cycles")
	return r.Finish(ctx, r.Play(ctx, chosen...))
}

func (b Benchmark) run(ctx context.Context, s *Session, watches []*stopwatch) error {
	done := map[reports.Series]bool{}
	for _, point := range b.Points {
		for _, watch := range watches {
			m := s.newSampler(watch, point)
			series := m.series(watch.latencies[len(watch.latencies)-1])
			if done[series] {
				continue
			}
			done[series] = true
			err := s.Case(ctx, benchSamples, b.caseName(watch, series), func(ctx context.Context, r *Result) error {
				r.Reproduce = b.reproduction(s.Options, watch, point)
				if err := m.applies(); err != nil {
					return err
				}
				if err := m.extend(ctx, b.Samples); err != nil {
					return err
				}
				r.Detailf("%d samples of %s", m.count(), strings.Join(watch.latencies, ", "))
				return m.stop(ctx)
			})
			if err != nil {
				_ = m.stop(ctx) // The failure is on record, and the run's cleanup takes what this leaves.
			}
			// What a failure leaves running would weigh on all later samples.
			if m.broken && verdictOf(err) == reports.Fail {
				return err
			}
		}
	}
	return nil
}

func (m *sampler) applies() error {
	if m.watch.suspends {
		return m.lacks([]target.Capability{target.Suspension})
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

func (b Benchmark) reproduction(opts Options, watch *stopwatch, p Point) string {
	return shellescape.QuoteCommand(slices.Concat(emulation.Command(), []string{"bench"}, targetWords(opts.Target, "--target", "--set"), []string{
		"--seed", fmt.Sprint(opts.Seed), "--samples", fmt.Sprint(b.Samples), "--metric", watch.latencies[0],
		"--memory", p.Memory.String(), "--live", p.Live.String(), "--rewrite", fmt.Sprint(p.RewritePercent),
		"--concurrency", fmt.Sprint(p.Concurrency), "--cache", string(p.Cache),
	}))
}
