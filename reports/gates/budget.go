package gates

import (
	"fmt"
	"math"

	"github.com/wakeproof/wakeproof/reports"
)

// Budget bounds one percentile of one latency.
type Budget struct {
	Latency    string
	Percentile float64
	Limit      reports.Millis
}

// Name is the name of the budget's check within its scenario.
func (b Budget) Name() string { return fmt.Sprintf("%s/p%g", b.Latency, b.Percentile) }

func (b Budget) String() string {
	return fmt.Sprintf("p%g of %s is at most %s", b.Percentile, b.Latency, b.Limit)
}

// Budget judges a latency, and says what it saw. A failed operation counts as one that never ended.
func (p Plan) Budget(b Budget, l reports.Latency) (observed string, verdict reports.Verdict) {
	samples := make([]reports.Millis, l.Failures, l.Failures+len(l.SamplesMS))
	for i := range samples {
		samples[i] = reports.Millis(math.Inf(1))
	}
	samples = append(samples, l.SamplesMS...)
	look := func(n int) (string, reports.Verdict) {
		d := reports.NewDistribution(samples[:n])
		low, high := reports.Millis(d.Lower(b.Percentile, p.failRisk())), reports.Millis(d.Upper(b.Percentile, p.passRisk()))
		text := fmt.Sprintf("p%g of %d samples is at least %s", b.Percentile, n, max(low, 0))
		if needed := reports.SamplesNeeded(b.Percentile, p.passRisk()); n < needed {
			text += fmt.Sprintf("; an upper bound needs %d", needed)
		} else {
			text += fmt.Sprintf(" and at most %s", high)
		}
		if l.Failures > 0 {
			text += fmt.Sprintf("; %d operations failed", l.Failures)
		}
		return text, decide(high <= b.Limit, low > b.Limit)
	}
	// Short of the first look, it describes the samples and decides nothing.
	observed, _ = look(min(len(samples), p.Looks[0]))
	verdict = reports.Inconclusive
	for _, n := range p.Looks {
		if n > len(samples) || verdict == reports.Fail {
			break
		}
		// A failure is final, and a pass yields only to a later failure.
		if text, v := look(n); verdict == reports.Inconclusive || v != reports.Inconclusive {
			observed, verdict = text, v
		}
	}
	return observed, verdict
}
