package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/ports"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// NewPublished is New with the workload's port published, if it has a client. Only one compute of
// such a sandbox can run at a time.
func NewPublished(s *runner.Session) (*Sandbox, error) {
	w := s.Install.Target.Workload
	if w.Client == "" {
		return New(s)
	}
	if err := s.Lacks(target.Network); err != nil {
		return nil, err
	}
	b, err := New(s)
	if err != nil {
		return nil, err
	}
	b.port, b.portHold, err = ports.Reserve()
	b.Spec.Network = &providers.Network{Publish: []providers.PublishedPort{{Transport: providers.TCP, Host: b.port, Guest: w.Port}}}
	return b, err
}

// notFound is a shell's exit code for a program that it cannot find.
const notFound = 127

// client runs the user's client on this host, once, and ends whatever that leaves in its process group.
func (w *Workload) client(ctx context.Context) error {
	if w.port == 0 {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, w.target.Timeout)
	defer cancel()
	// The script travels on standard input, because other users can read arguments.
	cmd := exec.CommandContext(patience, "sh", "-c", `eval "$(cat)"`, "client")
	if w.target.File != "" {
		cmd.Dir = filepath.Dir(w.target.File)
	}
	output := providers.Capped{Limit: providers.MaxStream}
	cmd.Env = append(cmd.Environ(), fmt.Sprint("WP_HOST=", providers.Loopback), fmt.Sprint("WP_PORT=", w.port), fmt.Sprint("WP_TURN=", w.turns))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(w.target.Workload.Client), &output, &output
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	if err := cmd.Start(); err != nil {
		return runner.Host.Errorf("starting the workload's client: %w", err)
	}
	err := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // The group is usually empty.
	how := fmt.Sprintf("it exited %d", cmd.ProcessState.ExitCode())
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case cmd.ProcessState.ExitCode() == notFound:
		return runner.Host.Errorf("the workload's client needs a program that this host lacks: %s", lastWords(ctx, output.Bytes))
	case patience.Err() != nil:
		how = fmt.Sprintf("it did not end within %s", w.target.Timeout)
	case !cmd.ProcessState.Exited():
		how = "it ended by " + cmd.ProcessState.String()
	}
	failed := scriptError{"client", fmt.Sprintf("%s, ending with %q", how, lastWords(ctx, output.Bytes)), output.Bytes}
	return w.failure(ctx, "the workload's client to exit 0", failed)
}
