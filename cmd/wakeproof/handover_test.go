package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

func handOver(t *testing.T, wantExit int, verb, dir, work string, args ...string) backendRun {
	t.Helper()
	out := t.TempDir()
	got := testkit.Run(t, wantExit, append([]string{"handover", verb, dir, "--out", out, "--work-dir", work, "--set", "challenge=2MiB"}, args...)...)
	run := backendRun{checks: map[string]reports.Check{}, stdout: got.Stdout}
	for _, check := range loadReport(t, out).Checks() {
		run.checks[check.Name] = *check
	}
	return run
}

func TestAHandoverIsJudgedWhereverItWasMoved(t *testing.T) {
	t.Parallel()
	left, moved, work := filepath.Join(t.TempDir(), "left"), filepath.Join(t.TempDir(), "moved"), t.TempDir()
	target := []string{"--target", "gvisor", "--set", "workload.turn=echo $WP_TURN >turn", "--set", `workload.verify=[ "$(cat turn)" = $WP_TURN ]`}
	handOver(t, 0, "leave", left, work, target...)
	if info, err := os.Stat(left); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is not private: %v, %v", info, err)
	}
	testkit.Run(t, exitUsage, "handover", "leave", left, "--target", "gvisor", "--out", t.TempDir())
	if err := os.Rename(left, moved); err != nil {
		t.Fatal(err)
	}

	t.Run("whole, under another helper", func(t *testing.T) {
		run := handOver(t, 0, "take", moved, work, append(target, "--set", wrappedHelper(t, ""))...)
		run.expect(t, "handover/files", reports.Pass, "helper: ")
		run.expect(t, "handover/resumes/restored", reports.Pass, "")
	})
	t.Run("a runtime that is slow on old snapshots", func(t *testing.T) {
		slow := wrappedHelper(t, `case $request in
			*'"op":"suspend"'*) : >"$0.fresh";;
			*'"op":"resume"'*) rm "$0.fresh" 2>/dev/null || sleep 8;;
			esac`)
		handOver(t, exitFail, "take", moved, work, append(target, "--set", slow)...).expect(t, "handover/first-answer", reports.Fail, "at the age of")
	})
	t.Run("a workspace that stayed behind", func(t *testing.T) {
		lossy := wrappedHelper(t, `case $request in *'"op":"resume"'*) rm -f `+work+`/run-*/sandbox-*/*/workspace/.wakeproof-*/0;; esac`)
		handOver(t, exitFail, "take", moved, work, append(target, "--set", lossy)...).blames(t, "handover/resumes/booted", reports.Fail, reports.OwnerRuntime)
	})
	for script, names := range map[string]string{
		"truncate -s -1000 sandboxes.tar": "sandboxes.tar", "rm sandboxes.tar": "sandboxes.tar", "rm SHA256SUMS": "SHA256SUMS",
		"sed -i 2d SHA256SUMS": "SHA256SUMS", "sed -i s/booted/bootee/ handover.json": "handover.json",
		`sed -i 's/"format_version": 1/"format_version": 2/' handover.json && sha256sum handover.json sandboxes.tar >SHA256SUMS`: "format_version is 2",
		`sed -i 's,/workspace",/../../x",' handover.json && sha256sum handover.json sandboxes.tar >SHA256SUMS`:                   "not among",
	} {
		t.Run(script, func(t *testing.T) {
			copied := filepath.Join(t.TempDir(), "copy")
			if said, err := exec.Command("sh", "-ec", `cp -R "$0" "$1"; cd "$1"; `+script, moved, copied).CombinedOutput(); err != nil {
				t.Fatal(err, string(said))
			}
			got := handOver(t, exitInconclusive, "take", copied, work, target...).checks["handover/files"]
			if got.Owner != reports.OwnerHost || !strings.Contains(got.Detail, names) {
				t.Errorf("want the host and %q: %+v", names, got)
			}
		})
	}
}

func TestAQEMUHandoverIsTakenInAnotherWorkDirectory(t *testing.T) {
	t.Parallel()
	dir, target := filepath.Join(t.TempDir(), "left"), []string{"--target", "qemu", "--set", "accel=tcg"}
	handOver(t, 0, "leave", dir, t.TempDir(), target...)
	handOver(t, 0, "take", dir, t.TempDir(), target...)
}

func TestARuntimeThatNeedsItsFirstDaemonFails(t *testing.T) {
	t.Parallel()
	const check = "restart-across-suspension/memory"
	restarted := filepath.Join(t.TempDir(), "restarted")
	args := []string{"--check", check, "--set", "challenge=2MiB", "--set", "daemon.restart=: >" + restarted}
	qualifyBackend(t, 0, "gvisor", args...).expect(t, "restart-across-suspension/suspend", reports.Pass, "daemon was restarted")
	forgetful := alteredGVisor(t, "", func(c *providers.Commands) { c.Resume = "[ ! -e " + restarted + " ] || exit 1\n" + c.Resume })
	if err := os.Remove(restarted); err != nil {
		t.Fatal(err)
	}
	qualifyBackend(t, exitFail, forgetful, args...).expect(t, check, reports.Fail, "restore_failed")
}

func TestTheNightlyScriptTakesLastNightsHandoverAndLeavesTheNext(t *testing.T) {
	t.Parallel()
	dir, work := t.TempDir(), t.TempDir()
	for night, wantTaken := range []bool{false, true} {
		out := t.TempDir()
		cmd := exec.Command(filepath.Join(testkit.Root(t), "ci", "handover.sh"), dir, out, "--target", "gvisor", "--set", "challenge=2MiB", "--work-dir", work)
		cmd.Env = append(cmd.Environ(), "PATH="+filepath.Dir(testkit.Binary(t, "wakeproof"))+":"+os.Getenv("PATH"))
		if said, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("night %d: %v\n%s", night, err, said)
		}
		_, notTaken := reports.Load(filepath.Join(out, "taken"))
		if _, err := os.Stat(filepath.Join(dir, "waiting", "SHA256SUMS")); err != nil || (notTaken == nil) != wantTaken {
			t.Errorf("night %d: %v, %v", night, err, notTaken)
		}
	}
}
