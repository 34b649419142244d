package sandbox

import (
	"github.com/wakeproof/wakeproof/scenarios/runner"

	"bytes"
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/providers/target"
)

// The user's scripts travel on standard input, because arguments are visible on the host.
const (
	runScript    = `cd ` + providers.GuestWorkspace + ` && eval "$(cat)"`
	detachScript = `cd ` + providers.GuestWorkspace + ` && WP_SCRIPT=$(cat) setsid sh -c '(eval "$WP_SCRIPT") </dev/null >/dev/null 2>&1 &' | cat`
)

// StartWorkload runs the user's init, and leaves their start running.
func StartWorkload(ctx context.Context, run providers.Exec, w target.Workload) error {
	if err := RunWorkload(ctx, run, "init", w.Init); err != nil {
		return err
	}
	return runWorkload(ctx, run, detachScript, "start", w.Start)
}

// RunWorkload runs one of the user's scripts, if they gave it. It must exit 0.
func RunWorkload(ctx context.Context, run providers.Exec, name, script string) error {
	return runWorkload(ctx, run, runScript, name, script)
}

func runWorkload(ctx context.Context, run providers.Exec, wrapper, name, script string) error {
	if script == "" {
		return nil
	}
	expected := fmt.Sprintf("the workload's %s to exit 0", name)
	result, err := run(ctx, providers.Command{Argv: []string{"/bin/sh", "-c", wrapper}, Stdin: []byte(script)})
	if err != nil || result.ExitCode == 0 {
		return runner.Verifying.Expect(expected, err)
	}
	said := bytes.TrimSpace(append(result.Stdout, result.Stderr...))
	return runner.Verifying.Failf(expected, "it exited %d, ending with %q", result.ExitCode, secrets.Tail(ctx, said, 500))
}
