// Package reaper starts processes so that none of their descendants can get out of sight. A reaper
// is a small process, run from this same executable, that Linux makes the parent of every orphan
// below it. It stays until the last of them has exited, even if its creator was killed, so
// proc.Family finds them all by the reaper's environment, whatever they did to their own.
//
// Unlike a cgroup, this needs no rights, and a runtime that moves its guests into cgroups of its
// own does not escape it.
package reaper

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// Reaper starts any number of commands, so that only the first pays for starting the reaper itself.
type Reaper struct {
	// Env is the reaper's environment: the markers by which it is to be found.
	Env []string

	mu sync.Mutex
	// control is nil while there is no process.
	control *os.File
}

// Child is a command that a Reaper has started, in a session of its own.
type Child struct {
	proc.ID
	call    *os.File
	reports *gob.Decoder
}

// request follows the descriptors of a call, on the call's own socket.
type request struct {
	Path, Dir string
	Args, Env []string
}

// report comes twice: when the command has started or failed to, and when it has ended.
type report struct {
	ID     proc.ID
	Errno  syscall.Errno
	Status syscall.WaitStatus
}

// Start runs the Path, Args, Dir and environment of cmd, on three streams that the caller may then close.
func (r *Reaper) Start(cmd *exec.Cmd, streams [3]*os.File) (*Child, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	ours, theirs, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, providers.OwnerHost.Own(err)
	}
	err = r.send(unix.UnixRights(int(theirs.Fd()), int(streams[0].Fd()), int(streams[1].Fd()), int(streams[2].Fd())))
	_ = theirs.Close()
	child := &Child{call: ours, reports: gob.NewDecoder(ours)}
	var started report
	if err == nil {
		err = errors.Join(gob.NewEncoder(ours).Encode(request{cmd.Path, cmd.Dir, cmd.Args, cmd.Environ()}), child.reports.Decode(&started))
	}
	if err != nil {
		err = providers.OwnerHost.Errorf("starting %s under a reaper: %w", cmd.Path, err)
	} else if started.Errno != 0 {
		err = &os.PathError{Op: "fork/exec", Path: cmd.Path, Err: started.Errno}
	}
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	child.ID = started.ID
	return child, nil
}

func (r *Reaper) send(rights []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	send := func() error { return unix.Sendmsg(int(r.control.Fd()), []byte{0}, rights, nil, unix.MSG_NOSIGNAL) }
	if r.control != nil {
		if send() == nil {
			return nil
		}
		r.release() // It was ended along with its family.
	}
	ours, theirs, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{proc.ReaperName}, Env: append([]string{"GOMAXPROCS=1"}, r.Env...),
		ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return errors.Join(err, ours.Close())
	}
	go func() { _ = cmd.Wait() }()
	r.control = ours
	return send()
}

// Release lets the reaper exit once all below it have. A later Start makes another.
func (r *Reaper) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release()
}

func (r *Reaper) release() {
	if r.control != nil {
		_ = r.control.Close()
		r.control = nil
	}
}

func socketPair(kind int) (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(pair[0]), "reaper"), os.NewFile(uintptr(pair[1]), "reaper"), nil
}

// Wait returns once the command has ended, with an ExitError unless it exited 0.
func (c *Child) Wait() error {
	defer c.call.Close()
	var ended report
	if err := c.reports.Decode(&ended); err != nil {
		return providers.OwnerHost.Errorf("the reaper of process %d was killed", c.PID)
	}
	if ended.Status != 0 {
		return ExitError{ended.Status}
	}
	return nil
}

// ExitError is how a Child ended.
type ExitError struct{ status syscall.WaitStatus }

// ExitCode is -1 after a signal.
func (e ExitError) ExitCode() int { return e.status.ExitStatus() }

func (e ExitError) Error() string {
	if e.status.Signaled() {
		return "signal: " + e.status.Signal().String()
	}
	return fmt.Sprint("exit status ", e.ExitCode())
}
