package helper

import (
	"cmp"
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

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/providers/host/reaper"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

// Process is the providers.Caller that runs a helper executable, once per call. When the context
// ends it stops waiting but leaves the helper alone: only recovery may end an attempt.
type Process struct {
	Path string
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Reaper, if set, starts the helper, and so keeps all that it leaves in sight.
	Reaper *reaper.Reaper
}

type startedKey struct{}

// OnStart returns a context under which Process reports each helper's PID as soon as it runs.
// The helper is sent its request once started has returned.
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
	ctx = secrets.With(ctx, secrets.Of(req.Spec.Env))
	stdout, stderr := &replyBuffer{}, &providers.Capped{Limit: maxMessage}
	id, wait, err := p.start(ctx, request, stdout, stderr)
	if err != nil {
		return providers.Reply{}, err
	}

	exited := make(chan error, 1)
	go func() { exited <- wait() }()
	select {
	case <-ctx.Done():
		if !req.Op.Mutates() { // It holds no attempt, so nothing else would ever end it.
			_ = id.Signal(syscall.SIGKILL)
		}
		return providers.Reply{}, context.Cause(ctx)
	case err = <-exited:
	}

	var reply providers.Reply
	switch {
	case stdout.overflowed:
		err = fmt.Errorf("it printed more than %d bytes", providers.MaxMessage)
	case err != nil:
		err = fmt.Errorf("it crashed: %w", err)
	default:
		if reply, err = ParseReply(stdout.data); err != nil {
			err = notAReply([]byte(secrets.Head(ctx, stdout.data, maxSaid)))
		}
	}
	if err != nil && len(stderr.Bytes) > 0 {
		err = fmt.Errorf("%w; it said %q", err, strings.TrimSpace(secrets.Head(ctx, stderr.Bytes, maxSaid)))
	}
	redactReply(ctx, &reply)
	return reply, err
}

// start runs the helper in a session of its own, which keeps the terminal's Ctrl-C from cutting an
// attempt short.
func (p Process) start(ctx context.Context, request []byte, stdout, stderr io.Writer) (id proc.ID, wait func() error, err error) {
	var theirs, ours [3]*os.File
	var errs [3]error
	theirs[0], ours[0], errs[0] = os.Pipe()
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	defer closeAll(theirs)
	var exit func() error
	if err = providers.OwnerHost.Own(errors.Join(errs[:]...)); err == nil {
		id, exit, err = p.launch(ctx, theirs)
	}
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EMFILE) {
		err = providers.OwnerHost.Own(err)
	}
	if err != nil {
		closeAll(ours)
		return id, nil, err
	}
	if started, ok := ctx.Value(startedKey{}).(func(int)); ok {
		started(id.PID)
	}
	go func() {
		_, _ = ours[0].Write(request) // A helper that does not read it cannot give a fitting reply.
		_ = ours[0].Close()
	}()
	drainOut, drainErr := proc.Collect(ours[1], stdout), proc.Collect(ours[2], stderr)
	return id, func() error {
		defer closeAll(ours)
		return cmp.Or(exit(), drainOut(), drainErr())
	}, nil
}

func (p Process) launch(ctx context.Context, streams [3]*os.File) (proc.ID, func() error, error) {
	via, _ := ctx.Value(viaKey{}).([]string)
	argv := slices.Concat(via, []string{p.Path}, p.Args)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), p.Env...)
	if p.Reaper != nil {
		child, err := p.Reaper.Start(cmd, streams)
		if err != nil {
			return proc.ID{}, nil, err
		}
		return child.ID, child.Wait, nil
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = streams[0], streams[1], streams[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return proc.ID{}, nil, err
	}
	id, _ := proc.Identify(cmd.Process.Pid)
	id.PID = cmd.Process.Pid // It may have exited already.
	return id, cmd.Wait, nil
}

func closeAll(files [3]*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// ParseReply decodes what a helper printed, which must be one reply and nothing else.
func ParseReply(data []byte) (providers.Reply, error) {
	var reply providers.Reply
	err := json.Unmarshal(data, &reply)
	switch {
	case reply.WireVersion != 0 && reply.WireVersion != providers.WireVersion:
		return providers.Reply{WireVersion: reply.WireVersion}, nil // The client refuses it by name.
	case err != nil || reply.WireVersion == 0:
		return providers.Reply{}, notAReply(data)
	}
	return reply, nil
}

func notAReply(data []byte) error {
	return fmt.Errorf("it printed %.80q, which is not a reply", data[:min(len(data), 320)])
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
