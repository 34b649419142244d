package snapshot

import (
	"context"

	"github.com/wakeproof/wakeproof/fixtures/guest/leftover"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var execProcessSurvives = &runner.Check{
	Name: "exec-process", Owner: runner.Runtime,
	Proves: "A process that a command left running through the runtime's exec survives.",
	Hint:   "The runtime restores only what its first process started, or ends an exec's processes with its session.",
}

// expectExecProcess has a suspension of its own, so that a runtime which cannot capture such a
// process at all fails no other check for it.
func expectExecProcess(ctx context.Context, r *runner.Result, b *sandbox.Sandbox) error {
	left, err := leftover.Start(ctx, b.Exec)
	if err != nil {
		return runner.Verifying.Expect("a command that leaves a process running", err)
	}
	if _, err := b.Cycle(ctx); err != nil {
		return err
	}
	switch found, err := leftover.Ask(ctx, b.Exec); {
	case err != nil:
		return runner.Verifying.Expect("a guest that runs commands", err)
	case found != left:
		return runner.Failf("the process that exec left to run on", "%.80s is gone, though the guest did not boot again", left)
	}
	r.Detailf("%.80s runs on", left)
	return nil
}
