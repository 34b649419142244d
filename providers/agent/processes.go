package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// processes runs Turns and reaps all children, adopted orphans included.
type processes struct {
	dir string
	// marker is in the environment of everything that a Turn starts.
	marker string
	frozen []int

	mu      sync.Mutex
	waiting map[int]func(syscall.WaitStatus)
	// failed are the last of all the failures of orphans.
	failed   []Exit
	failures int
}

// Exit is how a process ended.
type Exit struct {
	PID      int `json:"pid"`
	ExitCode int `json:"exit_code"`
}

const keptFailures = 256

// failedOrphans returns what is kept of the failures after the first skip, and how many there have been.
func (p *processes) failedOrphans(skip int) (latest []Exit, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.failed[max(0, len(p.failed)-(p.failures-skip)):]), p.failures
}

func newProcesses(dir, boot string) *processes {
	p := &processes{dir: dir, marker: "WAKEPROOF_WORKLOAD=" + boot, waiting: map[int]func(syscall.WaitStatus){}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			p.reap()
		}
	}()
	return p
}

func (p *processes) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if waiter, ok := p.waiting[pid]; ok {
			waiter(status)
			delete(p.waiting, pid)
		} else if code := exitCode(status); code != 0 {
			p.failed = append(p.failed[max(0, len(p.failed)+1-keptFailures):], Exit{pid, code})
			p.failures++
		}
	}
}

func (p *processes) Start(turn Turn, env map[string]string, finish func(providers.Result)) {
	out := providers.Output{Stdout: providers.Capped{Limit: MaxOutput}, Stderr: providers.Capped{Limit: MaxOutput}}
	wait, err := p.launch(turn, env, &out)
	if err != nil {
		finish(NotStarted(turn.Command, err))
		return
	}
	go func() { finish(out.Result(wait())) }()
}

// NotStarted is the result that a shell would give for a command that it could not start.
func NotStarted(cmd providers.Command, err error) providers.Result {
	code := 126
	if errors.Is(err, fs.ErrNotExist) {
		code = 127
	}
	return providers.Result{ExitCode: code, Stderr: fmt.Appendf(nil, "%s: %v\n", cmd.Argv[0], err)}
}

// NewRunner returns a function that runs commands for a guest's init as the agent runs Turns. From
// now on it reaps every child of the process.
func NewRunner() func(cmd providers.Command, env map[string]string) providers.Result {
	p := newProcesses("/", "none")
	return func(cmd providers.Command, env map[string]string) providers.Result {
		out := providers.NewOutput()
		wait, err := p.launch(Turn{Command: cmd}, env, out)
		if err != nil {
			return NotStarted(cmd, err)
		}
		return out.Result(wait())
	}
}

// launch starts the command. Once wait has returned its exit code, out is complete.
func (p *processes) launch(turn Turn, env map[string]string, out *providers.Output) (wait func() int, err error) {
	outR, outW, err1 := os.Pipe()
	errR, errW, err2 := os.Pipe()
	defer closeAll(outW, errW)
	var pid int
	var exited <-chan syscall.WaitStatus
	if err = cmp.Or(err1, err2); err == nil {
		pid, exited, err = p.spawn(turn.Command, p.dir, env, outW, errW)
	}
	if err != nil {
		closeAll(outR, errR)
		return nil, err
	}
	endOut, endErr := collect(outR, &out.Stdout), collect(errR, &out.Stderr)
	return func() int {
		code, timedOut := awaitExit(pid, exited, turn.Timeout)
		endOut(io.Discard)
		endErr(io.Discard)
		if timedOut {
			fmt.Fprintf(&out.Stderr, "wakeproof-guest: the Turn was killed after %s\n", turn.Timeout)
		}
		return code
	}, nil
}

// spawn starts a command in a session of its own, and feeds it its input until it exits.
func (p *processes) spawn(command providers.Command, dir string, env map[string]string, stdout, stderr *os.File) (int, <-chan syscall.WaitStatus, error) {
	if err := guestjob.LoadEnv(); err != nil {
		return 0, nil, err
	}
	path, err := lookPath(command.Argv[0], cmp.Or(env["PATH"], os.Getenv("PATH"), defaultPath), dir)
	if err != nil {
		return 0, nil, err
	}
	inR, inW, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer inR.Close()
	cmd := exec.Cmd{
		Path: path, Args: command.Argv, Dir: dir, Env: append([]string{"PATH=" + defaultPath}, os.Environ()...),
		Stdin: inR, Stdout: stdout, Stderr: stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, p.marker)

	p.mu.Lock() // The reaper must not see the exit before it knows who waits for it.
	defer p.mu.Unlock()
	if err := cmd.Start(); err != nil {
		inW.Close()
		return 0, nil, err
	}
	pid, exited := cmd.Process.Pid, make(chan syscall.WaitStatus, 1)
	p.waiting[pid] = func(status syscall.WaitStatus) {
		inW.Close()
		exited <- status
	}
	_ = cmd.Process.Release()
	go func() {
		_, _ = inW.Write(command.Stdin) // A command need not read its input.
		inW.Close()
	}()
	return pid, exited, nil
}

func awaitExit(pid int, exited <-chan syscall.WaitStatus, timeout time.Duration) (code int, timedOut bool) {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case status := <-exited:
		return exitCode(status), false
	case <-expired:
		_ = syscall.Kill(-pid, syscall.SIGKILL)
		return exitCode(<-exited), true
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// collect copies a pipe to w until end is called, which takes what the pipe holds just then.
// Background processes may keep the pipe, so what comes later is copied to rest: closing it would
// kill them, and leaving it would block them.
func collect(pipe *os.File, w io.Writer) (end func(rest io.Writer)) {
	stopped := make(chan struct{})
	go func() {
		_, _ = io.Copy(w, pipe)
		close(stopped)
	}()
	return func(rest io.Writer) {
		_ = pipe.SetReadDeadline(time.Unix(1, 0))
		<-stopped
		_ = pipe.SetReadDeadline(time.Time{})
		var pending uint32
		if raw, err := pipe.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { pending, _ = unix.IoctlGetUint32(int(fd), unix.TIOCINQ) })
		}
		_, _ = io.CopyN(w, pipe, int64(pending))
		go func() {
			_, _ = io.Copy(rest, pipe)
			pipe.Close()
		}()
	}
}

// lookPath is exec.LookPath for the Turn's PATH and directory rather than the agent's.
func lookPath(name, path, workDir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(workDir, dir)
		}
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("not in PATH: %w", fs.ErrNotExist)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
