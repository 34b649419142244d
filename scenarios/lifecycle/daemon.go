package lifecycle

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// restartDaemon runs the target's script for that, if it has one. The daemon is the user's, so it
// gets none of the run's markers, and no pipe that would break when the run ends.
func restartDaemon(ctx context.Context, s *runner.Session, r *runner.Result) error {
	t := s.Install.Target
	if t.Daemon.Restart == "" {
		return nil
	}
	dir, err := s.Work.TempDir("daemon")
	if err != nil {
		return runner.Host.Own(err)
	}
	log, err := os.Create(filepath.Join(dir, "restart.log"))
	if err != nil {
		return runner.Host.Own(err)
	}
	defer log.Close()
	s.AddLogs(dir)
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	// The script travels on standard input, because other users can read arguments.
	cmd := exec.CommandContext(ctx, "sh", "-c", `eval "$(cat)"`, "restart")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(t.Daemon.Restart), log, log
	if cmd.SysProcAttr = (&syscall.SysProcAttr{Setsid: true}); t.File != "" {
		cmd.Dir = filepath.Dir(t.File)
	}
	r.Eventf("harness", "restarts the runtime's daemon")
	if err := cmd.Run(); err != nil {
		return runner.Undecidedf(runner.Helper, "daemon.restart failed (%w); its output is in the evidence", cmp.Or(ctx.Err(), err))
	}
	r.Detail = "the runtime's daemon was restarted too"
	return nil
}
