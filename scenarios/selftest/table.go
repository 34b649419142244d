package selftest

import (
	"fmt"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/faults/plants"
	"github.com/wakeproof/wakeproof/reports"
)

// Outcomes are those of one self-test.
type Outcomes []Outcome

// Verdict is the worst of the outcomes.
func (outcomes Outcomes) Verdict() reports.Verdict {
	verdict := reports.Pass
	for _, o := range outcomes {
		if v := o.Result.Verdict(); v != reports.Pass && verdict != reports.Fail {
			verdict = v
		}
	}
	return verdict
}

// Summary counts the catches, and names whatever went otherwise.
func (outcomes Outcomes) Summary() string {
	var planted, caught int
	var others strings.Builder
	for _, o := range outcomes {
		if o.Plant.Name != plants.Control.Name {
			planted++
		}
		if o.Result == Caught {
			caught++
		} else if o.Result != Passed {
			fmt.Fprintf(&others, "\n  %s: %s", o.Result, o.Plant.Name)
		}
	}
	return fmt.Sprintf("%s: %d of %d planted defects were caught and named%s", strings.ToUpper(string(outcomes.Verdict())), caught, planted, others.String())
}

// Table shows which check caught each plant, and what it said.
func (outcomes Outcomes) Table() reports.Table {
	t := reports.Table{Title: "Planted defects", Header: []string{"Defect", "Result", "Check", "Diagnosis"}}
	for _, o := range outcomes {
		t.Rows = append(t.Rows, []string{o.Plant.Name, string(o.Result), o.Plant.Check, fmt.Sprintf("%.300s", o.Diagnosis)})
	}
	return t
}

// List shows what each plant does.
func List(chosen []plants.Plant) reports.Table {
	t := reports.Table{Title: "Planted defects", Header: []string{"Defect", "Area", "What is done", "Check"}}
	for _, p := range chosen {
		t.Rows = append(t.Rows, []string{p.Name, string(p.Area), p.Does, p.Check})
	}
	return t
}
