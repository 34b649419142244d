package lifecycle

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var deleteWhenStuck = &runner.Check{
	Name: "delete-when-stuck", Owner: runner.Helper, Family: true,
	Proves:  "A sandbox whose guest does not answer in a start, a suspend or a resume can be deleted, and leaves nothing.",
	Hint:    "Delete waits for the transition to end, or kill does not reach a compute in that state.",
	Sources: []string{"https://github.com/daytonaio/daytona/issues/2390"},
}

func deleteStuckStart(c *sandbox.ControlPlane) runner.CheckFunc {
	return func(ctx context.Context, _ *runner.Result) error {
		held, release := holdAgent(ctx, c.Server, agent.OpEnrol)
		defer release()
		sb, err := c.Server.Provision(ctx, api.Configuration{})
		if err != nil {
			return err
		}
		return deleteHeld(ctx, c, sb, api.Provisioning, held, release)
	}
}

// deleteStuck has a new sandbox's action wait for ever for the agent's reply to op.
func deleteStuck(c *sandbox.ControlPlane, action api.Action, op agent.Op, stuck api.Status) runner.CheckFunc {
	return func(ctx context.Context, _ *runner.Result) error {
		if err := c.Lacks(target.Suspension); err != nil {
			return err
		}
		sb, err := c.Server.Create(ctx, api.Configuration{})
		if err == nil && action == api.ActionResume {
			err = sb.Suspend(ctx)
		}
		if err != nil {
			return err
		}
		held, release := holdAgent(ctx, c.Server, op)
		defer release()
		if err := sb.Request(ctx, action); err != nil {
			return err
		}
		return deleteHeld(ctx, c, sb, stuck, held, release)
	}
}

func deleteHeld(ctx context.Context, c *sandbox.ControlPlane, sb *controlplane.Sandbox, stuck api.Status, held *interposer.Injection, release func()) error {
	// A transition that fails before it reaches the agent would be waited for in vain.
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		now, err := c.Server.Client.Watch(watching, sb.ID, func(now api.Sandbox) bool { return now.Status != stuck })
		stop(cmp.Or(err, runner.Failf(fmt.Sprintf("the sandbox to stay %s", stuck), "it is %s, with the cause %v", now.Status, now.Cause)))
	}()
	if err := held.Await(watching); err != nil {
		return err
	}
	// The held call times out in the end, and a delete that has waited for that is of no use.
	limit := c.Options.Target.Timeout * 9 / 10
	prompt, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := sb.Delete(prompt); err != nil {
		return runner.Expect(fmt.Sprintf("a sandbox that is %s to be deleted within %s", stuck, limit), err)
	}
	release()
	return c.Server.Settle(ctx)
}
