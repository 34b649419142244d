// Package daemon runs the servers that wakeproof needs for itself, such as PostgreSQL, and that
// must not outlive it. Their trouble is the host's, never a target's.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

const (
	// stopTime is how long a server gets to shut down before it is killed.
	stopTime = time.Minute
	// maxQuoted is how much of its log an error quotes.
	maxQuoted = 2000
)

// Spec describes a server.
type Spec struct {
	// Name is what errors call it.
	Name string
	Cmd  *exec.Cmd
	// Log, if set, is the file that its output is added to, unless Cmd sends that elsewhere.
	Log string
	// Orphaned is the signal that it gets when this process dies.
	Orphaned syscall.Signal
}

// Process is a running server.
type Process struct {
	spec   Spec
	exited chan struct{}
	status error
}

type markerKey struct{}

// Marked returns a context under which Start adds an entry, NAME=value, to a server's environment.
func Marked(ctx context.Context, entry string) context.Context {
	return context.WithValue(ctx, markerKey{}, entry)
}

// Start runs the server in a session of its own, where it outlasts a Ctrl-C for as long as its clients need it.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	cmd := spec.Cmd
	if spec.Log != "" {
		log, err := os.OpenFile(spec.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
		if err != nil {
			return nil, providers.OwnerHost.Errorf("%s did not start: %w", spec.Name, err)
		}
		defer log.Close()
		cmd.Stdout, cmd.Stderr = cmp.Or(cmd.Stdout, io.Writer(log)), cmp.Or(cmd.Stderr, io.Writer(log))
	}
	if marker, ok := ctx.Value(markerKey{}).(string); ok {
		cmd.Env = append(cmd.Environ(), marker)
	}
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pdeathsig = true, false, spec.Orphaned

	p, started := &Process{spec: spec, exited: make(chan struct{})}, make(chan error)
	go func() {
		// Pdeathsig follows the thread that forked, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		started <- cmd.Start()
		p.status = cmd.Wait()
	}()
	if err := <-started; err != nil {
		return nil, providers.OwnerHost.Errorf("%s did not start: %w", spec.Name, err)
	}
	return p, nil
}

// Exited is closed once the server has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Err is nil while the server runs, and then says how it ended.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		return providers.OwnerHost.Errorf("%s has ended (%w)%s", p.spec.Name, cmp.Or(p.status, errors.New("exit status 0")), LastWords(p.spec.Log))
	default:
		return nil
	}
}

// Stop sends the signal and waits for the server's end. It kills one that takes too long.
func (p *Process) Stop(signal syscall.Signal) {
	_ = p.spec.Cmd.Process.Signal(signal) // It fails only if the server has ended.
	defer time.AfterFunc(stopTime, func() { _ = p.spec.Cmd.Process.Kill() }).Stop()
	<-p.exited
}

// Await returns nil once try does, or its last error when ctx ends or giveUp is closed.
func Await(ctx context.Context, giveUp <-chan struct{}, try func(context.Context) error) error {
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-giveUp:
			return err
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// LastWords is the end of a log, as the last clause of an error. It is empty if there is none.
func LastWords(log string) string {
	f, err := os.Open(log)
	if err != nil {
		return ""
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(f, max(size-maxQuoted, 0), maxQuoted))
	if len(tail) == 0 {
		return ""
	}
	return fmt.Sprint("; its log ends with: ", strings.TrimSpace(string(tail)))
}
