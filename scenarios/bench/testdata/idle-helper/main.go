// Command idle-helper is the bundled helper, journal and all, around a backend that does nothing.
package main

import (
	"context"
	"encoding/json"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	_ "github.com/wakeproof/wakeproof/providers/backends" // so that it takes as long to start
	"github.com/wakeproof/wakeproof/providers/helper"
)

func main() {
	helper.Main(func(providers.Config) (helper.Backend, error) { return &idle{providers.StateAbsent}, nil }, nil)
}

// idle has a compute only in the call that started one, which is all that the journal looks for.
type idle struct{ state providers.State }

func (i *idle) Boot(context.Context, helper.Ref) error {
	i.state = providers.StateRunning
	return nil
}

func (i *idle) Restore(ctx context.Context, c helper.Ref, _ providers.Snapshot) error {
	return i.Boot(ctx, c)
}

func (*idle) Describe(context.Context) (providers.Description, error) {
	return providers.Description{Capabilities: providers.Capabilities{Suspension: true}}, nil
}

func (i *idle) Inspect(context.Context, helper.Ref) (providers.Compute, error) {
	return providers.Compute{State: i.state}, nil
}

func (*idle) Exec(context.Context, helper.Ref, providers.Command) (providers.Result, error) {
	pong, err := json.Marshal(agent.Reply{WireVersion: agent.WireVersion, Status: agent.Status{Phase: "idle"}})
	return providers.Result{Stdout: pong}, err
}

func (*idle) Capture(context.Context, helper.Ref, providers.SnapshotID) (providers.Snapshot, error) {
	return providers.Snapshot{}, nil
}

func (*idle) Remove(context.Context, helper.Ref) error                               { return nil }
func (*idle) Thaw(context.Context, helper.Ref) error                                 { return nil }
func (*idle) Verify(context.Context, helper.Ref, providers.Snapshot) error           { return nil }
func (*idle) Check(context.Context, helper.Ref, providers.Snapshot) error            { return nil }
func (*idle) DeleteSnapshot(context.Context, helper.Ref, providers.SnapshotID) error { return nil }
