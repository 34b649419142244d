package guestinit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
)

// Main never returns. If it exits, the kernel panics and QEMU ends, with the cause on the console.
func Main() {
	err := boot()
	if err == nil {
		_ = os.Setenv("HOME", "/root")
		s := server{run: agent.NewRunner()}
		failed := make(chan error)
		for i := range port.Count {
			go func() { failed <- s.serve(i + 1) }()
		}
		err = <-failed
	}
	fmt.Fprintln(os.Stderr, "wakeproof init:", err)
	os.Exit(1)
}

type server struct {
	run func(providers.Command, map[string]string) providers.Result
}

func (s server) serve(number int) error {
	f, err := openPort(number)
	if err != nil {
		return err
	}
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var writing sync.Mutex
	return port.Receive(patientReader{raw}, func(req port.Request) bool {
		go func() {
			reply := port.Reply{ID: req.ID, Result: s.answer(req)}
			writing.Lock()
			defer writing.Unlock()
			_ = port.Send(f, reply) // The caller has a deadline.
		}()
		return true
	})
}

// openPort waits for the port, which the kernel adds only when QEMU has announced it.
func openPort(number int) (*os.File, error) {
	for ; ; time.Sleep(2 * time.Millisecond) {
		found, _ := filepath.Glob(fmt.Sprintf("/dev/vport*p%d", number))
		if len(found) == 0 {
			continue
		}
		f, err := os.OpenFile(found[0], os.O_RDWR, 0)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENXIO) {
			return f, err
		}
	}
}

// patientReader waits for the next caller where a port, with nobody on the host's end, reads as ended.
type patientReader struct{ raw syscall.RawConn }

func (r patientReader) Read(p []byte) (n int, err error) {
	waitErr := r.raw.Read(func(fd uintptr) bool {
		n, err = syscall.Read(int(fd), p)
		return n > 0 || err != nil && !errors.Is(err, syscall.EAGAIN)
	})
	return max(n, 0), errors.Join(waitErr, err)
}

func (s server) answer(req port.Request) providers.Result {
	argv := req.Command.Argv
	switch {
	case len(argv) == 0:
		return providers.Result{}
	case req.Detach:
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, os.Environ()
		for name, value := range req.Env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		if err := cmd.Start(); err != nil {
			return agent.NotStarted(req.Command, err)
		}
		return providers.Result{}
	case slices.Equal(argv, []string{providers.GuestBinary, "call"}):
		// This is that program already, and under emulation starting it again costs more than a resume.
		out := providers.NewOutput()
		if err := agent.Call(bytes.NewReader(req.Command.Stdin), &out.Stdout); err != nil {
			fmt.Fprintln(&out.Stderr, "wakeproof-guest:", err)
			return out.Result(1)
		}
		return out.Result(0)
	default:
		return s.run(req.Command, req.Env)
	}
}
