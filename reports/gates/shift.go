package gates

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/wakeproof/wakeproof/reports"
)

// DefaultThreshold is the rise of a median that counts as a regression.
const DefaultThreshold = 0.10

// GatesPerMetric counts the median and the tail.
const GatesPerMetric = 2

const (
	// A sample is in the tail when it exceeds the baseline's median by this factor.
	tailFactor = 2
	// tailMargin is the rise in the tail's share that is tolerated.
	tailMargin = 0.05
)

// Shift judges one metric. baseline[i] and candidate[i] must have been taken one after the other,
// in random order: whatever the host was doing then slowed both, and drops out.
func (p Plan) Shift(name string, threshold float64, baseline, candidate []reports.Millis) reports.Shift {
	shift, verdict := replay(p, min(len(baseline), len(candidate)), func(n int) (reports.Shift, reports.Verdict) {
		s := reports.Shift{Name: name, Pairs: n}
		s.Median.Verdict, s.Tail.Verdict = reports.Inconclusive, reports.Inconclusive
		if n > 0 {
			s.BaselineMS = reports.Millis(reports.NewDistribution(baseline[:n]).Percentile(50))
			s.CandidateMS = reports.Millis(reports.NewDistribution(candidate[:n]).Percentile(50))
			s.Median = p.median(threshold, baseline[:n], candidate[:n])
			s.Tail = p.tail(tailFactor*s.BaselineMS, baseline[:n], candidate[:n])
		}
		return s, Combined(s.Median.Verdict, s.Tail.Verdict)
	})
	shift.Verdict = verdict
	return shift
}

// median bounds the median of the pairs' relative changes.
func (p Plan) median(threshold float64, baseline, candidate []reports.Millis) reports.Estimate {
	changes := make([]float64, len(baseline))
	for i := range changes {
		changes[i] = float64(max(candidate[i], reports.Resolution)/max(baseline[i], reports.Resolution)) - 1
	}
	d := reports.NewDistribution(changes)
	low, high := max(d.Lower(50, p.failRisk()), -1), d.Upper(50, p.passRisk())
	e := reports.Estimate{Value: d.Percentile(50), Verdict: decide(high <= threshold, low > threshold)}
	if !math.IsInf(high, 1) {
		e.Bounds = &reports.Bounds{Low: low, High: high}
	}
	return e
}

// tail bounds the rise in the share of slow samples. Only pairs in which one side alone was slow
// bear on it.
func (p Plan) tail(slow reports.Millis, baseline, candidate []reports.Millis) reports.Estimate {
	var worse, better int
	for i := range baseline {
		switch {
		case candidate[i] > slow && baseline[i] <= slow:
			worse++
		case candidate[i] <= slow && baseline[i] > slow:
			better++
		}
	}
	n := len(baseline)
	bounds := reports.Bounds{Low: -excessAtMost(better, worse, n, p.failRisk()), High: excessAtMost(worse, better, n, p.passRisk())}
	return reports.Estimate{Value: float64(worse-better) / float64(n), Bounds: &bounds, Verdict: decide(bounds.High < tailMargin, bounds.Low > 0)}
}

// excessAtMost bounds from above the difference of two shares, a and b of n, that exclude each
// other. It adds the margins of their exact binomial bounds in quadrature, allowing for the
// shares' negative correlation.
func excessAtMost(a, b, n int, risk float64) float64 {
	shareA, shareB := float64(a)/float64(n), float64(b)/float64(n)
	up, down := shareAtMost(a, n, risk)-shareA, shareB-(1-shareAtMost(n-b, n, risk))
	opposition := 0.0
	if a > 0 && b > 0 {
		opposition = math.Sqrt(shareA * shareB / ((1 - shareA) * (1 - shareB)))
	}
	return shareA - shareB + math.Sqrt(up*up+down*down+2*opposition*up*down)
}

// shareAtMost is the Clopper-Pearson upper bound on a share seen k times in n.
func shareAtMost(k, n int, risk float64) float64 {
	if k == n {
		return 1
	}
	return mathext.InvRegIncBeta(float64(k+1), float64(n-k), 1-risk)
}

// Describe words a shift as a check's expected and observed values.
func Describe(s reports.Shift, threshold float64) (expected, observed string) {
	expected = fmt.Sprintf("the median of %s rises by %.4g%% at most, and the share of samples above %d times the baseline's median by less than %g points",
		s.Name, 100*threshold, tailFactor, 100*tailMargin)
	if s.Pairs == 0 {
		return expected, "no samples"
	}
	observed = fmt.Sprintf("%s: median %s, from %s to %s: %s; tail %s: %s; %d pairs", s.Name,
		s.Median.Describe("%"), s.BaselineMS, s.CandidateMS, s.Median.Verdict, s.Tail.Describe(" points"), s.Tail.Verdict, s.Pairs)
	return expected, observed
}

// PairsToPass is the fewest pairs with which the tail can pass.
func (p Plan) PairsToPass() int { return reports.SamplesNeeded(100*(1-tailMargin), p.passRisk()) }
