package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/fixtures/testkit/bareguest"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
)

// live is a real agent process on the bare host.
type live struct {
	agent.Client
	*testing.T
	workspace string
}

func startAgent(t *testing.T) live {
	t.Parallel()
	guest := bareguest.New(t)
	l := live{agent.Client{Exec: guest.Exec, Credential: agent.NewSecret()}, t, guest.Workspace}
	guest.StartAgent(t)
	l.want(l.Enrol(t.Context(), 1, map[string]string{"GREETING": "hello"}), nil)
	return l
}

func (l live) want(got, wanted error) {
	l.Helper()
	if !errors.Is(got, wanted) {
		l.Fatalf("got %v, want %v", got, wanted)
	}
}

func shell(script string) agent.Turn {
	return agent.Turn{ID: agent.TurnID(agent.NewSecret()), Command: providers.Command{Argv: []string{"sh", "-c", script}}}
}

func (l live) run(turn agent.Turn) providers.Result {
	l.Helper()
	result, err := l.Turn(l.Context(), turn, time.Minute)
	if err != nil || result == nil {
		l.Fatalf("got %v, %v", result, err)
	}
	return *result
}

func (l live) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(l.workspace, name))
	return strings.TrimSpace(string(data))
}

func (l live) eventually(what string, holds func() bool) {
	l.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			l.Fatalf("never saw that %s", what)
		}
	}
}

// state is the letter in /proc, or "" for a process that is gone.
func state(pid string) string {
	data, _ := os.ReadFile("/proc/" + pid + "/stat")
	_, rest, _ := strings.Cut(string(data), ") ")
	letter, _, _ := strings.Cut(rest, " ")
	return letter
}

func TestTurnResults(t *testing.T) {
	l := startAgent(t)
	echo := shell(`cat; echo " $GREETING $PWD"; echo oops >&2; exit 3`)
	echo.Command.Stdin = []byte("input")
	if got := l.run(echo); got.ExitCode != 3 || string(got.Stdout) != "input hello "+l.workspace+"\n" || string(got.Stderr) != "oops\n" {
		t.Errorf("got %d, %q, %q", got.ExitCode, got.Stdout, got.Stderr)
	}
	if got := l.run(agent.Turn{ID: "typo", Command: providers.Command{Argv: []string{"no-such-program"}}}); got.ExitCode != 127 {
		t.Errorf("a missing program: %+v", got)
	}
	flood := shell("head -c 5000000 /dev/zero; head -c 5000000 /dev/zero >&2")
	flood.Command.Stdin = make([]byte, agent.MaxInput)
	if got := l.run(flood); !got.Truncated || len(got.Stdout) != agent.MaxOutput || len(got.Stderr) != agent.MaxOutput || got.ExitCode != 0 {
		t.Errorf("a flood: %d and %d bytes, exit %d", len(got.Stdout), len(got.Stderr), got.ExitCode)
	}
	slow := shell("sleep 600")
	slow.Timeout = time.Millisecond
	if got := l.run(slow); got.ExitCode != 137 || !strings.Contains(string(got.Stderr), "killed after") {
		t.Errorf("a timeout: %+v", got)
	}
}

func TestTurnOutlivesItsCallerAndRunsOnce(t *testing.T) {
	l := startAgent(t)
	turn := shell("echo ran >>count; until [ -e go ]; do sleep 0.01; done; echo done")
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { _, _ = l.Turn(ctx, turn, time.Minute) }()
	l.eventually("the Turn started", func() bool { return l.read("count") != "" })
	hangUp()

	if result, err := l.Turn(t.Context(), turn, time.Millisecond); result != nil || err != nil {
		t.Fatalf("got %v, %v while it runs", result, err)
	}
	l.want(l.Park(t.Context(), agent.Suspension{Number: 1, Secret: "s"}), agent.ErrBusy)
	l.want(l.Upload(t.Context(), "go", nil), nil)
	result, err := l.Await(t.Context(), turn.ID, time.Minute)
	if err != nil || string(result.Stdout) != "done\n" || string(l.run(turn).Stdout) != "done\n" || l.read("count") != "ran" {
		t.Errorf("got %v, %v; count: %q", result, err, l.read("count"))
	}
	_, err = l.Await(t.Context(), "never sent", 0)
	l.want(err, agent.ErrUnknownTurn)
}

func TestBackgroundProcessNeitherBlocksNorDies(t *testing.T) {
	l := startAgent(t)
	got := l.run(shell(`(until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && echo ok >survived) & echo $! >pid; seq 10000`))
	if !strings.HasSuffix(string(got.Stdout), "\n10000\n") {
		t.Errorf("the output is cut at %d bytes", len(got.Stdout))
	}
	l.want(l.Upload(t.Context(), "go", nil), nil)
	l.eventually("it wrote to its old output", func() bool { return l.read("survived") == "ok" })
	l.eventually("the orphan was reaped", func() bool { return state(l.read("pid")) == "" })
}

func TestParkFreezesItsOwnWorkloadsOnly(t *testing.T) {
	l := startAgent(t)
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	l.want(bystander.Start(), nil)
	t.Cleanup(func() { _ = bystander.Wait() })
	l.run(shell(`
		setsid env -i sleep 600 & echo $! >daemon
		sleep 600 & kill -STOP $!; echo $! >paused
		(while :; do echo x >>ticks; /bin/true; done) &`))
	daemon, _ := strconv.Atoi(l.read("daemon"))
	defer syscall.Kill(daemon, syscall.SIGKILL) //nolint:errcheck // It dropped the marker that cleaning up goes by.
	l.eventually("one is stopped by its owner", func() bool { return state(l.read("paused")) == "T" })

	for n := range int64(5) {
		s := agent.Suspension{Number: n + 1, Secret: agent.NewSecret()}
		l.want(l.Park(t.Context(), s), nil)
		ticks := l.read("ticks")
		l.want(l.Prove(t.Context(), s), nil)
		if state(l.read("daemon")) != "T" || l.read("ticks") != ticks || state(strconv.Itoa(bystander.Process.Pid)) == "T" {
			t.Fatal("a workload runs while parked, or a bystander does not")
		}
		l.Credential = agent.NewSecret()
		l.want(l.Activate(t.Context(), s, providers.Generation(n+2)), nil)
		l.eventually("the workload runs again", func() bool { return l.read("ticks") != ticks })
		if state(l.read("daemon")) == "T" || state(l.read("paused")) != "T" {
			t.Fatal("waking did not put each process back as it was")
		}
	}
}

// A parent in vfork cannot stop until its child has called exec, so the child must not be stopped first.
func TestParkWhileAWorkloadSpawns(t *testing.T) {
	l := startAgent(t)
	l.run(shell(`mkfifo gate
		python3 -c 'import os; open("pid", "w").write(str(os.getpid())); os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)]); os.execlp("sleep", "sleep", "600")' &`))
	l.eventually("the workload started", func() bool { return l.read("pid") != "" })
	pid := l.read("pid")
	l.eventually("the parent waits for its child", func() bool {
		call, _ := os.ReadFile("/proc/" + pid + "/syscall")
		number, _, _ := strings.Cut(string(call), " ")
		return state(pid) == "D" && (number == strconv.Itoa(unix.SYS_CLONE3) || number == strconv.Itoa(unix.SYS_CLONE))
	})
	parked := make(chan error, 1)
	go func() { parked <- l.Park(t.Context(), agent.Suspension{Number: 1, Secret: "s"}) }()
	l.eventually("the parent is told to stop", func() bool {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		return strings.Contains(string(status), "ShdPnd:\t0000000000040000")
	})
	gate, err := os.OpenFile(filepath.Join(l.workspace, "gate"), os.O_RDWR, 0)
	l.want(err, nil)
	defer gate.Close()
	l.want(<-parked, nil)
}

func TestFilesStayInTheWorkspace(t *testing.T) {
	l := startAgent(t)
	ctx, outside := t.Context(), t.TempDir()
	l.run(shell(fmt.Sprintf("ln -s %s out; mkfifo fifo; mkdir a; touch a/script; chmod 755 a/script", outside)))
	l.want(l.Upload(ctx, "/workspace/a/b/c.txt", []byte("text")), nil)
	l.want(l.Upload(ctx, "a/script", make([]byte, agent.MaxInput)), nil)
	entries, err := l.List(ctx, "a")
	if err != nil || len(entries) != 2 || !entries[0].Mode.IsDir() || entries[1] != (agent.Entry{Name: "script", Size: agent.MaxInput, Mode: 0o755}) || l.read("a/b/c.txt") != "text" {
		t.Errorf("got %v, %v", entries, err)
	}
	for _, path := range []string{"../x", "a/../../x", outside + "/x", "/workspace/../x", "/workspace2/x", "out/x", "out", "", "a", "a/script/x", "nul\x00"} {
		if err := l.Upload(ctx, path, nil); !errors.Is(err, agent.ErrBadRequest) {
			t.Errorf("upload to %q: %v", path, err)
		}
	}
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Errorf("written outside: %v", left)
	}
	l.want(l.Upload(ctx, "big", make([]byte, agent.MaxInput+1)), agent.ErrBadRequest)
	for path, wanted := range map[string]error{"": nil, "/workspace": nil, "fifo": nil, "out": agent.ErrBadRequest, "absent": agent.ErrNotFound} {
		_, err := l.List(ctx, path)
		l.want(err, wanted)
	}
}

func TestCallWaitsForAStartingAgent(t *testing.T) {
	t.Parallel()
	guest, answered := bareguest.New(t), make(chan error)
	go func() {
		_, err := agent.Client{Exec: guest.Exec}.Ping(t.Context())
		answered <- err
	}()
	l := live{T: t}
	l.eventually("the call started", func() bool { return len(guest.PIDs()) > 0 })
	guest.StartAgent(t)
	l.want(<-answered, nil)
}
