package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/reports"
)

func TestLabRunsAProgramWithWhatItNeeds(t *testing.T) {
	t.Parallel()
	included := testkit.WriteFile(t, "with space", "included\n")
	out := filepath.Dir(included)
	before, _ := os.Stat(included)
	script := testkit.WriteFile(t, "script", `#!/bin/sh
		test -c /dev/kvm && cat "$1" && make --version >&2
		mkdir "$2/deep" && seq 300000 >"$2/deep/numbers"
		exit 7`)
	got := testkit.Run(t, 7, "lab", "--include", included, "--exec", "--out", out, "--", script, included, out)
	if got.Stdout != "included\n" || !strings.Contains(got.Stderr, "GNU Make") {
		t.Errorf("got %+v", got)
	}
	want, _ := exec.Command("seq", "300000").Output()
	if numbers, err := os.ReadFile(out + "/deep/numbers"); !bytes.Equal(numbers, want) {
		t.Errorf("%d of %d bytes came back: %v", len(numbers), len(want), err)
	}
	if after, _ := os.Stat(included); !os.SameFile(before, after) {
		t.Error("a file that the lab did not change was replaced")
	}
}

func TestLabRefusesBadUsageBeforeItBoots(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"name a command":   {},
		"unknown command":  {"--", "qualfy"},
		"unknown flag":     {"--", "qualify", "--targt", "qemu"},
		"neither a file":   {"--", "qualify", "--target", "nowhere.yaml", "--out", t.TempDir()},
		"--include":        {"--include", "nowhere", "--", "version"},
		"at least 256MiB":  {"--memory", "4096", "--", "version"},
		"cannot write":     {"--exec", "--out", testkit.WriteFile(t, "file", "") + "/out", "--", "true"},
		"a lab cannot run": {"--", "lab", "--", "version"},
		"--keep cannot":    {"--", "qualify", "--target", "qemu", "--keep", "1h"},
	} {
		got := testkit.Run(t, exitUsage, append([]string{"lab"}, args...)...)
		if !strings.Contains(got.Stderr, want) || strings.Contains(got.Stderr, "booting") {
			t.Errorf("%q: want %q, got %q", args, want, got.Stderr)
		}
	}
}

func TestLabThatDiesIsInconclusive(t *testing.T) {
	t.Parallel()
	got := testkit.Run(t, exitInconclusive, "lab", "--exec", "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
	if !strings.Contains(got.Stderr, "the lab died") || !strings.Contains(got.Stderr, "Kernel panic") {
		t.Errorf("got %q", got.Stderr)
	}
}

// labRun is an endless qualification in the lab.
type labRun struct {
	*exec.Cmd
	out, workDir, marker string
}

func startLabRun(t *testing.T, out string) labRun {
	t.Helper()
	run := labRun{out: out, workDir: t.TempDir()}
	run.marker = "LAB_TEST=" + run.workDir
	run.Cmd = exec.CommandContext(t.Context(), testkit.Binary(t, "wakeproof"), "lab", "--", "qualify", "--target", "qemu",
		"--scenario", "snapshot-cycles", "--cycles", "100000", "--out", filepath.Base(out), "--work-dir", run.workDir)
	run.Dir, run.Env, run.Stderr = filepath.Dir(out), append(os.Environ(), run.marker), t.Output()
	run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.Wait() })
	return run
}

func (r labRun) await(t *testing.T, done func() bool) {
	t.Helper()
	for !done() {
		if _, alive := proc.Identify(r.Process.Pid); !alive {
			t.Fatal("the lab ended by itself")
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (r labRun) expectNothingLeft(t *testing.T) {
	t.Helper()
	processes, err := proc.Marked(r.marker)
	if files, _ := os.ReadDir(r.workDir); err != nil || len(processes)+len(files) > 0 {
		t.Errorf("left behind: processes %v, files %v, %v", processes, files, err)
	}
}

func TestLabBringsBackThePartialReportOnCtrlC(t *testing.T) {
	t.Parallel()
	run := startLabRun(t, t.TempDir())
	run.await(t, func() bool {
		live, err := reports.Load(run.out)
		return err == nil && live.Tally().Passed > 0
	})
	_ = syscall.Kill(-run.Process.Pid, syscall.SIGINT) // to the group, as a terminal does
	if _ = run.Wait(); run.ProcessState.ExitCode() != exitInconclusive {
		t.Errorf("it ended with %v", run.ProcessState)
	}
	report, err := reports.Load(run.out)
	if err != nil {
		t.Fatal(err)
	}
	if report.Verdict != reports.Inconclusive || !strings.Contains(report.Stopped, "interrupt") || report.Environment.Virtualization != reports.KVMOnEmulatedCPU {
		t.Errorf("got %s on %s, stopped by %q", report.Verdict, report.Environment.Virtualization, report.Stopped)
	}
	if page, err := os.ReadFile(filepath.Join(run.out, "report.html")); !bytes.Contains(page, []byte("snapshot-cycles/")) {
		t.Errorf("the final report.html did not come back: %v", err)
	}
	run.expectNothingLeft(t)
}

func TestKilledLabLeavesNoEarlierPassAndCleanRemovesTheRest(t *testing.T) {
	t.Parallel()
	earlier := testkit.WriteFile(t, "junit.xml", "an earlier pass")
	run := startLabRun(t, filepath.Dir(earlier))
	run.await(t, func() bool {
		processes, _ := proc.Marked(run.marker)
		return slices.ContainsFunc(processes, func(p proc.ID) bool {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.PID))
			return bytes.HasPrefix(name, []byte("qemu"))
		})
	})
	_ = run.Process.Kill()
	_ = run.Wait()
	testkit.Run(t, 0, "clean", "--work-dir", run.workDir)
	run.expectNothingLeft(t)
	if report, err := reports.Load(run.out); err != nil || report.Verdict != reports.Inconclusive {
		t.Errorf("got %+v, %v", report, err)
	}
	if junit, _ := os.ReadFile(earlier); string(junit) == "an earlier pass" {
		t.Error("the earlier run's junit.xml is still there")
	}
}
