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

func TestShift(t *testing.T) {
	const pass, fail, open = reports.Pass, reports.Fail, reports.Inconclusive
	for name, test := range map[string]struct {
		candidate    []reports.Millis
		median, tail reports.Verdict
		pairs        int
	}{
		"the same":                {steady(100, 100, 0, 0), pass, pass, 100},
		"too few to see the tail": {steady(99, 100, 0, 0), pass, open, 50},
		"faster":                  {steady(100, 40, 0, 0), pass, pass, 100},
		"within the threshold":    {steady(100, 109, 0, 0), pass, pass, 100},
		"beyond it":               {steady(800, 111, 0, 0), fail, open, 25},
		"a slow tenth":            {steady(800, 100, 10, 300), pass, fail, 200},
		"a slow hundredth":        {steady(800, 100, 100, 300), pass, pass, 800},
		"slow only after a pass":  {append(steady(100, 100, 0, 0), steady(100, 100, 2, 300)...), pass, fail, 200},
	} {
		got := NewPlan(FirstLook, LastLook, 8).Shift("resume", DefaultThreshold, steady(800, 100, 0, 0), test.candidate)
		if got.Median.Verdict != test.median || got.Tail.Verdict != test.tail || got.Pairs != test.pairs || got.Verdict != Combined(test.median, test.tail) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestNothingIsDecidedBeforeTheFirstLook(t *testing.T) {
	for _, n := range []int{0, 1, FirstLook - 1} {
		if got := NewPlan(FirstLook, LastLook, 2).Shift("resume", DefaultThreshold, steady(n, 1, 0, 0), steady(n, 900, 0, 0)); got.Verdict != reports.Inconclusive {
			t.Errorf("%d pairs: %+v", n, got)
		}
	}
}

// A target that lies exactly on a gate's line is where wrong verdicts are likeliest.
func TestRepeatedLooksKeepToTheStatedRisks(t *testing.T) {
	const trials = 400
	random := rand.New(rand.NewPCG(3, 3))
	draw := func(median, slowShare float64) []reports.Millis {
		samples := make([]reports.Millis, LastLook)
		for i := range samples {
			if samples[i] = reports.Millis(median * math.Exp(random.NormFloat64()/10)); random.Float64() < slowShare {
				samples[i] *= 5
			}
		}
		return samples
	}
	plan := NewPlan(FirstLook, LastLook, GatesPerMetric)
	for name, test := range map[string]struct {
		trial func() reports.Verdict
		wrong []reports.Verdict
	}{
		"a budget at the true p95": {func() reports.Verdict {
			_, v := plan.Budget(Budget{Percentile: 95, Limit: reports.Millis(100 * math.Exp(0.16449))}, reports.Latency{SamplesMS: draw(100, 0)})
			return v
		}, []reports.Verdict{reports.Pass, reports.Fail}},
		"a median 10% higher": {func() reports.Verdict {
			return plan.Shift("", DefaultThreshold, draw(100, 0), draw(110, 0)).Verdict
		}, []reports.Verdict{reports.Pass, reports.Fail}},
		"a tail five points heavier": {func() reports.Verdict {
			return plan.Shift("", DefaultThreshold, draw(100, 0.03), draw(100, 0.08)).Verdict
		}, []reports.Verdict{reports.Pass}},
		"equally heavy tails": {func() reports.Verdict {
			return plan.Shift("", DefaultThreshold, draw(100, 0.15), draw(100, 0.15)).Verdict
		}, []reports.Verdict{reports.Fail}},
	} {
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
