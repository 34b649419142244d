// Package runner plans a run, makes its checks and records their results, from which package reports
// gives the verdict. It knows no scenario, and drives no guest. It touches the run's work directory
// and the report's folder.
package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
)

// Scenario is a group of checks that share their guests.
type Scenario struct {
	Name    string
	Summary string
	// From is the smallest profile that includes it. If it is empty, none does.
	From ProfileName
	// Joins, if set, says whether a target's own settings add it to the run, whichever scenarios were
	// named. Its error is a mistake in those settings.
	Joins func(target.Target) (bool, error)
	// Compares says that it needs two targets. Every comparison includes it.
	Compares bool
	// Needs are the capabilities without which none of its checks applies.
	Needs []target.Capability
	// Beside says what may run at the same time. RestartsDaemon says that it runs a target's daemon.restart.
	Beside         Company
	RestartsDaemon bool
	// Takes is about how long it runs on qemu. It only steers the order of jobs, and the dealing of shards.
	Takes Seconds
	// Checks lists every check that Run makes. The run plans them before it starts.
	Checks []*Check
	// Run returns an error to give up. If no check has reported that error, the check "setup" does.
	// If one has, Run is called again for the checks that are left.
	Run func(ctx context.Context, s *Session) error
	// Reproduce, if set, gives the command that repeats a check, where that is not `wakeproof qualify`.
	Reproduce func(opts Options, check string) []string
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
	// Owner must act when the guarantee is broken. If it is empty, that is the runtime.
	Owner providers.Owner
	// About lists the stages whose failure breaks this very guarantee. A failure of any other is met on
	// the way, and no waiver excuses it.
	About []Stage
	// Needs are capabilities beyond the scenario's.
	Needs []target.Capability
	// Only, if set, says which profiles include it.
	Only func(Profile) bool
	// Always makes it run even when another check of the scenario was asked for alone, because that
	// one builds on it.
	Always bool
	// Family says that it is made through Session.Cases and Session.Case.
	Family bool
	// Long lifts the check's own deadline. Each operation keeps its timeout.
	Long bool
}

// The checks that the runner adds to a scenario when they have something to say.
var (
	setUp = &Check{
		Name: "setup", Owner: Helper, Always: true,
		Proves: "The guests that the scenario's checks need can be prepared.",
		Hint:   "An ordinary operation failed between checks; ram-challenge usually fails too, and says more.",
	}
	nothingLeft = &Check{
		Name: "nothing-left", Owner: Helper, Always: true, About: []Stage{Deleting},
		Proves:  "Kill succeeds, and leaves no process, snapshot or other bulk on the host.",
		Hint:    "Kill reports success before the runtime has finished, or forgets an earlier generation or a failed restore.",
		Sources: []string{"https://github.com/e2b-dev/infra/issues/2136"},
	}
)

// CommonChecks can appear in any scenario.
func CommonChecks() []*Check { return []*Check{setUp, nothingLeft} }

// Find returns the check that a name such as "check" or "check/case" belongs to.
func (sc *Scenario) Find(name string) *Check {
	for _, check := range slices.Concat(sc.Checks, CommonChecks()) {
		if name == check.Name || check.Family && strings.HasPrefix(name, check.Name+"/") {
			return check
		}
	}
	return nil
}

// checkOf is Find for a full name.
func (sc *Scenario) checkOf(name string) *Check {
	return sc.Find(strings.TrimPrefix(name, sc.Name+"/"))
}
