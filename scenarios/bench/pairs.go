package bench

import (
	"cmp"
	"context"
	"math/rand/v2"
	"path"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
	"github.com/wakeproof/wakeproof/scenarios/runner"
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
	// Metrics are the latencies to compare; none means all of ComparedLatencies.
	Metrics []string
}

// compared leaves out the control plane's latencies: it is the same code on both sides.
var compared = []*stopwatch{cycleWatch, createWatch}

// ComparedLatencies lists what can be compared.
func ComparedLatencies() []string { return latenciesOf(compared) }

// Scenario is "latency".
func (c *Pairs) Scenario() *runner.Scenario {
	return &runner.Scenario{
		Name: latencyScenario, Compares: true, Summary: "The candidate's interleaved latencies are no worse than the baseline's",
		Takes:  runner.Seconds{400, 400, 400},
		Checks: []*runner.Check{pairsTaken, noSlower},
		Run:    c.run,
	}
}

const latencyScenario = "latency"

// openingPairs are enough to fail a plain slowdown. Each duel gets them before any gets more.
const openingPairs = 16

// duel is one stopwatch on both sides.
type duel struct {
	baseline, candidate *sampler
	metrics             []string
	trials              []*gates.Trial
	pairs               int
	took                time.Duration
}

func (c *Pairs) run(ctx context.Context, s *runner.Session) error {
	duels, rules := c.duels(s)
	err := s.Check(ctx, pairsTaken, func(ctx context.Context, r *runner.Result) error { return sample(ctx, s, r.Rand, duels, rules) })
	var shifts []reports.Shift
	for _, d := range duels {
		for _, trial := range d.trials {
			shifts = append(shifts, trial.Shift())
		}
	}
	if s.Report.Comparison.Metrics = shifts; err != nil {
		return err
	}
	failed := slices.IndexFunc(shifts, func(shift reports.Shift) bool { return settled(s, shift.Name, shift.Verdict) == reports.Fail })
	for _, shift := range shifts {
		_ = s.Case(ctx, noSlower, shift.Name, func(_ context.Context, r *runner.Result) error {
			expected, observed := rules.Describe(shift)
			// The figures of an undecided metric are in the comparison's table.
			switch r.Detail = observed; {
			case shift.Verdict == reports.Pass:
				return nil
			case shift.Verdict == reports.Fail:
				return runner.Failf(expected, "%s", observed)
			case failed >= 0:
				return runner.Undecidedf(runner.Runtime, "sampling ended because of %s", checkOf(shifts[failed].Name))
			case shift.Pairs < rules.PairsToPass():
				return runner.Undecidedf(runner.Host, "a pass needs at least %d pairs, and there were %d", rules.PairsToPass(), shift.Pairs)
			default:
				return runner.Undecidedf(runner.Host, "the change is too near the threshold, or the host too noisy, for %d pairs; --max-samples allows more", shift.Pairs)
			}
		})
	}
	return nil
}

// duels plans a check for each metric that is wanted, and that both sides have.
func (c *Pairs) duels(s *runner.Session) (duels []*duel, rules gates.Rules) {
	rules = gates.Rules{Threshold: c.Threshold, Limit: cmp.Or(c.Samples, s.Options.MaxSamples, gates.LastLook), Exact: c.Samples > 0}
	for _, watch := range compared {
		d := &duel{baseline: newSampler(s, watch, StandardPoint(c.Baseline.Options.Target)), candidate: newSampler(s, watch, StandardPoint(s.Install.Target))}
		d.baseline.on, d.baseline.side, d.candidate.side = c.Baseline.Install, reports.Baseline, reports.Candidate
		d.metrics = slices.DeleteFunc(slices.Clone(watch.latencies), func(name string) bool { return len(c.Metrics) > 0 && !slices.Contains(c.Metrics, name) })
		if len(d.metrics) == 0 {
			continue
		}
		if err := cmp.Or(d.candidate.applies(), c.Baseline.Lacks(target.Suspension)); err != nil && watch.suspends {
			s.Notef("Suspend and resume were not compared: %v.", err)
			continue
		}
		for _, latency := range watch.latencies { // so that the report lists the sides next to each other
			s.Report.Latency(d.baseline.series(latency))
			s.Report.Latency(d.candidate.series(latency))
		}
		s.Cases(noSlower, d.metrics...)
		duels, rules.Metrics = append(duels, d), rules.Metrics+len(d.metrics)
	}
	for _, d := range duels {
		d.start(rules)
	}
	return duels, rules
}

// sample goes on until every duel has passed, one has failed, or the limit is reached.
func sample(ctx context.Context, s *runner.Session, random *rand.Rand, duels []*duel, rules gates.Rules) error {
	for _, pairs := range []int{min(openingPairs, rules.Limit), rules.Limit} {
		for _, d := range duels {
			for d.pairs < pairs && d.verdict() == reports.Inconclusive {
				s.Progressf("%s, pair %d", d.candidate.watch.name, d.pairs+1)
				if err := d.takePair(ctx, random); err != nil || d.verdict() == reports.Fail {
					return err
				}
				s.MayTake(timeLeft(duels, rules))
			}
		}
	}
	return nil
}

// timeLeft takes a duel that has not begun to be as slow as the one before it.
func timeLeft(duels []*duel, rules gates.Rules) (likely, most time.Duration) {
	var each time.Duration
	for _, d := range duels {
		if d.pairs > 0 {
			each = d.took / time.Duration(d.pairs)
		}
		if d.verdict() != reports.Inconclusive {
			continue
		}
		left := 0
		for _, trial := range d.trials {
			left = max(left, trial.PairsLeft())
		}
		likely, most = likely+each*time.Duration(left), most+each*time.Duration(rules.Limit-d.pairs)
	}
	return likely, most
}

func (d *duel) start(rules gates.Rules) {
	for _, metric := range d.metrics {
		d.trials = append(d.trials, rules.Start(metric))
	}
}

// takePair renews the guests of both sides first, so that its two samples are taken back to back, and at the same age.
func (d *duel) takePair(ctx context.Context, random *rand.Rand) error {
	order, start := []*sampler{d.baseline, d.candidate}, time.Now()
	if random.IntN(2) == 1 {
		slices.Reverse(order)
	}
	for _, step := range []func(*sampler, context.Context) error{(*sampler).ready, (*sampler).takeRound} {
		for _, m := range order {
			if err := step(m, ctx); err != nil && m == d.baseline {
				return OfBaseline(err)
			} else if err != nil {
				return err
			}
		}
	}
	for i, metric := range d.metrics {
		d.trials[i].Add(d.baseline.taken(metric).SamplesMS[d.pairs], d.candidate.taken(metric).SamplesMS[d.pairs])
	}
	d.pairs, d.took = d.pairs+1, d.took+time.Since(start)
	return nil
}

func (d *duel) verdict() reports.Verdict {
	verdicts := make([]reports.Verdict, len(d.trials))
	for i, trial := range d.trials {
		verdicts[i] = settled(d.candidate.Session, d.metrics[i], trial.Verdict())
	}
	return gates.Combined(verdicts...)
}

// settled counts a waived failure as a pass, so that the other metrics still get their samples.
func settled(s *runner.Session, metric string, verdict reports.Verdict) reports.Verdict {
	if s.Report.Waived(&reports.Check{Verdict: verdict, Waiver: s.WaiverOf(checkOf(metric))}) {
		return reports.Pass
	}
	return verdict
}

func checkOf(metric string) string { return path.Join(latencyScenario, noSlower.Name, metric) }

// OfBaseline keeps the candidate from failing for what the baseline did on its own.
func OfBaseline(err error) error {
	return runner.Undecidedf(cmp.Or(providers.OwnerOf(err), runner.Runtime), "the baseline: %w", err)
}
