package gates

import (
	"fmt"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat"

	"github.com/wakeproof/wakeproof/reports"
)

// DefaultThreshold is the rise of a median that counts as a regression.
const DefaultThreshold = 0.10

const (
	// A sample begins to count as slow when it exceeds the other one of its pair by the first factor,
	// and counts in full from the second. A sharp line would make noise of all that falls near it.
	slowFrom, slowInFull = 1.25, 2.75
	// tailMargin is the excess of slow samples that is tolerated.
	tailMargin = 0.05
)

// Rules are those of one comparison.
type Rules struct {
	// Threshold is the rise of a median that fails: 0.1 is 10%.
	Threshold float64
	// Metrics is how many are judged, any one of which fails the run.
	Metrics int
	// Limit is the most pairs that are taken. With Exact, they are judged only then, and otherwise after each.
	Limit int
	Exact bool
}

// Trial judges one metric as its pairs come in.
type Trial struct {
	rules               Rules
	name                string
	baseline, candidate []reports.Millis
	// ratios are those of the pairs, in ascending order.
	ratios       []float64
	median, tail gate
}

// Start begins the trial of a metric. The tail gets most of each risk for an early verdict: halving a
// risk costs the median one more pair, and the tail one more of its rare samples.
func (r Rules) Start(name string) *Trial {
	alarm := falseAlarm / float64(r.Metrics)
	medianPass, medianFail := risk{0.2 * falsePass, 0.2 * falsePass}, risk{0.12 * alarm, 0.08 * alarm}
	tailPass, tailFail := risk{0.6 * falsePass, 0.2 * falsePass}, risk{0.7 * alarm, 0.1 * alarm}
	if r.Exact {
		medianPass, medianFail = risk{atLast: falsePass}, risk{atLast: alarm / 2}
		tailPass, tailFail = medianPass, medianFail
	}
	return &Trial{rules: r, name: name, median: newGate(0, r.Limit, medianPass, medianFail), tail: newGate(tailMargin, r.Limit, tailPass, tailFail)}
}

func ratio(baseline, candidate reports.Millis) float64 {
	return float64(max(candidate, reports.Resolution) / max(baseline, reports.Resolution))
}

// Add takes a pair, unless the trial has failed. Its samples must have been taken one after the other,
// in random order: whatever the host was doing then slowed both, and drops out.
func (t *Trial) Add(baseline, candidate reports.Millis) {
	if t.Verdict() == reports.Fail {
		return
	}
	t.baseline, t.candidate = append(t.baseline, baseline), append(t.candidate, candidate)
	r := ratio(baseline, candidate)
	t.median.add(beyond(r-1, t.rules.Threshold))
	// A rise of the median that is tolerated must not count as a tail. It is taken from earlier pairs alone, to keep the bets fair,
	// and may err past the threshold, or else it would be too low on average.
	usual := 1.0
	if n := len(t.ratios); n > 0 {
		usual = min(max(t.ratios[n/2], 1), 1+2*t.rules.Threshold)
	}
	t.tail.add(slowness(r/usual) - slowness(usual/r))
	i, _ := slices.BinarySearch(t.ratios, r)
	t.ratios = slices.Insert(t.ratios, i, r)
}

// beyond is a pair's outcome for the median: more than half are worse just when the median is past the threshold.
func beyond(change, threshold float64) float64 {
	if change > threshold {
		return 1
	}
	return -1
}

func slowness(ratio float64) float64 { return min(max((ratio-slowFrom)/(slowInFull-slowFrom), 0), 1) }

// Verdict is inconclusive as long as more pairs may help.
func (t *Trial) Verdict() reports.Verdict { return Combined(t.median.verdict, t.tail.verdict) }

// PairsLeft guesses how many more pairs a verdict takes, if they are like those so far.
func (t *Trial) PairsLeft() (more int) {
	median, tail := t.median, t.tail
	for ; len(t.baseline)+more < t.rules.Limit && Combined(median.verdict, tail.verdict) == reports.Inconclusive; more++ {
		median.weigh(median.expected(more, -1))
		tail.weigh(tail.expected(more, 0))
	}
	return more
}

// Shift is the record of the trial so far.
func (t *Trial) Shift() reports.Shift {
	s := reports.Shift{Name: t.name, Verdict: t.Verdict(), Pairs: len(t.baseline)}
	if s.Pairs > 0 {
		s.BaselineMS = reports.Millis(reports.NewDistribution(t.baseline).Percentile(50))
		s.CandidateMS = reports.Millis(reports.NewDistribution(t.candidate).Percentile(50))
		s.Median, s.Tail = t.medianChange(), t.tailChange()
	}
	s.Median.Verdict, s.Tail.Verdict = t.median.verdict, t.tail.verdict
	return s
}

// medianChange bounds the median of the pairs' relative changes by the lowest of them that would
// pass as the threshold, and the lowest that would not fail.
func (t *Trial) medianChange() reports.Estimate {
	changes := make([]float64, len(t.baseline))
	for i := range changes {
		changes[i] = ratio(t.baseline[i], t.candidate[i]) - 1
	}
	d := reports.NewDistribution(changes)
	outcomes := func(threshold float64) (all []float64) {
		for _, change := range changes {
			all = append(all, beyond(change, threshold))
		}
		return all
	}
	e := reports.Estimate{Value: d.Percentile(50)}
	thresholds := append([]float64{-1}, d...)
	low := sort.Search(len(thresholds), func(i int) bool { return !t.median.showsAbove(outcomes(thresholds[i]), 0) })
	if high := sort.Search(len(d), func(i int) bool { return t.median.showsBelow(outcomes(d[i]), 0) }); high < len(d) {
		e.Bounds = &reports.Bounds{Low: min(thresholds[low], e.Value), High: max(d[high], e.Value)}
	}
	return e
}

func (t *Trial) tailChange() reports.Estimate {
	const steps = 10_000
	margin := func(i int) float64 { return float64(i-steps) / steps }
	low := sort.Search(2*steps-1, func(i int) bool { return !t.tail.showsAbove(t.tail.outcomes, margin(i+1)) })
	high := sort.Search(2*steps, func(i int) bool { return t.tail.showsBelow(t.tail.outcomes, margin(i)) })
	e := reports.Estimate{Value: stat.Mean(t.tail.outcomes, nil)}
	if t.tail.verdict == reports.Fail {
		low = max(low, steps)
	}
	if high < 2*steps {
		e.Bounds = &reports.Bounds{Low: min(margin(low), e.Value), High: max(margin(high), e.Value)}
	}
	return e
}

// Describe words a shift as a check's expected and observed values.
func (r Rules) Describe(s reports.Shift) (expected, observed string) {
	expected = fmt.Sprintf("the median of %s rises by %.4g%% at most, and the share of samples that take about twice as long as their partner, or longer, by less than %g points",
		s.Name, 100*r.Threshold, 100*tailMargin)
	if s.Pairs == 0 {
		return expected, "no samples"
	}
	observed = fmt.Sprintf("%s: median %s, from %s to %s: %s; tail %s: %s; %d pairs", s.Name,
		s.Median.Describe("%"), s.BaselineMS, s.CandidateMS, s.Median.Verdict, s.Tail.Describe(" points"), s.Tail.Verdict, s.Pairs)
	return expected, observed
}

// PairsToPass is the fewest pairs with which equal sides can pass.
func (r Rules) PairsToPass() int {
	return sort.Search(LastLook, func(n int) bool {
		r.Limit = n
		return r.Start("").tail.showsBelow(make([]float64, n), tailMargin)
	})
}
