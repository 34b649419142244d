package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

// Start leaves a process running in the guest, in the environment of a Turn. It needs no
// credential, so c.Exec may be a helper's or run Turns. A program that cannot be started is not an
// error, but a resident that has exited.
func (c Client) Start(ctx context.Context, r Resident) (ResidentStatus, error) {
	if len(r.Command.Stdin) > MaxInput {
		return ResidentStatus{}, errInputSize(len(r.Command.Stdin))
	}
	reply, err := c.do(ctx, Request{Op: OpStart, Resident: r})
	return reply.Resident, err
}

// Resident returns what has become of one. A guest that has booted since Start gives ErrNotFound.
func (c Client) Resident(ctx context.Context, name string) (ResidentStatus, error) {
	reply, err := c.do(ctx, Request{Op: OpResident, Resident: Resident{Name: name}})
	return reply.Resident, err
}

// Local is a client for a program in the guest.
func Local() Client { return local(startPatience) }

func local(patience time.Duration) Client {
	return Client{Exec: func(_ context.Context, cmd providers.Command) (providers.Result, error) {
		var out bytes.Buffer
		err := socket.Relay(patience, bytes.NewReader(cmd.Stdin), &out)
		return providers.Result{Stdout: out.Bytes()}, err
	}}
}

// Boot returns Status.Boot to a program in the guest, or "" if no agent answers.
func Boot() string {
	status, _ := local(0).Ping(context.Background())
	return status.Boot
}

// Spawn is for a program in the guest. Unless a process listens on the socket already, it has the
// agent start this same program with args, and waits until that listens.
func Spawn(s resident.Socket, args ...string) error {
	if s.Listening() {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, agent := context.Background(), Local()
	r := Resident{Name: string(s) + " " + rand.Text(), Command: providers.Command{Argv: append([]string{self}, args...)}, Dir: "/"}
	status, err := agent.Start(ctx, r)
	for pause := time.Millisecond; err == nil && !s.Listening(); pause = min(2*pause, 50*time.Millisecond) {
		if status.Exited {
			return fmt.Errorf("the %s process exited %d: %.500q", s, status.ExitCode, bytes.TrimSpace(status.Log))
		}
		time.Sleep(pause)
		status, err = agent.Resident(ctx, r.Name)
	}
	return err
}
