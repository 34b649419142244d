package user

import (
	"context"
	"testing"

	"github.com/wakeproof/wakeproof/scenarios/gotest"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func scripted() []*runner.Scenario {
	checks := []*runner.Check{{Name: "passes"}, {Name: "fails"}, {Name: "does-not-apply"}, {Name: "forgotten"}}
	return []*runner.Scenario{{Name: "own", Checks: checks, Run: func(ctx context.Context, s *runner.Session) error {
		for i, err := range []error{nil, runner.Failf("the name alpha", "the name beta"), runner.NotApplicable("no name")} {
			_ = s.Check(ctx, checks[i], func(context.Context, *runner.Result) error { return err })
		}
		return nil
	}}}
}

func TestMixed(t *testing.T) { gotest.Run(t, gotest.Options{Target: "gvisor", Own: scripted()}) }

func TestPasses(t *testing.T) {
	gotest.Run(t, gotest.Options{Target: "gvisor", Own: scripted(), Check: "own/passes"})
}
