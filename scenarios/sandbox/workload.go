package sandbox

import (
	"github.com/wakeproof/wakeproof/scenarios/runner"

	"bytes"
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/providers/target"
)

// startName is the workload's start, to the agent.
const startName = "workload.start"

// command gives a user's script to the shell on standard input, because arguments are visible on the host.
func command(script string) providers.Command {
	return providers.Command{Argv: []string{"/bin/sh", "-c", `cd ` + providers.GuestWorkspace + ` && eval "$(cat)"`}, Stdin: []byte(script)}
}

// StartWorkload runs the user's init, and has the agent leave their start running.
// env is for a guest that was not enrolled with it: a helper need only give it to commands.
func StartWorkload(ctx context.Context, run providers.Exec, w target.Workload, env map[string]string) error {
	if err := RunWorkload(ctx, run, "init", w.Init); err != nil || w.Start == "" {
		return err
	}
	status, err := agent.Client{Exec: run}.Start(ctx, agent.Resident{Name: startName, Command: command(w.Start), Env: env})
	if err == nil && status.PID == 0 {
		err = exited(ctx, status.ExitCode, status.Log)
	}
	return runner.Verifying.Expect("the workload's start to be left running", err)
}

// RunWorkload runs one of the user's scripts, if they gave it. It must exit 0.
func RunWorkload(ctx context.Context, run providers.Exec, name, script string) error {
	if script == "" {
		return nil
	}
	result, err := run(ctx, command(script))
	if err == nil && result.ExitCode != 0 {
		err = exited(ctx, result.ExitCode, append(result.Stdout, result.Stderr...))
		// The usual cause is that what start left running has died. Without an answer, there is only less to say.
		if start, _ := (agent.Client{Exec: run}).Resident(ctx, startName); start.Exited && start.ExitCode != 0 {
			err = fmt.Errorf("%w; before that, of the workload's start: %w", err, exited(ctx, start.ExitCode, start.Log))
		}
	}
	return runner.Verifying.Expect(fmt.Sprintf("the workload's %s to exit 0", name), err)
}

func exited(ctx context.Context, code int, said []byte) error {
	return fmt.Errorf("it exited %d, ending with %q", code, secrets.Tail(ctx, bytes.TrimSpace(said), 500))
}
