package reaper

import (
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// controlFD is the reaper's end of Reaper.control.
const controlFD = 3

// Any program that can start a reaper can thus be one, a user's own test included.
func init() {
	if len(os.Args) == 1 && os.Args[0] == proc.ReaperName {
		syscall.CloseOnExec(controlFD)
		if unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil {
			syscall.Exit(1)
		}
		reap()
		syscall.Exit(0)
	}
}

// call is one command, as the reaper sees it.
type call struct {
	request
	streams []*os.File
	socket  *os.File
	reports *gob.Encoder
}

// reap starts and waits in one goroutine, so that no child is waited for before it is known.
// Reports are not checked: a caller that has gone needs none.
func reap() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	calls, running := make(chan call), map[int]call{}
	go receive(calls)
	for {
		select {
		case c, open := <-calls:
			if !open {
				calls = nil
			} else if pid := c.start(); pid != 0 {
				running[pid] = c
			}
		case <-exits:
		}
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
			if errors.Is(err, syscall.ECHILD) && calls == nil {
				return
			} else if pid <= 0 {
				break
			}
			if c, ok := running[pid]; ok {
				_ = c.reports.Encode(report{Status: status})
				_ = c.socket.Close()
				delete(running, pid)
			}
		}
	}
}

func receive(calls chan<- call) {
	defer close(calls)
	for {
		rights := make([]byte, unix.CmsgSpace(4*4))
		_, n, _, _, err := unix.Recvmsg(controlFD, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		messages, _ := unix.ParseSocketControlMessage(rights[:max(n, 0)])
		if len(messages) == 0 {
			_ = unix.Close(controlFD)
			return
		}
		fds, _ := unix.ParseUnixRights(&messages[0])
		var files []*os.File
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "call"))
		}
		var c call
		if len(files) != 4 || gob.NewDecoder(files[0]).Decode(&c.request) != nil {
			closeAll(files)
			continue
		}
		c.socket, c.reports, c.streams = files[0], gob.NewEncoder(files[0]), files[1:]
		calls <- c
	}
}

// start returns 0 if the command could not be started.
func (c call) start() int {
	defer closeAll(c.streams)
	pid, err := syscall.ForkExec(c.Path, c.Args, &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: []uintptr{c.streams[0].Fd(), c.streams[1].Fd(), c.streams[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		_ = c.reports.Encode(report{Errno: errno})
		_ = c.socket.Close()
		return 0
	}
	id, _ := proc.Identify(pid)
	id.PID = pid // It may have exited already.
	_ = c.reports.Encode(report{ID: id})
	return pid
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
