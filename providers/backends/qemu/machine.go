package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/providers/internal/socket"
)

// machine is one QEMU process and its files.
type machine struct{ helper.Ref }

// A monitor serves one client at a time, and an observer must not wait for a mutation.
const (
	controlSocket = "control"
	statusSocket  = "status"
)

func portSocket(i int) string { return fmt.Sprintf("port-%d", i) }

// sockets lists what launch hands to QEMU, as descriptors 3 and up.
func sockets() []string {
	names := []string{controlSocket, statusSocket}
	for i := range port.Count {
		names = append(names, portSocket(i))
	}
	return names
}

func (m machine) dir() string             { return filepath.Join(m.ScratchDir(), fmt.Sprint(m.Generation)) }
func (m machine) path(name string) string { return filepath.Join(m.dir(), name) }
func (m machine) makeDir() error          { return os.MkdirAll(m.dir(), 0o700) }

// console is shared by all generations, so that it is still there when one has been removed.
func (m machine) console() string { return filepath.Join(m.ScratchDir(), "console.log") }

func (m machine) listen(name string) (*os.File, error) {
	address, release, err := socket.Address(m.path(name))
	if err != nil {
		return nil, err
	}
	defer release()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}

// launch starts QEMU on sockets that listen already, so that no client has to poll for them.
func (b *Backend) launch(ctx context.Context, m machine, args []string) error {
	enter, err := m.startNetwork(ctx)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(m.path("qemu.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: slices.Concat([]string{launcherName}, enter, []string{b.config.Runtime}, args),
		Dir: "/", Stdout: log, Stderr: log, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	for _, name := range sockets() {
		f, err := m.listen(name)
		if err != nil {
			return err
		}
		defer f.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, f)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// If this helper dies before the record is written, recovery finds QEMU by its environment.
	id, _ := proc.Identify(cmd.Process.Pid)
	exit := make(chan syscall.WaitStatus, 1)
	b.exit = exit
	go func() {
		if _ = cmd.Wait(); cmd.ProcessState != nil {
			exit <- cmd.ProcessState.Sys().(syscall.WaitStatus)
		}
	}()
	return writeJSON(m.path("process.json"), id)
}

// confirmStart returns once QEMU has accepted its arguments. Behind a wrapper that does not exec,
// QEMU is a descendant of what launch started, and takes its place as the process to capture and kill.
func (m machine) confirmStart(mon *monitor) error {
	launched, err := m.process()
	if err != nil {
		return err
	}
	type cpu struct {
		Thread int `json:"thread-id"`
	}
	cpus, err := query[[]cpu](mon, "query-cpus-fast", nil, nil)
	if err != nil || len(cpus) == 0 {
		return err
	}
	pid := processOf(cpus[0].Thread)
	if pid == launched.PID {
		return nil
	}
	for ancestor := pid; ancestor != launched.PID; ancestor = parentOf(ancestor) {
		if ancestor == 0 {
			return errors.New("QEMU is not among the runtime's processes: a wrapper must not detach it, or give it a PID namespace")
		}
	}
	id, _ := proc.Identify(pid)
	// Observers read the record meanwhile.
	return errors.Join(writeJSON(m.path("process.new"), id), os.Rename(m.path("process.new"), m.path("process.json")))
}

// processOf and parentOf return 0 for what does not exist.
func processOf(thread int) int {
	p, err := procfs.NewProc(thread)
	if err != nil {
		return 0
	}
	status, _ := p.NewStatus()
	return status.TGID
}

func parentOf(pid int) int {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := p.Stat()
	return stat.PPID
}

// process returns the zero ID, which is never alive, if QEMU was not started.
func (m machine) process() (proc.ID, error) {
	var id proc.ID
	data, err := os.ReadFile(m.path("process.json"))
	// The record is not synced. It is empty after a power loss, which QEMU does not outlive either.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return id, nil
	} else if err != nil {
		return id, err
	}
	return id, json.Unmarshal(data, &id)
}

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
