package reports

import "slices"

// Verdict is the outcome of a check, a scenario or a run.
type Verdict string

// The verdicts. A whole run is never NotApplicable.
const (
	Pass          Verdict = "pass"
	Fail          Verdict = "fail"
	Inconclusive  Verdict = "inconclusive"
	NotApplicable Verdict = "not-applicable"
)

// ExitCode is the exit code of a run with this verdict.
func (v Verdict) ExitCode() int {
	switch v {
	case Pass:
		return 0
	case Fail:
		return 1
	default:
		return 3
	}
}

// Waived reports whether c failed under a waiver that was in force when the run started.
func (r *Report) Waived(c *Check) bool {
	return c.Verdict == Fail && c.Waiver != nil && !c.OnTheWay && !r.StartedAt.IsZero() && r.StartedAt.Before(c.Waiver.Expires)
}

// Worse reports whether a counts for more against the run than b. Of a check that is made more than
// once, the worst result stands.
func (r *Report) Worse(a, b *Check) bool {
	order := []string{string(NotApplicable), string(Pass), statusWaived, string(Inconclusive), string(Fail)}
	return slices.Index(order, r.Status(a)) > slices.Index(order, r.Status(b))
}

// Tally counts checks by outcome. A waived failure counts as Waived alone.
type Tally struct{ Passed, Failed, Waived, Inconclusive, NotApplicable int }

func (t *Tally) count(r *Report, c *Check) {
	switch {
	case r.Waived(c):
		t.Waived++
	case c.Verdict == Pass:
		t.Passed++
	case c.Verdict == Fail:
		t.Failed++
	case c.Verdict == NotApplicable:
		t.NotApplicable++
	default:
		t.Inconclusive++
	}
}

func (r *Report) tallyOf(s *Scenario) Tally {
	var t Tally
	for i := range s.Checks {
		t.count(r, &s.Checks[i])
	}
	return t
}

// Tally counts the checks that decide the verdict. What the baseline of a comparison passed or
// failed does not; what it left undecided does.
func (r *Report) Tally() Tally {
	var t Tally
	for s, c := range r.Checks() {
		if s.Side != Baseline || c.Verdict == Inconclusive {
			t.count(r, c)
		}
	}
	return t
}

func (t Tally) verdict() Verdict {
	switch {
	case t.Failed > 0:
		return Fail
	case t.Inconclusive > 0 || t == Tally{}:
		return Inconclusive
	case t.Passed+t.Waived == 0:
		return NotApplicable
	default:
		return Pass
	}
}

// Judge sets the verdicts of the scenarios and of the run from the plan and the checks alone, and returns the
// run's. A failure stands even if the run was cut short; a pass needs a complete run in which at
// least one check of substance passed.
func (r *Report) Judge() Verdict {
	r.accountForPlan()
	for i := range r.Scenarios {
		s := &r.Scenarios[i]
		s.Verdict = r.tallyOf(s).verdict()
	}
	r.Verdict = r.Tally().verdict()
	if r.Verdict != Fail && (!r.Complete || !r.qualifiedAnything()) {
		r.Verdict = Inconclusive
	}
	return r.Verdict
}

// TargetScenario holds the checks that every run makes of how the target describes itself. They
// can fail a run, but alone they cannot pass one.
const TargetScenario = "target"

func (r *Report) qualifiedAnything() bool {
	for s, c := range r.Checks() {
		if c.Verdict == Pass && s.Side != Baseline && s.Name != TargetScenario {
			return true
		}
	}
	return false
}
