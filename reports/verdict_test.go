package reports

import (
	"fmt"
	"testing"
	"time"
)

func TestVerdict(t *testing.T) {
	pass, fail, undecided, skipped := Check{Verdict: Pass}, Check{Verdict: Fail}, Check{Verdict: Inconclusive}, Check{Verdict: NotApplicable}
	waived := Check{Verdict: Fail, Waiver: &Waiver{Expires: started.Add(time.Second)}}
	expired := Check{Verdict: Fail, Waiver: &Waiver{Expires: started}}
	for name, test := range map[string]struct {
		checks []Check
		killed bool
		exit   int
	}{
		"passes":                          {checks: []Check{pass, skipped}, exit: 0},
		"nothing checked":                 {exit: 3},
		"nothing applicable":              {checks: []Check{skipped}, exit: 3},
		"one undecided":                   {checks: []Check{pass, undecided}, exit: 3},
		"a check without a verdict":       {checks: []Check{pass, {}}, exit: 3},
		"a failure outranks doubt":        {checks: []Check{undecided, fail, pass}, exit: 1},
		"killed while passing":            {checks: []Check{pass}, killed: true, exit: 3},
		"killed after a failure":          {checks: []Check{fail}, killed: true, exit: 1},
		"waived":                          {checks: []Check{pass, waived}, exit: 0},
		"nothing but a waived failure":    {checks: []Check{waived}, exit: 3},
		"waiver expired":                  {checks: []Check{pass, expired}, exit: 1},
		"a waiver does not excuse doubts": {checks: []Check{pass, {Verdict: Inconclusive, Waiver: waived.Waiver}}, exit: 3},
	} {
		r := &Report{StartedAt: started, Complete: !test.killed}
		for i, c := range test.checks {
			r.Add(fmt.Sprint("scenario-", i), c)
		}
		if got := r.Judge().ExitCode(); got != test.exit {
			t.Errorf("%s: %s exits %d, want %d", name, r.Verdict, got, test.exit)
		}
		if green := junitIsGreen(t, r); green != (test.exit == 0) {
			t.Errorf("%s: JUnit is green: %t, but the verdict is %s", name, green, r.Verdict)
		}
	}
}

func TestAHelperThatOnlyDescribedItselfIsNotQualified(t *testing.T) {
	r := &Report{Complete: true}
	r.Add(TargetScenario, Check{Verdict: Pass})
	r.Add("ram-challenge", Check{Verdict: NotApplicable})
	wantText(t, rendered(t, r, "terminal"), "INCONCLUSIVE", "nothing was qualified")
}

func TestSidesOfAComparison(t *testing.T) {
	for _, test := range []struct {
		before, after, want Verdict
		change              Change
	}{
		{Pass, Pass, Pass, ""},
		{Pass, Fail, Fail, New},
		{Fail, Fail, Fail, Existing},
		{Fail, Pass, Pass, Fixed},
		{Pass, NotApplicable, Fail, New},
		{NotApplicable, Fail, Fail, New},
		{Inconclusive, Pass, Inconclusive, ""},
		{Inconclusive, Fail, Fail, ""},
	} {
		baseline, candidate, r := passing(), passing(), &Report{Complete: true}
		r.AddSides(baseline, candidate)
		baseline.Add("s", Check{Name: "s/c", Verdict: test.before})
		candidate.Add("s", Check{Name: "s/c", Verdict: test.after})
		r.AddSides(baseline, candidate)
		var change Change
		checks := 0
		for _, c := range r.Checks() {
			change, checks = max(change, c.Change), checks+1
		}
		if r.Judge() != test.want || change != test.change || checks != 2*(passing().Tally().Passed+1) {
			t.Errorf("%s then %s: got %s, %q and %d checks; want %s, %q", test.before, test.after, r.Verdict, change, checks, test.want, test.change)
		}
	}
}
