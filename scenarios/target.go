package scenarios

import (
	"context"

	"github.com/wakeproof/wakeproof/reports"
)

var capabilities = &Check{
	Name: "capabilities", Judges: reports.JudgedHelper, Always: true,
	Proves: "The helper speaks this wire version, and declares every capability that the target expects.",
	Hint:   "The runtime is too old, the helper refuses it, or `expect` asks for more than the target was meant to have.",
}

var targetScenario = &Scenario{
	Name: reports.TargetScenario, Summary: "The helper answers, with the expected capabilities", From: Quick,
	Checks: []*Check{capabilities},
	Run: func(ctx context.Context, s *Session) error {
		return s.Check(ctx, capabilities, func(_ context.Context, r *Result) error {
			if s.described != nil {
				return Expect("the helper's description of itself", s.described)
			}
			d := s.Install.Description
			if missing := s.Install.Target.Missing(d.Capabilities); len(missing) > 0 {
				return Failf("the capabilities that `expect` lists", "%s %s lacks the capability %s", d.RuntimeName, d.RuntimeVersion, missing[0])
			}
			r.Detailf("%s %s", d.RuntimeName, d.RuntimeVersion)
			return nil
		})
	},
}
