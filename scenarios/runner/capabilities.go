package runner

import (
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Lacks returns the error for the first capability that the helper does not declare.
func (r *Runner) Lacks(needs ...target.Capability) error {
	for _, need := range needs {
		switch {
		case r.Install != nil && need.In(r.Install.Description.Capabilities):
		case r.Options.Target.Expects(need):
			return Undecidedf(Helper, "not run: the helper lacks the expected capability %s", need)
		case r.Install != nil && givenUpBy(need, r.Install.Description.Capabilities) != "":
			return NotApplicable("the helper declares the trait " + givenUpBy(need, r.Install.Description.Capabilities))
		default:
			return NotApplicable(fmt.Sprintf("the helper does not declare the capability %s", need))
		}
	}
	return nil
}

// RetainsMemory is the error for a check of snapshots on a target that has none.
func (r *Runner) RetainsMemory() error {
	if r.Install.Description.Capabilities.Retention == providers.RetainMemory {
		return NotApplicable("the helper declares retention: memory, so there is no snapshot and nothing is reclaimed")
	}
	return nil
}

// OnSnapshots makes a check not applicable to a target that has none.
func (r *Runner) OnSnapshots(body CheckFunc) CheckFunc {
	if err := r.RetainsMemory(); err != nil {
		return ending(err)
	}
	return body
}

var capabilities = &Check{
	Name: "capabilities", Owner: Helper, Always: true, About: AllStages,
	Proves: "The helper speaks this wire version, and declares every capability that the target expects.",
	Hint:   "The runtime is too old, the helper refuses it, or `expect` asks for more than the target was meant to have.",
}

// TargetScenario begins every run that has a target.
var TargetScenario = &Scenario{
	Name: reports.TargetScenario, Summary: "The helper answers, with the expected capabilities", From: Quick,
	Checks: []*Check{capabilities},
	Run: func(ctx context.Context, s *Session) error {
		return s.Check(ctx, capabilities, func(_ context.Context, r *Result) error {
			if s.described != nil {
				return Expect("the helper's description of itself", s.described)
			}
			d := s.Install.Description
			if missing := s.Install.Target.Missing(d.Capabilities); len(missing) > 0 {
				if trait := givenUpBy(missing[0], d.Capabilities); trait != "" {
					return Failf("the capabilities that `expect` lists", "the helper gives up %s by its trait %s", missing[0], trait)
				}
				return Failf("the capabilities that `expect` lists", "%s %s lacks the capability %s", d.RuntimeName, d.RuntimeVersion, missing[0])
			}
			r.Detailf("%s %s", d.RuntimeName, d.RuntimeVersion)
			return nil
		})
	},
}
