package leaktest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/reports"
)

// run is a qualification on gVisor that the test disturbs.
type run struct {
	*testing.T
	*exec.Cmd
	out, work, marker string
}

func newRun(t *testing.T, args ...string) run {
	r := run{T: t, out: t.TempDir(), work: t.TempDir(), marker: "TEST_RUN=" + providers.NewID()}
	args = append([]string{"qualify", "--target", "gvisor", "--set", "challenge=1MiB", "--out", r.out, "--work-dir", r.work}, args...)
	r.Cmd = exec.Command(testkit.Binary(t, "wakeproof"), args...)
	r.Env = append(os.Environ(), r.marker)
	t.Cleanup(func() { testkit.Run(t, 0, "clean", "--work-dir", r.work) })
	return r
}

// await returns once there is a guest.
func (r run) await() {
	for {
		if found, _ := filepath.Glob(r.work + "/*/allocations/*.json"); len(found) > 0 {
			return
		} else if _, alive := proc.Identify(r.Process.Pid); !alive {
			r.Fatal("the run ended without a guest")
		}
		time.Sleep(time.Millisecond)
	}
}

func (r run) expectEnd(exit int) {
	r.Helper()
	if err := r.Wait(); r.ProcessState.ExitCode() != exit {
		r.Errorf("%v, want exit status %d", err, exit)
	}
	processes, err := proc.Family(r.marker)
	if files, _ := os.ReadDir(r.work); err != nil || len(processes)+len(files) > 0 {
		r.Errorf("left behind: processes %v, files %v, %v", processes, files, err)
	}
}

func TestARunWhoseReaderHasGoneLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRun(t, "--check", "ram-challenge/memory")
	reader, writer, err := os.Pipe()
	r.Stdout, r.Stderr = writer, writer
	if err := errors.Join(err, r.Start(), writer.Close()); err != nil {
		t.Fatal(err)
	}
	r.await()
	_ = reader.Close()
	r.expectEnd(0)
}

func TestTheDeathOfOurOwnServerIsNotTheTargetsFault(t *testing.T) {
	for name, is := range map[string]func(args []string) bool{
		"PostgreSQL":    func(args []string) bool { return filepath.Base(args[0]) == "postgres" },
		"control plane": func(args []string) bool { return slices.Contains(args, controlplane.ChildCommand) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, "--check", "restart-across-suspension/memory", "--set", "timeout=20s")
			if err := r.Start(); err != nil {
				t.Fatal(err)
			}
			r.await()
			all, _ := procfs.AllProcs()
			for _, p := range all {
				stat, _ := p.Stat()
				if args, _ := p.CmdLine(); stat.PPID == r.Process.Pid && len(args) > 0 && is(args) {
					_ = syscall.Kill(p.PID, syscall.SIGKILL)
				}
			}
			r.expectEnd(3)
			report, err := reports.Load(r.out)
			if err != nil {
				t.Fatal(err)
			}
			var details string
			for _, c := range report.Checks() {
				if !providers.Owner(c.Owner).IsTarget() && strings.Contains(c.Detail, name) {
					return
				}
				details += fmt.Sprintln(c.Name, c.Verdict, c.Owner, c.Detail)
			}
			t.Error(details)
		})
	}
}
