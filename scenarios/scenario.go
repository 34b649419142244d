// Package scenarios runs checks against a target and records their verdicts. A scenario is one
// file: a table of checks, and a function that reads like their description. The package touches
// the run's work directory and the report's folder.
package scenarios

import (
	"context"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Scenario is a group of checks that share their guests.
type Scenario struct {
	Name    string
	Summary string
	// From is the smallest profile that includes it. If it is empty, none does.
	From ProfileName
	// Compares says that it needs two targets. Every comparison includes it.
	Compares bool
	// Needs are the capabilities without which none of its checks applies.
	Needs []target.Capability
	// Checks lists every check that Run makes. One that should have run and did not is inconclusive.
	Checks []*Check
	// Run returns an error to give up. If no check has reported that error, the check "setup" does.
	Run func(ctx context.Context, s *Session) error
}

// Check is one guarantee. Its full name is scenario/check, or scenario/check/case for each of a family.
type Check struct {
	Name string
	// Proves is the guarantee, as one sentence.
	Proves string
	// Hint is what a failure usually means.
	Hint string
	// Sources are the addresses of public reports of the defect that it catches.
	Sources []string
	// Judges is whose behaviour it tests. The helper counts as bundled code unless the user brought one.
	Judges reports.Subject
	// Needs are capabilities beyond the scenario's.
	Needs []target.Capability
	// Only, if set, says which profiles include it.
	Only func(Profile) bool
	// Always makes it run even when another check of the scenario was asked for alone, because that
	// one builds on it.
	Always bool
	// Family says that it is made through Session.Case.
	Family bool
	// Long lifts the check's own deadline. Each operation keeps its timeout.
	Long bool
}

// The checks that the runner adds to a scenario when they have something to say.
var (
	setUp = &Check{
		Name: "setup", Judges: reports.JudgedHelper, Always: true,
		Proves: "The guests that the scenario's checks need can be prepared.",
		Hint:   "An ordinary operation failed between checks; ram-challenge usually fails too, and says more.",
	}
	nothingLeft = &Check{
		Name: "nothing-left", Judges: reports.JudgedHelper, Always: true,
		Proves:  "Kill succeeds, and leaves no process, snapshot or other bulk on the host.",
		Hint:    "Kill reports success before the runtime has finished, or forgets an earlier generation or a failed restore.",
		Sources: []string{"https://github.com/e2b-dev/infra/issues/2136"},
	}
)

// CommonChecks can appear in any scenario.
func CommonChecks() []*Check { return []*Check{setUp, nothingLeft} }

// find returns the check that a name such as "check" or "check/case" belongs to.
func (sc *Scenario) find(name string) *Check {
	for _, check := range slices.Concat(sc.Checks, CommonChecks()) {
		if name == check.Name || check.Family && strings.HasPrefix(name, check.Name+"/") {
			return check
		}
	}
	return nil
}
