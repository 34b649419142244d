package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// startGrace is how long after create or resume has returned exec may still fail.
const startGrace = 5 * time.Second

// Exec implements helper.Backend. The script's exit code is taken for the command's.
func (b *Backend) Exec(ctx context.Context, c helper.Ref, command providers.Command) (providers.Result, error) {
	return b.exec(ctx, c, guestjob.WithEnv(c.Spec.Env, command))
}

func (b *Backend) exec(ctx context.Context, c helper.Ref, command providers.Command) (providers.Result, error) {
	env, err := variables(c, "")
	if err != nil {
		return providers.Result{}, err
	}
	cmd := b.shell(ctx, script{"exec", b.config.Commands.Exec}, env, command.Argv)
	out := providers.NewOutput()
	err = runToExit(cmd, command.Stdin, &out.Stdout, &out.Stderr)
	switch {
	case ctx.Err() != nil:
		return providers.Result{}, &scriptError{name: "exec", cause: context.Cause(ctx)}
	case err != nil && !errors.As(err, new(*exec.ExitError)):
		return providers.Result{}, &scriptError{name: "exec", cause: err}
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return out.Result(128 + int(status.Signal())), nil
	}
	return out.Result(cmd.ProcessState.ExitCode()), nil
}

// await repeats a command until a guest that was just started carries it out.
func (b *Backend) await(ctx context.Context, c helper.Ref, command providers.Command) error {
	giveUp := time.Now().Add(startGrace)
	return poll(ctx, func() (bool, error) {
		late := time.Now().After(giveUp)
		err := b.mustExec(ctx, c, command)
		if err != nil && !late {
			return false, nil
		}
		return true, err
	})
}

func (b *Backend) mustExec(ctx context.Context, c helper.Ref, command providers.Command) error {
	result, err := b.exec(ctx, c, command)
	if err == nil && result.ExitCode != 0 {
		return fmt.Errorf("the exec command cannot run %s in %s (exit status %d): %s", command.Argv[0], c.Name(), result.ExitCode, quote(ctx, result.Stderr))
	}
	return err
}

// runToExit is cmd.Run, except that it returns when cmd exits, with all that cmd wrote, even if a
// daemon still holds the pipes. Cmd.WaitDelay would do that with a timer, and lose output on a busy host.
func runToExit(cmd *exec.Cmd, stdin []byte, stdout, stderr io.Writer) error {
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	var drains []func() error
	for _, stream := range []struct {
		from *io.Writer
		to   io.Writer
	}{{&cmd.Stdout, stdout}, {&cmd.Stderr, stderr}} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer r.Close()
		defer w.Close()
		*stream.from = w
		drains = append(drains, proc.Collect(r, stream.to))
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_, _ = in.Write(stdin) // A command need not read its input.
		in.Close()
	}()
	err = cmd.Wait()
	for _, drain := range drains {
		if err := drain(); err != nil {
			return err
		}
	}
	return err
}
