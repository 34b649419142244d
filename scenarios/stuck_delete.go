package scenarios

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var deleteWhenStuck = &Check{
	Name: "delete-when-stuck", Judges: reports.JudgedHelper, Family: true,
	Proves:  "A sandbox whose guest does not answer in a start, a suspend or a resume can be deleted, and leaves nothing.",
	Hint:    "Delete waits for the transition to end, or kill does not reach a compute in that state.",
	Sources: []string{"https://github.com/daytonaio/daytona/issues/2390"},
}

func (c *Control) deleteStuckStart(ctx context.Context, _ *Result) error {
	held, release := holdAgent(ctx, c.Plane, agent.OpEnrol)
	defer release()
	sb, err := c.Plane.Provision(ctx, api.Configuration{})
	if err != nil {
		return err
	}
	return c.deleteHeld(ctx, sb, api.Provisioning, held, release)
}

// deleteStuck has a new sandbox's action wait for ever for the agent's reply to op.
func (c *Control) deleteStuck(action api.Action, op agent.Op, stuck api.Status) CheckFunc {
	return func(ctx context.Context, _ *Result) error {
		if err := c.lacks([]target.Capability{target.Suspension}); err != nil {
			return err
		}
		sb, err := c.Plane.Create(ctx, api.Configuration{})
		if err == nil && action == api.ActionResume {
			err = sb.Suspend(ctx)
		}
		if err != nil {
			return err
		}
		held, release := holdAgent(ctx, c.Plane, op)
		defer release()
		if err := sb.Request(ctx, action); err != nil {
			return err
		}
		return c.deleteHeld(ctx, sb, stuck, held, release)
	}
}

func (c *Control) deleteHeld(ctx context.Context, sb *controlplane.Sandbox, stuck api.Status, held *interposer.Injection, release func()) error {
	// A transition that fails before it reaches the agent would be waited for in vain.
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		now, err := c.Plane.Client.Watch(watching, sb.ID, func(now api.Sandbox) bool { return now.Status != stuck })
		stop(cmp.Or(err, Failf(fmt.Sprintf("the sandbox to stay %s", stuck), "it is %s, with the cause %v", now.Status, now.Cause)))
	}()
	if err := held.Await(watching); err != nil {
		return err
	}
	if err := sb.Delete(ctx); err != nil {
		return Expect(fmt.Sprintf("a sandbox that is %s to be deleted", stuck), err)
	}
	release()
	return c.Plane.Settle(ctx)
}
