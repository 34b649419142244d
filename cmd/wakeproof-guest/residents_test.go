package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
)

func (l live) startResident(name, script string) agent.ResidentStatus {
	l.Helper()
	status, err := agent.Client{Exec: l.Exec}.Start(l.Context(), agent.Resident{Name: name, Command: shell(script).Command})
	l.want(err, nil)
	return status
}

func (l live) awaitResident(name string) (status agent.ResidentStatus) {
	l.Helper()
	l.eventually(name+" exits", func() bool {
		var err error
		status, err = l.Resident(l.Context(), name)
		l.want(err, nil)
		return status.Exited
	})
	return status
}

func TestAResidentStartsOnceAndKeepsTheEndOfItsOutput(t *testing.T) {
	l := startAgent(t)
	const script = `echo ran >>count; head -c 500000 /dev/zero; echo "$GREETING" >&2; exit 7`
	l.startResident("noisy", script)
	status := l.awaitResident("noisy")
	if status.ExitCode != 7 || len(status.Log) != agent.MaxLog || !bytes.HasSuffix(status.Log, []byte("\x00hello\n")) {
		t.Errorf("exit code %d, and a log of %d bytes", status.ExitCode, len(status.Log))
	}
	if again := l.startResident("noisy", script); !again.Exited || l.read("count") != "ran" {
		t.Errorf("a repeated start ran it again: %q", l.read("count"))
	}

	missing, err := l.Start(t.Context(), agent.Resident{Name: "missing", Command: providers.Command{Argv: []string{"no-such-program"}}})
	if err != nil || !missing.Exited || missing.ExitCode != 127 || !bytes.Contains(missing.Log, []byte("no-such-program")) {
		t.Errorf("a missing program: %+v, %v", missing, err)
	}
	_, err = l.Resident(t.Context(), "never")
	l.want(err, agent.ErrNotFound)
	_, err = l.Start(t.Context(), agent.Resident{Name: "empty"})
	l.want(err, agent.ErrBadRequest)
}

func TestAResidentStartedInATurnIsFrozenWhileParked(t *testing.T) {
	l := startAgent(t)
	self := l.run(shell(`readlink /proc/$PPID/exe`)).Stdout
	inTurn := agent.Client{Exec: func(_ context.Context, cmd providers.Command) (providers.Result, error) {
		turn := shell("")
		turn.Command = providers.Command{Argv: []string{strings.TrimSpace(string(self)), cmd.Argv[1]}, Stdin: cmd.Stdin}
		return l.run(turn), nil
	}}
	status, err := inTurn.Start(t.Context(), agent.Resident{Name: "sleeper", Command: shell("exec sleep 600").Command})
	l.want(err, nil)
	stopped := func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", status.PID))
		return bytes.Contains(stat, []byte(") T "))
	}

	suspension := agent.Suspension{Number: 1, Secret: agent.NewSecret()}
	l.want(l.Park(t.Context(), suspension), nil)
	if !stopped() {
		t.Error("the resident runs in a parked guest")
	}
	_, err = l.Start(t.Context(), agent.Resident{Name: "late", Command: shell("true").Command})
	l.want(err, agent.ErrParked)
	l.want(l.Activate(t.Context(), suspension, 1), nil)
	l.eventually("the resident runs on", func() bool { return !stopped() })

	l.want(syscall.Kill(status.PID, syscall.SIGKILL), nil)
	if code := l.awaitResident("sleeper").ExitCode; code != 137 {
		t.Errorf("exit code %d after SIGKILL", code)
	}
}
