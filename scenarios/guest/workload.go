package guest

import (
	"context"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var workloadRuns = &runner.Check{
	Name: "runs", Owner: runner.Workload, About: []runner.Stage{runner.Verifying},
	Proves: "The workload starts, becomes ready, takes a turn and passes its verify.",
	Hint:   "A script is wrong, or the image lacks what it needs; their output is in the evidence.",
}

// Workload is for targets on which no other scenario may get to run the user's scripts.
var Workload = &runner.Scenario{
	Name: "workload", Summary: "The workload runs on a target that is not expected to suspend",
	Checks: []*runner.Check{workloadRuns},
	Joins: func(t target.Target) (bool, error) {
		return t.Workload != target.Workload{} && !t.Expects(target.Suspension), nil
	},
	Run: func(ctx context.Context, s *runner.Session) error {
		return s.Check(ctx, workloadRuns, func(ctx context.Context, _ *runner.Result) error {
			if s.Install.Target.Workload == (target.Workload{}) {
				return runner.Undecidedf(runner.Workload, "the target has no workload")
			}
			b, err := sandbox.New(s)
			if err != nil {
				return err
			}
			return b.Start(ctx)
		})
	},
}
