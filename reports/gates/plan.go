// Package gates turns samples into verdicts: latency budgets, and the comparison of two targets.
// It is pure: it takes no samples itself, and the same samples always give the same verdict.
package gates

import (
	"slices"

	"github.com/wakeproof/wakeproof/reports"
)

// The defaults of a plan that takes as many samples as it needs.
const (
	FirstLook = 25
	LastLook  = 800
)

// The chances of a wrong verdict that all budgets, or a whole comparison, may take.
const (
	falsePass  = reports.Risk
	falseAlarm = 0.01
)

// Plan fixes, before the first sample, the sample counts at which budgets are judged. To look again
// until the answer pleases would inflate both kinds of error, so the looks share each risk.
type Plan struct {
	Looks []int
	// Gates is the number of gates, any one of which fails the run.
	Gates int
}

// NewPlan looks at first samples, at every doubling, and at limit.
func NewPlan(first, limit, gates int) Plan {
	p := Plan{Gates: gates}
	for n := max(first, 1); n < limit; n *= 2 {
		p.Looks = append(p.Looks, n)
	}
	p.Looks = append(p.Looks, limit)
	return p
}

// Limit is the most samples that the plan takes.
func (p Plan) Limit() int { return p.Looks[len(p.Looks)-1] }

// passRisk is not shared among gates: a run passes only if all do, so more gates add no false passes.
func (p Plan) passRisk() float64 { return falsePass / float64(len(p.Looks)) }

func (p Plan) failRisk() float64 { return falseAlarm / float64(len(p.Looks)*p.Gates) }

// Combined is the verdict of several gates together. While it is inconclusive, more samples may help.
func Combined(verdicts ...reports.Verdict) reports.Verdict {
	switch {
	case slices.Contains(verdicts, reports.Fail):
		return reports.Fail
	case len(verdicts) == 0 || slices.Contains(verdicts, reports.Inconclusive):
		return reports.Inconclusive
	default:
		return reports.Pass
	}
}

// decide passes what is bounded inside the limit, and fails what is bounded outside.
func decide(inside, outside bool) reports.Verdict {
	switch {
	case inside:
		return reports.Pass
	case outside:
		return reports.Fail
	default:
		return reports.Inconclusive
	}
}
