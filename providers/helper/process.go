package helper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Process is the providers.Caller that runs a helper executable, once per call. When the context
// ends it stops waiting but leaves the helper alone: only recovery may end an attempt.
type Process struct {
	Path string
	Args []string
	// Env is added to this process's environment.
	Env []string
}

type startedKey struct{}

// OnStart returns a context under which Process reports each helper's PID as soon as it runs.
func OnStart(ctx context.Context, started func(pid int)) context.Context {
	return context.WithValue(ctx, startedKey{}, started)
}

type viaKey struct{}

// Via returns a context under which Process starts the helper through a command, such as nsenter,
// that replaces itself with its last arguments.
func Via(ctx context.Context, command []string) context.Context {
	return context.WithValue(ctx, viaKey{}, command)
}

// Call implements providers.Caller.
func (p Process) Call(ctx context.Context, req providers.Request) (providers.Reply, error) {
	request, err := json.Marshal(req)
	if err != nil {
		return providers.Reply{}, err
	}
	if ctx.Err() != nil {
		return providers.Reply{}, context.Cause(ctx)
	}
	stdout := &replyBuffer{}
	stderr := &providers.Capped{Limit: 2 << 10}
	via, _ := ctx.Value(viaKey{}).([]string)
	argv := slices.Concat(via, []string{p.Path}, p.Args)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(request), stdout, stderr
	// Its own session keeps the terminal's Ctrl-C from cutting an attempt short.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// A runtime that a helper leaves running may have inherited the pipes.
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return providers.Reply{}, err
	}
	if started, ok := ctx.Value(startedKey{}).(func(int)); ok {
		started(cmd.Process.Pid)
	}

	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-ctx.Done():
		if !req.Op.Mutates() { // It holds no attempt, so nothing else would ever end it.
			_ = cmd.Process.Kill()
		}
		return providers.Reply{}, context.Cause(ctx)
	case err = <-exited:
	}

	var reply providers.Reply
	switch {
	case stdout.overflowed:
		err = fmt.Errorf("it printed more than %d bytes", providers.MaxMessage)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		err = fmt.Errorf("it crashed: %w", err)
	default:
		reply, err = ParseReply(stdout.data)
	}
	if err != nil && len(stderr.Bytes) > 0 {
		err = fmt.Errorf("%w; it said %q", err, strings.TrimSpace(string(stderr.Bytes)))
	}
	return reply, err
}

// ParseReply decodes what a helper printed, which must be one reply and nothing else.
func ParseReply(data []byte) (providers.Reply, error) {
	var reply providers.Reply
	err := json.Unmarshal(data, &reply)
	switch {
	case reply.WireVersion != 0 && reply.WireVersion != providers.WireVersion:
		return providers.Reply{WireVersion: reply.WireVersion}, nil // The client refuses it by name.
	case err != nil || reply.WireVersion == 0:
		return providers.Reply{}, fmt.Errorf("it printed %.80q, which is not a reply", data[:min(len(data), 320)])
	}
	return reply, nil
}

// replyBuffer breaks the pipe of a helper that prints without end.
type replyBuffer struct {
	data       []byte
	overflowed bool
}

func (b *replyBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > providers.MaxMessage {
		b.data, b.overflowed = nil, true
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
