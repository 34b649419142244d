package bench

import (
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"

	"cmp"
	"context"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
)

var (
	pairsTaken = &runner.Check{
		Name: "samples", Owner: runner.Runtime, Always: true, Long: true, About: runner.AllStages,
		Proves: "Every timed operation of both sides succeeds, and memory is intact after each resume.",
		Hint:   "The candidate fails now and then; `wakeproof qualify --profile release` says more.",
	}
	noSlower = &runner.Check{
		Name: "no-slower", Owner: runner.Runtime, Family: true,
		Proves: "The candidate is no slower than the baseline, in the median and in the tail.",
		Hint:   "Hold the steps of the two sides against each other to see where the time went.",
	}
)

// Pairs compares the latencies of the run's target, the candidate, with a baseline's.
type Pairs struct {
	// Baseline is set before the scenario runs.
	Baseline *runner.Runner
	// Samples, if not 0, is the exact number of pairs. Otherwise as many are taken as a verdict needs.
	Samples int
	// Threshold is the rise of a median that fails: 0.1 is 10%.
	Threshold float64
}

// Scenario is "latency".
func (c *Pairs) Scenario() *runner.Scenario {
	return &runner.Scenario{
		Name: latencyScenario, Compares: true, Summary: "The candidate's interleaved latencies are no worse than the baseline's",
		Checks: []*runner.Check{pairsTaken, noSlower},
		Run:    c.run,
	}
}

const latencyScenario = "latency"

// duel is one stopwatch on both sides.
type duel struct {
	baseline, candidate *sampler
	shifts              []reports.Shift
}

func (c *Pairs) run(ctx context.Context, s *runner.Session) error {
	// The control plane's latencies are left out: it is the same code on both sides.
	var duels []*duel
	metrics := 0
	for _, watch := range []*stopwatch{cycleWatch, createWatch} {
		d := &duel{baseline: newSampler(s, watch, StandardPoint(c.Baseline.Options.Target)), candidate: newSampler(s, watch, StandardPoint(s.Install.Target))}
		d.baseline.on, d.baseline.side, d.candidate.side = c.Baseline.Install, reports.Baseline, reports.Candidate
		if err := cmp.Or(d.candidate.applies(), c.Baseline.Lacks(target.Suspension)); err != nil && watch.suspends {
			s.Notef("Suspend and resume were not compared: %v.", err)
			continue
		}
		for _, latency := range watch.latencies { // so that the report lists the sides next to each other
			s.Report.Latency(d.baseline.series(latency))
			s.Report.Latency(d.candidate.series(latency))
			s.Cases(noSlower, latency)
		}
		duels, metrics = append(duels, d), metrics+len(watch.latencies)
	}
	plan := gates.NewPlan(cmp.Or(c.Samples, gates.FirstLook), cmp.Or(c.Samples, s.Options.MaxSamples, gates.LastLook), gates.GatesPerMetric*metrics)

	err := s.Check(ctx, pairsTaken, func(ctx context.Context, r *runner.Result) error {
		for _, n := range plan.Looks {
			for _, d := range duels {
				if d.verdict() == reports.Pass {
					continue
				}
				err := d.extend(ctx, r.Rand, n)
				if d.judge(plan, c.Threshold); err != nil || d.verdict() == reports.Fail {
					return err
				}
			}
		}
		return nil
	})
	for _, d := range duels {
		d.judge(plan, c.Threshold)
		s.Report.Comparison.Metrics = append(s.Report.Comparison.Metrics, d.shifts...)
	}
	if err != nil {
		return err
	}
	failed := slices.ContainsFunc(duels, func(d *duel) bool { return d.verdict() == reports.Fail })
	for _, shift := range s.Report.Comparison.Metrics {
		_ = s.Case(ctx, noSlower, shift.Name, func(_ context.Context, r *runner.Result) error {
			expected, observed := gates.Describe(shift, c.Threshold)
			switch r.Detail = observed; {
			case shift.Verdict == reports.Pass:
				return nil
			case shift.Verdict == reports.Fail:
				return runner.Failf(expected, "%s", observed)
			case failed:
				return runner.Undecidedf(runner.Host, "%s; sampling ended when another metric failed", observed)
			case shift.Pairs < plan.PairsToPass():
				return runner.Undecidedf(runner.Host, "%s; a pass needs at least %d pairs", observed, plan.PairsToPass())
			default:
				return runner.Undecidedf(runner.Host, "%s; the change is too near the threshold, or the host too noisy, for so few pairs", observed)
			}
		})
	}
	return nil
}

func (d *duel) extend(ctx context.Context, random *rand.Rand, pairs int) error {
	for n := d.candidate.count() + 1; n <= pairs; n++ {
		order := []*sampler{d.baseline, d.candidate}
		if random.IntN(2) == 1 {
			slices.Reverse(order)
		}
		for _, m := range order {
			if err := m.extend(ctx, n); err != nil && m == d.baseline {
				return OfBaseline(err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *duel) judge(plan gates.Plan, threshold float64) {
	d.shifts = nil
	for _, latency := range d.candidate.watch.latencies {
		d.shifts = append(d.shifts, plan.Shift(latency, threshold, d.baseline.taken(latency).SamplesMS, d.candidate.taken(latency).SamplesMS))
	}
}

// verdict counts a waived failure as settled, so that the other metrics still get their samples.
func (d *duel) verdict() reports.Verdict {
	verdicts := make([]reports.Verdict, len(d.shifts))
	for i, shift := range d.shifts {
		verdicts[i] = shift.Verdict
		failed := reports.Check{Verdict: shift.Verdict, Waiver: d.candidate.WaiverOf(path.Join(latencyScenario, noSlower.Name, shift.Name))}
		if d.candidate.Report.Waived(&failed) {
			verdicts[i] = reports.Pass
		}
	}
	return gates.Combined(verdicts...)
}

// OfBaseline keeps the candidate from failing for what the baseline did on its own.
func OfBaseline(err error) error {
	return runner.Undecidedf(cmp.Or(providers.OwnerOf(err), runner.Runtime), "the baseline: %w", err)
}
