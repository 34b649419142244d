package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd/dockertest"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
	"github.com/wakeproof/wakeproof/reports"
)

func scenarioFlags(names ...string) (args []string) {
	for _, name := range names {
		args = append(args, "--scenario", name)
	}
	return args
}

func TestLifecycleOnGVisor(t *testing.T) {
	t.Parallel()
	args := scenarioFlags("idle-suspension", "explicit-suspension", "provider-switch", "v8-counter")
	run := qualifyBackend(t, 0, "gvisor", append(args, "--database", pgtest.URL(t))...)
	run.expect(t, "idle-suspension/wake/input", reports.Pass, "the control plane adds")
	run.expect(t, "explicit-suspension/failed-resume/startup-timeout", reports.Pass, "")
	run.expect(t, "provider-switch/refused/snapshot", reports.Pass, "has the snapshot")
	run.expect(t, "v8-counter/continues", reports.Pass, "into generation 4")
}

func TestQEMUReplacesEveryUnusableCheckpoint(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "qemu", "--scenario", "unusable-checkpoint")
	for _, cause := range []string{"missing", "damaged", "foreign", "format", "resources", "workspace", "image"} {
		if check := run.checks["unusable-checkpoint/cause/"+cause]; check.Cell == nil || check.Cell.Outcome != "replaced" || len(check.Measurements) != 2 {
			t.Errorf("%s: %+v", cause, check)
		}
	}
	run.expect(t, "unusable-checkpoint/closed/lookup", reports.Pass, "")
}

func TestDockerRunsTurnsAndRefusesSuspension(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "docker", "--scenario", "explicit-suspension")
	for _, name := range []string{"turns-and-files", "stop-start", "unsupported"} {
		run.expect(t, "explicit-suspension/"+name, reports.Pass, "")
	}
	run.expect(t, "explicit-suspension/suspend-resume", reports.NotApplicable, "suspension")
}

func TestRetainedMemory(t *testing.T) {
	t.Parallel()
	host := dockertest.Host(t)
	for name, args := range map[string][]string{
		"the counter continues":              {"--scenario", "v8-counter"},
		"a helper dies after it has resumed": {"--check", "crash-matrix/cell/resume/before-helper-resume-settle/kill-helper", "--set", "timeout=40s"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command(testkit.Binary(t, "wakeproof"), append([]string{"qualify", "--target", examplePath(t, "docker-pause.yaml"), "--out", t.TempDir()}, args...)...)
			cmd.Env = append(os.Environ(), "DOCKER_HOST="+host)
			if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), args[1]) {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestALostFileBreaksTheHistory(t *testing.T) {
	t.Parallel()
	helper := wrappedHelper(t, `case $request in *'"op":"suspend"'*) rm "$(printf %s "$request" | sed 's/.*"workspace_dir":"\([^"]*\)".*/\1/')/kept.txt"; esac`)
	const check = "restart-across-suspension/files-and-init"
	qualifyBackend(t, 1, "gvisor", "--set", helper, "--set", "challenge=1MiB", "--check", check).expect(t, check, reports.Fail, "invariant 5")
}

func TestCrashMatrixOfSuspendOnQEMU(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "qemu", "--check", "crash-matrix/cell/suspend")
	for name, outcome := range map[string]string{
		"before-helper-suspend-receipt/kill-helper": "rolled-back",
		"before-helper-suspend-remove/kill-both":    "recovered",
		"before-call-suspend/lose-reply":            "rolled-back",
		"after-call-suspend/lose-reply":             "recovered",
	} {
		if cell := run.checks["crash-matrix/cell/suspend/"+name].Cell; cell == nil || cell.Outcome != outcome {
			t.Errorf("%s: %+v, want %s", name, cell, outcome)
		}
	}
}

func TestCrashMatrixKillsAThirdPartyHelper(t *testing.T) {
	t.Parallel()
	const row = "crash-matrix/cell/resume/in-resume-before-1st-call-of-runsc-restore"
	run := qualifyBackend(t, 0, "gvisor", "--set", wrappedHelper(t, ""), "--check", row)
	run.expect(t, row+"/kill-both", reports.Pass, "observed: resume")
}

func TestCrashMatrixCatchesAHelperThatForgetsItsAttempts(t *testing.T) {
	t.Parallel()
	// Whatever it is asked to observe, it says that it never started. Undisturbed, nothing is observed.
	helper := wrappedHelper(t, `case $request in
*'"observe_only":true'*) echo '{"wire_version":1,"error":{"code":"attempt_closed","message":"never heard of it"}}'; exit ;;
esac`)
	const check = "crash-matrix/cell/suspend/after-call-suspend/lose-reply"
	out := t.TempDir()
	testkit.Run(t, 1, "qualify", "--target", "gvisor", "--set", helper, "--check", check, "--out", out)

	evidence := filepath.Join(out, "evidence", strings.ReplaceAll(check, "/", "_"))
	saved, err := os.Open(filepath.Join(evidence, "history.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	defer saved.Close()
	if events, err := history.ReadJSONL(saved); err != nil || len(history.Check(events)) == 0 {
		t.Errorf("the saved history breaks no invariant: %v", err)
	}
	replay := []string{"race", "--target", "gvisor", "--replay", filepath.Join(evidence, "schedule.json"), "--out", t.TempDir()}
	testkit.Run(t, 1, append(replay, "--set", helper)...)
}
