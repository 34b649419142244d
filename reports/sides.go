package reports

import (
	"path"
	"slices"
)

// AddSides puts the qualifications of the two sides into a comparison, replacing what an earlier
// call put there, and marks each failure as new, existing or fixed. Either may be under way still.
// Each side's own folder is taken to lie within the comparison's, under the side's name.
func (r *Report) AddSides(baseline, candidate *Report) {
	own := slices.DeleteFunc(r.Scenarios, func(s Scenario) bool { return s.Side != "" })
	r.Scenarios = nil
	r.Plan = slices.Concat(candidate.planOf(Candidate), baseline.planOf(Baseline), slices.DeleteFunc(r.Plan, func(p Planned) bool { return p.Side != "" }))
	before, after := baseline.verdicts(), candidate.verdicts()
	for s, c := range candidate.Checks() {
		check := *c
		switch was, ran := before[c.Name]; {
		case c.Verdict == NotApplicable && was == Pass:
			// Otherwise a candidate could shed a guarantee by no longer declaring it.
			check.Verdict, check.Change, check.Owner = Fail, New, OwnerHelper
			check.Expected, check.Observed = "the capabilities that the baseline has", "the baseline passes this check, and it does not apply to the candidate"
		case c.Verdict == Fail && was == Fail:
			check.Change = Existing
		case c.Verdict == Fail && ran && was != Inconclusive:
			check.Change = New
		}
		r.addSide(s.Name, Candidate, check)
	}
	for s, c := range baseline.Checks() {
		check := *c
		if c.Verdict == Fail {
			check.Change = map[Verdict]Change{Fail: Existing, Pass: Fixed}[after[c.Name]]
		}
		r.addSide(s.Name, Baseline, check)
	}
	r.Scenarios = append(r.Scenarios, own...)
}

func (r *Report) planOf(side Side) []Planned {
	plan := slices.Clone(r.Plan)
	for i := range plan {
		plan[i].Side = side
	}
	return plan
}

func (r *Report) addSide(scenario string, side Side, c Check) {
	if c.Evidence != "" {
		c.Evidence = path.Join(string(side), c.Evidence)
	}
	r.add(scenario, side, c)
}

func (r *Report) verdicts() map[string]Verdict {
	verdicts := map[string]Verdict{}
	for _, c := range r.Checks() {
		verdicts[c.Name] = c.Verdict
	}
	return verdicts
}

func (r *Report) environmentOf(side Side) Environment {
	if side == Baseline && r.Comparison != nil {
		return r.Comparison.Baseline
	}
	return r.Environment
}
