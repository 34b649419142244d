package gates

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// risk is the chance of a wrong answer that a question may take: over all the looks that follow each
// pair, and at the last pair that the rules allow.
type risk struct{ throughout, atLast float64 }

// evidence is for the claim that the true mean of the pairs' outcomes lies below a margin. An outcome
// is from -1 (the candidate was better) to 1 (it was worse).
//
// It is weighed after every pair by a gambler who bets that the candidate will not be worse, at odds
// that are fair if the mean is just at the margin. Unless it is lower, no way of staking can expect to
// gain, and by Ville's inequality the chance of ever multiplying the wealth by 1/p is at most p.
type evidence struct {
	margin float64
	risk   risk
	limit  int
	// edge, if set, is how far below the margin the gambler takes the mean to be. Otherwise that has to be learnt.
	edge float64

	pairs, worse, better, squares, logWealth float64
}

// stake is near the one that makes the wealth grow fastest: high on a quiet host, and low on a noisy
// one. Its constants were tuned on recorded samples, and bear on speed alone.
func (e *evidence) stake() float64 {
	stake := (1 + e.better - e.worse) / (1.25 + e.squares)
	if e.edge > 0 {
		gain := e.edge * (60 + e.pairs)
		stake = gain / (0.2*gain + 4 + e.squares)
	}
	return min(max(stake, 0), 0.95)
}

// add takes an outcome, and reports whether the claim is now shown.
func (e *evidence) add(outcome float64) bool {
	e.logWealth += math.Log1p(e.stake() * (e.margin - outcome) / (1 - e.margin))
	e.pairs, e.squares = e.pairs+1, e.squares+outcome*outcome
	e.worse, e.better = e.worse+max(outcome, 0), e.better+max(-outcome, 0)
	return e.logWealth >= -math.Log(e.risk.throughout) || int(e.pairs) == e.limit && e.meanAtMost(e.risk.atLast) < e.margin
}

// everShownBy takes many outcomes.
func (e evidence) everShownBy(outcomes []float64, sign float64) bool {
	for _, outcome := range outcomes {
		if e.add(sign * outcome) {
			return true
		}
	}
	return false
}

// meanAtMost is a tighter bound than betting gives, but holds for one look only. It adds the margins
// of the two shares' exact binomial bounds in quadrature, allowing for the shares' negative correlation.
func (e *evidence) meanAtMost(risk float64) float64 {
	worse, better := e.worse/e.pairs, e.better/e.pairs
	up, down := shareAtMost(e.worse, e.pairs, risk)-worse, better-(1-shareAtMost(e.pairs-e.better, e.pairs, risk))
	opposition := 0.0
	if worse > 0 && better > 0 {
		opposition = math.Sqrt(worse * better / ((1 - worse) * (1 - better)))
	}
	return worse - better + math.Sqrt(up*up+down*down+2*opposition*up*down)
}

// shareAtMost is the Clopper-Pearson upper bound on a share seen k times in n.
func shareAtMost(k, n, risk float64) float64 {
	if k >= n {
		return 1
	}
	return mathext.InvRegIncBeta(k+1, n-k, 1-risk)
}
