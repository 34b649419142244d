package selftest

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/plants"
	"github.com/wakeproof/wakeproof/reports"
)

// Result is what became of a plant.
type Result string

// The results.
const (
	Caught Result = "caught"
	// Passed is the right result for the control alone.
	Passed     Result = "passed"
	FalseAlarm Result = "FALSE ALARM"
	Missed     Result = "MISSED"
	// Misdiagnosed is a failure that does not name the cause.
	Misdiagnosed Result = "MISDIAGNOSED"
	// NotPlanted is the self-test's own fault: the defect never took effect.
	NotPlanted Result = "NOT PLANTED"
	Undecided  Result = "UNDECIDED"
)

// Verdict is what the result means for the self-test.
func (r Result) Verdict() reports.Verdict {
	switch r {
	case Caught, Passed:
		return reports.Pass
	case FalseAlarm, Missed, Misdiagnosed:
		return reports.Fail
	default:
		return reports.Inconclusive
	}
}

// Outcome is one plant, tried.
type Outcome struct {
	Plant     plants.Plant
	Result    Result
	Diagnosis string
	Took      time.Duration
}

// Judge decides from a run's report, and from the plant's own record of what it did.
func Judge(plant plants.Plant, report *reports.Report, firings []plants.Firing) Outcome {
	outcome := func(result Result, diagnosis string) Outcome {
		return Outcome{Plant: plant, Result: result, Diagnosis: diagnosis}
	}
	var check reports.Check
	obstacle := report.Stopped
	for _, c := range report.Checks() {
		if c.Name == plant.Check {
			check = *c
		} else if c.Verdict == reports.Fail && obstacle == "" {
			obstacle = c.Name + ": " + c.Detail
		}
	}
	for _, firing := range firings {
		if firing.Trouble != "" {
			return outcome(NotPlanted, firing.Trouble)
		}
	}
	control := plant.Name == plants.Control.Name
	switch {
	case control && report.Verdict == reports.Fail:
		return outcome(FalseAlarm, cmp.Or(obstacle, check.Detail))
	case check.Verdict != reports.Pass && check.Verdict != reports.Fail:
		return outcome(Undecided, cmp.Or(obstacle, check.Detail))
	case len(firings) == 0:
		return outcome(NotPlanted, "the defect never took effect")
	case control:
		return outcome(Passed, "")
	case check.Verdict == reports.Pass:
		return outcome(Missed, check.Detail)
	case !regexp.MustCompile(plant.Diagnosis).MatchString(check.Detail) || !strings.Contains(check.Detail, firings[0].Names):
		return outcome(Misdiagnosed, check.Detail)
	}
	return outcome(Caught, check.Detail)
}
