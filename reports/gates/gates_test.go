package gates

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/reports"
)

// steady is n samples of took, of which every period-th is slow instead.
func steady(n int, took reports.Millis, period int, slow reports.Millis) []reports.Millis {
	samples := slices.Repeat([]reports.Millis{took}, n)
	for i := period - 1; period > 0 && i < n; i += period {
		samples[i] = slow
	}
	return samples
}

func TestPlanLooksAtEachDoublingAndTheLimit(t *testing.T) {
	for _, test := range []struct{ plan, want []int }{
		{NewPlan(FirstLook, LastLook, 1).Looks, []int{25, 50, 100, 200, 400, 800}},
		{NewPlan(25, 60, 1).Looks, []int{25, 50, 60}},
		{NewPlan(25, 10, 1).Looks, []int{10}},
	} {
		if !slices.Equal(test.plan, test.want) {
			t.Errorf("got %v, want %v", test.plan, test.want)
		}
	}
}

func TestBudget(t *testing.T) {
	budget := Budget{Latency: reports.Resume, Percentile: 95, Limit: 400}
	for name, test := range map[string]struct {
		samples  []reports.Millis
		failures int
		want     reports.Verdict
		says     string
	}{
		"inside":                  {steady(59, 100, 0, 0), 0, reports.Pass, "at most 100 ms"},
		"one sample short":        {steady(58, 100, 0, 0), 0, reports.Inconclusive, "needs 59"},
		"outside, from a few":     {steady(3, 500, 0, 0), 0, reports.Fail, "at least 500 ms"},
		"on the line":             {steady(200, 100, 20, 500), 0, reports.Inconclusive, "at most 500 ms"},
		"a slow fifth":            {steady(200, 100, 5, 500), 0, reports.Fail, "at least 500 ms"},
		"failures are not erased": {steady(100, 100, 0, 0), 20, reports.Fail, "20 operations failed"},
		"no samples":              {nil, 0, reports.Inconclusive, "0 samples"},
	} {
		n := max(1, len(test.samples)+test.failures)
		observed, got := NewPlan(n, n, 1).Budget(budget, reports.Latency{SamplesMS: test.samples, Failures: test.failures})
		if got != test.want || !strings.Contains(observed, test.says) {
			t.Errorf("%s: got %s, %q; want %s, %q", name, got, observed, test.want, test.says)
		}
	}
}

var usual = Rules{Threshold: DefaultThreshold, Metrics: 4, Limit: LastLook}

// tried takes all the pairs, as a comparison does while another metric is undecided.
func (r Rules) tried(baseline, candidate []reports.Millis) *Trial {
	t := r.Start("resume")
	for i := range candidate {
		t.Add(baseline[i], candidate[i])
	}
	return t
}

func TestShift(t *testing.T) {
	const pass, fail, open = reports.Pass, reports.Fail, reports.Inconclusive
	fewest := usual.PairsToPass()
	for name, test := range map[string]struct {
		candidate    []reports.Millis
		median, tail reports.Verdict
		pairs        int
	}{
		"no samples":              {nil, open, open, 0},
		"the same":                {steady(fewest, 100, 0, 0), pass, pass, 78},
		"too few to see the tail": {steady(fewest-1, 100, 0, 0), pass, open, 77},
		"faster":                  {steady(100, 40, 0, 0), pass, pass, 100},
		"within the threshold":    {steady(100, 109, 0, 0), pass, pass, 100},
		"beyond it":               {steady(800, 111, 0, 0), fail, open, 13},
		"a slow eighth":           {steady(800, 100, 8, 260), pass, fail, 80},
		"a less slow eighth":      {steady(800, 100, 8, 190), pass, fail, 88},
		"a slow hundredth":        {steady(800, 100, 100, 300), pass, pass, 800},
		"slow only after a pass":  {append(steady(100, 100, 0, 0), steady(100, 100, 2, 300)...), pass, fail, 120},
	} {
		got := usual.tried(steady(800, 100, 0, 0), test.candidate).Shift()
		if got.Median.Verdict != test.median || got.Tail.Verdict != test.tail || got.Pairs != test.pairs || got.Verdict != Combined(test.median, test.tail) {
			t.Errorf("%s: got %+v", name, got)
		}
		for margin, e := range map[float64]reports.Estimate{DefaultThreshold: got.Median, tailMargin: got.Tail} {
			if b := e.Bounds; e.Verdict == pass && b.High > margin || e.Verdict == fail && b.Low < 0 || b != nil && (b.Low > e.Value || b.High < e.Value) {
				t.Errorf("%s: %+v does not agree with its bounds %+v", name, e, b)
			}
		}
	}
}

// The host gets five times as slow, so that late samples of both sides are far above any median.
func TestTheTailIsJudgedWithinPairs(t *testing.T) {
	for slowEighth, want := range map[reports.Millis]reports.Verdict{1: reports.Pass, 3: reports.Fail} {
		baseline, candidate := make([]reports.Millis, 100), steady(100, 1, 8, slowEighth)
		for i := range baseline {
			baseline[i] = reports.Millis(500 + 20*i)
			candidate[i] *= baseline[i]
		}
		if got := usual.tried(baseline, candidate).Shift(); got.Tail.Verdict != want {
			t.Errorf("with every eighth %g times as slow: %+v", slowEighth, got)
		}
	}
}

func TestARaisedThresholdHoldsForTheTailToo(t *testing.T) {
	rules := Rules{Threshold: 0.5, Metrics: 1, Limit: LastLook}
	if got := rules.tried(steady(100, 100, 0, 0), steady(100, 149, 0, 0)).Shift(); got.Verdict != reports.Pass {
		t.Errorf("got %+v", got)
	}
}

func TestAnExactCountIsJudgedOnlyAtItsEnd(t *testing.T) {
	rules := Rules{Threshold: DefaultThreshold, Metrics: 4, Limit: 59, Exact: true}
	for took, want := range map[reports.Millis]reports.Verdict{100: reports.Pass, 900: reports.Fail} {
		trial := rules.tried(steady(58, 100, 0, 0), steady(58, took, 0, 0))
		early, left := trial.Verdict(), trial.PairsLeft()
		if trial.Add(100, took); early != reports.Inconclusive || left != 1 || trial.Verdict() != want || rules.PairsToPass() != 59 {
			t.Errorf("%s with %d pairs left, and then %+v", early, left, trial.Shift())
		}
	}
}

func TestPairsLeftIsNearWhatItTakes(t *testing.T) {
	for name, candidate := range map[string][]reports.Millis{"the same": steady(800, 100, 0, 0), "a slow eighth": steady(800, 100, 8, 260)} {
		trial := usual.tried(steady(40, 100, 0, 0), candidate[:40])
		guess, took := trial.PairsLeft(), 0
		for ; trial.Verdict() == reports.Inconclusive; took++ {
			trial.Add(100, candidate[40+took])
		}
		if guess < took*2/3 || guess > took*3/2 || trial.PairsLeft() != 0 {
			t.Errorf("%s: guessed %d, and it took %d", name, guess, took)
		}
	}
}

// A target that lies exactly on a gate's line is where wrong verdicts are likeliest.
func TestRepeatedLooksKeepToTheStatedRisks(t *testing.T) {
	const trials = 1000
	var random *rand.Rand
	draw := func(median, slowShare float64) []reports.Millis {
		samples := make([]reports.Millis, LastLook)
		for i := range samples {
			if samples[i] = reports.Millis(median * math.Exp(random.NormFloat64()/10)); random.Float64() < slowShare {
				samples[i] *= 5
			}
		}
		return samples
	}
	// A comparison ends at its first verdict.
	shift := func(baseline, candidate []reports.Millis) reports.Verdict {
		trial := Rules{Threshold: DefaultThreshold, Metrics: 1, Limit: LastLook}.Start("")
		for i := 0; i < LastLook && trial.Verdict() == reports.Inconclusive; i++ {
			trial.Add(baseline[i], candidate[i])
		}
		return trial.Verdict()
	}
	plan := NewPlan(FirstLook, LastLook, 1)
	for name, test := range map[string]struct {
		trial func() reports.Verdict
		wrong []reports.Verdict
	}{
		"a budget at the true p95": {func() reports.Verdict {
			_, v := plan.Budget(Budget{Percentile: 95, Limit: reports.Millis(100 * math.Exp(0.16449))}, reports.Latency{SamplesMS: draw(100, 0)})
			return v
		}, []reports.Verdict{reports.Pass, reports.Fail}},
		"a median 10% higher": {func() reports.Verdict {
			return shift(draw(100, 0), draw(110, 0))
		}, []reports.Verdict{reports.Pass, reports.Fail}},
		"a tail five points heavier": {func() reports.Verdict {
			return shift(draw(100, 0.03), draw(100, 0.08))
		}, []reports.Verdict{reports.Pass}},
		"a tolerated rise on a noisy host": {func() reports.Verdict {
			baseline, candidate := draw(100, 0), draw(107, 0)
			for i := range candidate {
				candidate[i] *= reports.Millis(math.Exp(random.NormFloat64() / 4))
			}
			return shift(baseline, candidate)
		}, []reports.Verdict{reports.Fail}},
		"equally heavy tails": {func() reports.Verdict {
			return shift(draw(100, 0.15), draw(100, 0.15))
		}, []reports.Verdict{reports.Fail}},
	} {
		random = rand.New(rand.NewPCG(3, 3)) // The cases come in any order.
		shares := map[reports.Verdict]float64{}
		for range trials {
			shares[test.trial()] += 1.0 / trials
		}
		for _, v := range test.wrong {
			if allowed := map[reports.Verdict]float64{reports.Pass: falsePass, reports.Fail: falseAlarm}[v]; shares[v] > allowed {
				t.Errorf("%s: %s in %.3f of the trials, more than %g", name, v, shares[v], allowed)
			}
		}
	}
}
