// Package proc finds and ends host processes by an identity that PID reuse cannot confuse.
// It signals only the processes that it is handed.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ID is one process, on one boot of the host.
type ID struct {
	PID   int    `json:"pid"`
	Start string `json:"start"`
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// Identify returns the process that has the PID now. It reports false if there is none; a zombie
// whose threads have all ended holds nothing any more, and counts as none.
func Identify(pid int) (ID, bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return ID{}, false
	}
	stat, err := p.Stat()
	if err != nil || (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1 {
		return ID{}, false
	}
	return ID{PID: pid, Start: fmt.Sprintf("%s/%d", bootID(), stat.Starttime)}, true
}

// Alive reports whether the process still runs.
func (id ID) Alive() bool {
	now, ok := Identify(id.PID)
	return ok && now == id
}

// Signal sends a signal, unless the process has exited.
func (id ID) Signal(sig unix.Signal) error {
	return id.withHandle(func(fd int) error { return unix.PidfdSendSignal(fd, sig, nil, 0) })
}

// Wait returns once the process has exited and its memory is freed.
func (id ID) Wait(ctx context.Context) error {
	return id.withHandle(func(fd int) error {
		for ctx.Err() == nil {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 50)
			if n > 0 || err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
		}
		return fmt.Errorf("process %d has not exited: %w", id.PID, context.Cause(ctx))
	})
}

// Kill ends the process and confirms its exit.
func (id ID) Kill(ctx context.Context) error {
	if err := id.Signal(unix.SIGKILL); err != nil {
		return fmt.Errorf("killing process %d: %w", id.PID, err)
	}
	return id.Wait(ctx)
}

// withHandle checks the identity after opening the handle, which then cannot mean another process.
func (id ID) withHandle(do func(pidfd int) error) error {
	if !id.Alive() {
		return nil
	}
	fd, err := unix.PidfdOpen(id.PID, 0)
	if err == nil {
		defer unix.Close(fd)
	}
	if !id.Alive() {
		return nil
	}
	if err == nil {
		err = do(fd)
	}
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}
