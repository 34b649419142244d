package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd/dockertest"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios"
)

// backendRun is the checks of one qualification, by name.
type backendRun struct {
	checks map[string]reports.Check
	stdout string
}

func qualifyBackend(t *testing.T, wantExit int, target string, args ...string) backendRun {
	t.Helper()
	out := t.TempDir()
	run := backendRun{checks: map[string]reports.Check{}}
	run.stdout = testkit.Run(t, wantExit, append([]string{"qualify", "--target", target, "--out", out}, args...)...).Stdout
	report, err := reports.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range report.Checks() {
		run.checks[check.Name] = *check
	}
	return run
}

func (r backendRun) expect(t *testing.T, name string, verdict reports.Verdict, detail string) {
	t.Helper()
	if got := r.checks[name]; got.Verdict != verdict || !strings.Contains(got.Detail, detail) {
		t.Errorf("%s is %q with %q, want %s with %q", name, got.Verdict, got.Detail, verdict, detail)
	}
}

func examplePath(t *testing.T, name string) string {
	return filepath.Join(testkit.Root(t), "docs", "examples", name)
}

func TestGVisorPassesQuick(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "gvisor")
	run.expect(t, "ram-challenge/memory", reports.Pass, "64 MiB")
	run.expect(t, "provider-contract/workspace-kept", reports.Pass, "")
}

func TestGVisorItselfRestoresADamagedImage(t *testing.T) {
	t.Parallel()
	const check = "damaged-snapshot/restore/checkpoint.img/flipped-bit"
	qualifyBackend(t, 1, "gvisor", "--set", "commands.verify=true", "--check", check).expect(t, check, reports.Fail, "corrupt: page")
}

func TestGVisorLeavesTheSharedImageAlone(t *testing.T) {
	t.Parallel()
	qualifyBackend(t, 0, "gvisor", "--check", "ram-challenge/works-on", "--set", "challenge=8MiB",
		"--set", "workload.init=echo changed >/etc/hosts && touch /written",
		"--set", `commands.verify=[ ! -e "$WP_ROOTFS/written" ] && grep -q localhost "$WP_ROOTFS/etc/hosts"`)
}

// runsc holds descriptors for each marker file. They must neither raise an alarm nor hide a leak.
func TestASlowDescriptorLeakShowsBesideServedFiles(t *testing.T) {
	t.Parallel()
	const check = "snapshot-cycles/no-growth/descriptors"
	args := []string{"--check", check, "--cycles", "15", "--set", "challenge=8MiB"}
	qualifyBackend(t, 0, "gvisor", args...).expect(t, check, reports.Pass, "")

	// Each resume leaves a process with its three standard streams, until the kill.
	leak := wrappedHelper(t, `case $request in
		*'"op":"resume"'*) sleep 600 >"$0.out" 2>&1 & echo $! >>"$0.pids";;
		*'"op":"kill"'*) kill $(cat "$0.pids");;
		esac`)
	qualifyBackend(t, exitFail, "gvisor", append(args, "--set", leak)...).expect(t, check, reports.Fail, "a leak: descriptors of sleep grew by")
}

func TestEachContractCheckRunsAlone(t *testing.T) {
	t.Parallel()
	contract, err := scenarios.All().Find("provider-contract")
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range contract.Checks {
		name := contract.Name + "/" + check.Name
		if check.Name != "format-version" { // gVisor's snapshots state none.
			qualifyBackend(t, 0, "gvisor", "--profile", "release", "--check", name).expect(t, name, reports.Pass, "")
		}
	}
}

func TestDockerPassesTheContractAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "docker", "--scenario", "provider-contract", "--profile", "release")
	run.expect(t, "provider-contract/unsupported", reports.Pass, "suspend resume")
	run.expect(t, "provider-contract/late-resume", reports.NotApplicable, "suspension")
	if !strings.Contains(run.stdout, "Suspension was not qualified") {
		t.Errorf("the report does not say that suspension was not qualified:\n%s", run.stdout)
	}
	qualifyBackend(t, 1, "docker", "--scenario", "ram-challenge", "--set", "expect=suspension").
		expect(t, "target/capabilities", reports.Fail, "lacks the capability suspension")
}

func TestDockerPauseRetainsMemory(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(testkit.Binary(t, "wakeproof"), "qualify", "--target", examplePath(t, "docker-pause.yaml"), "--out", t.TempDir())
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+dockertest.Host(t))
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "keeps a suspended sandbox in memory") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestAnIndependentHelper(t *testing.T) {
	t.Parallel()
	target := examplePath(t, "own-helper/target.yaml")
	qualifyBackend(t, 0, target, "--check", "provider-contract/dead-helper", "--profile", "release")
	run := qualifyBackend(t, 0, target, "--scenario", "provider-contract")
	const check = "provider-contract/unusable-checkpoint"
	if got := run.checks[check]; got.Verdict != reports.Pass || got.Judged != reports.JudgedHelper {
		t.Errorf("%s: %+v", check, got)
	}

	// The classic mistake: answer a refusal at once, and record nothing. Nor does anything settle it later.
	source, err := os.ReadFile(examplePath(t, "own-helper/helper.py"))
	if err != nil {
		t.Fatal(err)
	}
	careless := strings.NewReplacer(
		"            reply = refusal.reply\n        except OSError", "            raise\n        except OSError",
		"self.settle_abandoned()", "pass",
	).Replace(string(source))
	qualifyBackend(t, 1, target, "--check", check, "--set", "helper="+testkit.WriteFile(t, "helper.py", careless)).
		expect(t, check, reports.Fail, "admission was left open")
}
