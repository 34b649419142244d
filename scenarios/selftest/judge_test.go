package selftest

import (
	"regexp"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/faults/plants"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func TestJudge(t *testing.T) {
	plant := plants.Plant{Name: "p", Check: "s/c", Diagnosis: `zeroed: page \d+`}
	fired := []plants.Firing{{Names: "page 7 at"}}
	for _, test := range []struct {
		name    string
		check   reports.Check
		firings []plants.Firing
		want    Result
	}{
		{"the cause is named", reports.Check{Name: "s/c", Verdict: reports.Fail, Detail: "zeroed: page 7 at 0x1"}, fired, Caught},
		{"another page is named", reports.Check{Name: "s/c", Verdict: reports.Fail, Detail: "zeroed: page 8 at 0x1"}, fired, Misdiagnosed},
		{"another cause is named", reports.Check{Name: "s/c", Verdict: reports.Fail, Detail: "stale: page 7 at 0x1"}, fired, Misdiagnosed},
		{"the check passes", reports.Check{Name: "s/c", Verdict: reports.Pass}, fired, Missed},
		{"another check fails first", reports.Check{Name: "s/create", Verdict: reports.Fail, Detail: "zeroed: page 7 at 0x1"}, fired, Undecided},
		{"it fails by itself", reports.Check{Name: "s/c", Verdict: reports.Fail, Detail: "zeroed: page 7 at 0x1"}, nil, NotPlanted},
		{"the plant met trouble", reports.Check{Name: "s/c", Verdict: reports.Pass}, []plants.Firing{{}, {Trouble: "no page"}}, NotPlanted},
	} {
		var report reports.Report
		report.Add("s", test.check)
		outcome := Judge(plant, &report, test.firings)
		if outcome.Result != test.want {
			t.Errorf("%s: %s, want %s", test.name, outcome.Result, test.want)
		}
		if got := (Outcomes{outcome, {Result: Caught}}).Verdict(); (got == reports.Pass) != (test.want == Caught) {
			t.Errorf("%s: the self-test's verdict is %s", test.name, got)
		}
	}
}

func TestEveryPlantHasItsOwnNameARealCheckAndADiagnosis(t *testing.T) {
	seen := map[string]bool{}
	for _, plant := range plants.All() {
		if _, err := scenarios.All().Select(runner.Options{Check: plant.Check}); err != nil {
			t.Errorf("%s: %v", plant.Name, err)
		}
		if diagnosis, err := regexp.Compile(plant.Diagnosis); err != nil || diagnosis.MatchString("") {
			t.Errorf("%s has the diagnosis %q: %v", plant.Name, plant.Diagnosis, err)
		}
		if seen[plant.Name] {
			t.Errorf("%s is there twice", plant.Name)
		}
		seen[plant.Name] = true
	}
}
