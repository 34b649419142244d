package gates

import "github.com/wakeproof/wakeproof/reports"

// gate passes when the mean outcome of the pairs is shown to be below its tolerance, and otherwise fails
// when it is shown to be above zero. A failure is final, and a pass yields only to a later failure.
type gate struct {
	// passing and failing are as they were before the first pair. The latter takes the outcomes negated.
	passing, failing evidence
	below, above     evidence
	outcomes         []float64
	verdict          reports.Verdict
}

func newGate(tolerance float64, limit int, pass, fail risk) gate {
	g := gate{
		passing: evidence{margin: tolerance, edge: tolerance, risk: pass, limit: limit},
		failing: evidence{risk: fail, limit: limit}, verdict: reports.Inconclusive,
	}
	g.below, g.above = g.passing, g.failing
	return g
}

func (g *gate) add(outcome float64) {
	g.outcomes = append(g.outcomes, outcome)
	g.weigh(outcome)
}

func (g *gate) weigh(outcome float64) {
	against := outcome
	if seen := g.below; seen.edge > 0 && seen.pairs > 0 {
		// Where only the candidate has been slow, each time is telling, however slow it is. Equal sides are
		// as likely to give an outcome as its opposite, so magnifying both keeps the bet fair.
		magnify := min(max(1.5*(seen.worse-seen.better)/(seen.squares+0.02), 1), 2.5)
		against = min(max(magnify*outcome, -1), 1)
	}
	if now := decide(g.below.add(outcome), g.above.add(-against)); now != reports.Inconclusive && g.verdict != reports.Fail {
		g.verdict = now
	}
}

// showsBelow reports whether outcomes would have shown their mean to be below a margin.
func (g *gate) showsBelow(outcomes []float64, margin float64) bool {
	e := g.passing
	e.margin = margin
	return e.everShownBy(outcomes, 1)
}

// showsAbove is the counterpart of showsBelow.
func (g *gate) showsAbove(outcomes []float64, margin float64) bool {
	e := g.failing
	e.margin = -margin
	return e.everShownBy(outcomes, -1)
}

// expected guesses the i-th of the outcomes to come: those so far, over and over. So that the first
// few do not mislead, some are mixed in that equal sides would give.
func (g *gate) expected(i int, ofEqualSides float64) float64 {
	const mixed = 5
	if i %= mixed + len(g.outcomes); i >= mixed {
		return g.outcomes[i-mixed]
	}
	return ofEqualSides
}
