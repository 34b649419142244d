package myruntime

import (
	"context"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/gotest"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

func TestSuspension(t *testing.T) {
	gotest.Run(t, gotest.Options{
		Target:    "qemu",
		Set:       []string{"challenge=8MiB"},
		Scenarios: []string{"restart-across-suspension"},
		Own:       []*runner.Scenario{hostname},
	})
}

var hostnameKept = &runner.Check{
	Name:   "kept",
	Proves: "A guest keeps the name that it has given itself.",
	Hint:   "The runtime names the guest anew at each restore.",
}

// hostname is a scenario of your own: a list of checks, and a function that makes them.
var hostname = &runner.Scenario{
	Name:   "hostname",
	Checks: []*runner.Check{hostnameKept},
	Run: func(ctx context.Context, s *runner.Session) error {
		guest, err := sandbox.New(s) // It is removed, and the host audited, when the scenario ends.
		if err != nil {
			return err
		}
		return s.Check(ctx, hostnameKept, func(ctx context.Context, _ *runner.Result) error {
			if err := guest.Start(ctx); err != nil {
				return err
			}
			if _, err := guest.Exec(ctx, providers.Command{Argv: []string{"hostname", "alpha"}}); err != nil {
				return err
			}
			if _, err := guest.Bounce(ctx); err != nil { // suspend, and resume
				return err
			}
			name, err := guest.Exec(ctx, providers.Command{Argv: []string{"hostname"}})
			if err == nil && string(name.Stdout) != "alpha\n" {
				return runner.Failf("the name alpha", "the name %q", name.Stdout)
			}
			return err
		})
	},
}
