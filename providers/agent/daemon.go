package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/pages"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

const socket resident.Socket = "agent"

// WorkspaceEnv names a variable that moves the workspace, for an agent on a bare host.
const WorkspaceEnv = "WAKEPROOF_GUEST_WORKSPACE"

// startPatience is how long a call waits for an agent that is still starting.
const startPatience = 20 * time.Second

// guest is the real Effects.
type guest struct {
	workspace
	*processes
	residents
	kernel
}

// Run is `wakeproof-guest agent`. It returns only on failure. It reaps every child of the process,
// so it cannot share one with other code that starts commands.
func Run() error {
	dir := cmp.Or(os.Getenv(WorkspaceEnv), providers.GuestWorkspace)
	listener, err := socket.Listen()
	if err != nil {
		return fmt.Errorf("is another agent running? %w", err)
	}
	if err := pages.Hold(); err != nil {
		return err
	}
	// Where the root is read-only and nothing is mounted, pings must still be answered; work fails
	// with the cause.
	_ = os.MkdirAll(dir, 0o755)
	workspace(dir).discardAll()
	// This keeps daemons that Turns start among our descendants. gVisor lacks it; see workloads.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

	boot := rand.Text()
	children := newProcesses(dir, boot)
	machine := NewMachine(boot, guest{workspace: workspace(dir), processes: children, residents: residents{children, map[string]*residentProcess{}}})
	return resident.Serve(listener, func(in io.Reader, out io.Writer) error {
		return machine.serve(context.Background(), in, out)
	})
}

// Call is `wakeproof-guest call`: it carries one request to the agent, and the reply back.
func Call(in io.Reader, out io.Writer) error { return socket.Relay(startPatience, in, out) }
