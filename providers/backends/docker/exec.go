package docker

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// Exec implements helper.Backend.
func (b *Backend) Exec(ctx context.Context, c helper.Ref, cmd providers.Command) (providers.Result, error) {
	found, err := b.find(ctx, c, c.Name())
	if err != nil {
		return providers.Result{}, err
	}
	if found == nil || !found.State.Running {
		return providers.Result{}, providers.Errorf(providers.ErrNotFound, "container %s is not running", c.Name())
	}
	exec, err := b.client.ContainerExecCreate(ctx, found.ID, container.ExecOptions{
		Cmd: cmd.Argv, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return providers.Result{}, err
	}
	stream, err := b.client.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{})
	if err != nil {
		return providers.Result{}, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	go func() {
		_, _ = stream.Conn.Write(cmd.Stdin) // A command need not read its input.
		_ = stream.CloseWrite()
	}()
	out := providers.NewOutput()
	if _, err := stdcopy.StdCopy(&out.Stdout, &out.Stderr, stream.Reader); err != nil && !leftInputUnread(err) {
		return providers.Result{}, cmp.Or(context.Cause(ctx), err)
	}
	// The streams can end before the daemon has recorded the exit.
	for {
		state, err := b.client.ContainerExecInspect(ctx, exec.ID)
		if err != nil || !state.Running {
			return out.Result(state.ExitCode), err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// leftInputUnread recognises how a Unix socket ends, after all its data, when the daemon closes it
// with input still queued.
func leftInputUnread(err error) bool { return errors.Is(err, syscall.ECONNRESET) }
