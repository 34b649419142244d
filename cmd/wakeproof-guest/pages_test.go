package main

import (
	"context"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/bridge"
)

func TestATurnPrintsMoreThanItsHelpersLimit(t *testing.T) {
	l := startAgent(t)
	traits := providers.Traits{OutputLimit: providers.MinOutputLimit}
	helper := providers.Client{Timeout: time.Minute, Caller: bridge.To(providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		reply := providers.Reply{WireVersion: providers.WireVersion}
		if req.Op == providers.OpDescribe {
			reply.Description = &providers.Description{Capabilities: providers.Capabilities{Traits: traits}}
			return reply, nil
		}
		result, err := l.Exec(ctx, req.Command)
		if reply.Result = &result; len(result.Stdout)+len(result.Stderr) > traits.OutputLimit {
			reply.Error = providers.Errorf(providers.ErrBackend, "too much")
		}
		return reply, err
	}))}
	if _, err := helper.Describe(t.Context()); err != nil {
		t.Fatal(err)
	}
	limited := agent.Client{Exec: helper.Exec(providers.Allocation{}, 1), Credential: l.Credential}
	turn := agent.Turn{ID: "long", Command: providers.Command{Argv: []string{"head", "-c", "500000", "/dev/zero"}}}
	if got, err := limited.Turn(t.Context(), turn, time.Minute/2); err != nil || got == nil || len(got.Stdout) != 500000 {
		t.Fatalf("the Turn's output did not arrive whole: %v", err)
	}
}
