package reports

import (
	"strings"
	"testing"
)

// handedOver is a comparison in which all passed, but for the given checks, which take the place of their namesakes.
func handedOver(others ...Check) *Report {
	r := &Report{FormatVersion: FormatVersion, Command: "compare", StartedAt: started, Complete: true, Environment: passing().Environment}
	r.Comparison = &Comparison{Baseline: r.Environment, Metrics: []Shift{{Name: Resume, Verdict: Pass, Pairs: 70}}}
	r.AddSides(passing(), passing())
	for _, family := range []string{upgradeChecks, rollbackChecks} {
		for _, left := range []string{"suspended", "running", "lost-reply", "open-attempt"} {
			with(r, Check{Name: family + "/" + left, Verdict: Pass})
		}
	}
	for _, c := range others {
		*r.Find(c.Name) = c
	}
	return r
}

func TestAComparisonsAnswer(t *testing.T) {
	lost := failure(upgradeChecks+"/suspended", "x", "y")
	waived, regressed := lost, failure("ram-challenge/memory", "x", "y")
	waived.Waiver, regressed.Change = &Waiver{Expires: started.AddDate(1, 0, 0)}, New
	unfinished, slowTail := handedOver(), handedOver()
	unfinished.Complete = false
	lacking := handedOver()
	lacking.Find(rollbackChecks + "/running").Name = "cross-version/other"
	slowTail.Comparison.Metrics = []Shift{{Name: Resume, Verdict: Fail, Pairs: 80, Tail: Estimate{Verdict: Fail, Value: 0.125}}, {Name: Create, Verdict: Inconclusive}}
	for side, restore := range map[Side]Millis{Baseline: 100, Candidate: 200} {
		slowTail.Latency(Series{Name: Resume, Side: side}).Add(restore+9, Sample{Steps: []Step{{"verify", 9}, {"restore", restore}}})
	}
	for name, test := range map[string]struct {
		report                           *Report
		upgrade, rollback, drain, slower string
	}{
		"all is well":         {handedOver(), "safe", "safe", "nothing", "nothing"},
		"snapshots are lost":  {handedOver(lost), "not safe", "safe", "before the upgrade: suspended sandboxes", "nothing"},
		"and that is waived":  {handedOver(waived), "safe only after draining", "safe", "before the upgrade: suspended sandboxes", "nothing"},
		"no way back":         {handedOver(failure(rollbackChecks+"/running", "x", "y")), "safe", "not safe", "before a rollback: running sandboxes", "nothing"},
		"a new failure":       {handedOver(regressed), "not safe: only the candidate fails ram-challenge/memory", "safe", "nothing", "nothing"},
		"an undecided check":  {handedOver(Check{Name: "ram-challenge/memory", Verdict: Inconclusive}), "undecided", "safe", "nothing", "nothing"},
		"an undecided case":   {handedOver(Check{Name: rollbackChecks + "/running", Verdict: Inconclusive}), "safe", "undecided", "", "nothing"},
		"a missing case":      {lacking, "safe", "undecided", "", "nothing"},
		"an unfinished run":   {unfinished, "undecided", "safe", "nothing", "nothing"},
		"no sandbox was left": {comparing(), "not safe", "not tried", "", "resume, by 30%"},
		"a slow tail":         {slowTail, "safe", "safe", "nothing", "resume, now and then: its tail grew by 12 points, mostly in the step restore\nundecided: create"},
	} {
		got := test.report.answer()
		for i, want := range []string{test.upgrade, test.rollback, test.drain, test.slower} {
			if !strings.HasPrefix(got[i].Text, want) || want == "" && got[i].Text != "" {
				t.Errorf("%s: %s is %q, want %q", name, got[i].Label, got[i].Text, want)
			}
		}
	}
	for _, format := range []string{"verbose", "markdown", "html"} {
		text := rendered(t, slowTail, format)
		if wantText(t, text, "Not sampled: create."); strings.Count(text, "0.0%") != 1 {
			t.Errorf("%s has figures for a metric without samples:\n%s", format, text)
		}
	}
}
