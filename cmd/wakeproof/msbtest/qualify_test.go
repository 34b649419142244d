// Package msbtest runs real microsandbox in the lab. It is a package of its own so that these slow
// tests run beside the others. Among themselves they take turns: a lab needs a whole core.
package msbtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox/msbrelease"
	"github.com/wakeproof/wakeproof/reports"
)

// acceptedRuntime names a variable that holds the path of an msb that the SDK will launch.
const acceptedRuntime = "WAKEPROOF_TEST_SDK_RUNTIME"

// small makes the guest cheaper, for tests that are not about memory.
var small = []string{"--set", "memory=192MiB", "--set", "challenge=4MiB"}

func qualify(t *testing.T, wantExit int, labFlags []string, args ...string) *reports.Report {
	t.Helper()
	out := t.TempDir()
	command := append(append([]string{"lab"}, labFlags...), "--", "qualify", "--out", out)
	testkit.Run(t, wantExit, append(command, args...)...)
	report, err := reports.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// expect looks for a check whose name starts with prefix.
func expect(t *testing.T, report *reports.Report, prefix string, verdict reports.Verdict, phrases ...string) {
	t.Helper()
	var seen []string
	for _, check := range report.Checks() {
		if !strings.HasPrefix(check.Name, prefix) {
			continue
		}
		seen = append(seen, check.Name+": "+string(check.Verdict)+": "+check.Detail)
		matches := check.Verdict == verdict
		for _, phrase := range phrases {
			matches = matches && strings.Contains(check.Detail, phrase)
		}
		if matches {
			return
		}
	}
	t.Errorf("no %s is %s with %q:\n%s", prefix, verdict, phrases, strings.Join(seen, "\n"))
}

func defaultRelease(t *testing.T) msbrelease.Files {
	t.Helper()
	files, err := msbrelease.Resolve(t.Context(), msbrelease.Files{Runtime: msbrelease.Default}, "")
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func sdkHelper(t *testing.T) string {
	t.Helper()
	if out, err := exec.Command("make", "-C", testkit.Root(t), "sdk").CombinedOutput(); err != nil {
		t.Fatalf("make sdk: %v\n%s", err, out)
	}
	return testkit.Binary(t, "wakeproof-helper-msb-sdk")
}

func TestQuickPasses(t *testing.T) {
	report := qualify(t, 0, nil, "--target", "microsandbox", "--profile", "quick")
	expect(t, report, "ram-challenge/memory", reports.Pass, "64 MiB")
	expect(t, report, "damaged-snapshot/restore/", reports.Pass, "checkpoint_unusable", "integrity")
	expect(t, report, "restart-across-suspension/", reports.Pass)
	if got := string(report.Environment.Virtualization); got != "kvm-on-emulated-cpu" {
		t.Errorf("virtualization is %q", got)
	}
}

func TestWithoutIntegrityAFileIsSilentlyCorrupted(t *testing.T) {
	const check = "damaged-snapshot/restore/checkpoint-layers-layer_x.qcow2/flipped-bit"
	report := qualify(t, 1, nil, append(small, "--target", "microsandbox", "--set", "integrity=false", "--check", check)...)
	expect(t, report, check, reports.Fail, "silently wrong", "/.wakeproof")
}

func TestAnOldReleaseLacksSuspension(t *testing.T) {
	report := qualify(t, 1, nil, "--target", "microsandbox", "--set", "runtime=0.6.18", "--scenario", "ram-challenge")
	expect(t, report, "target/capabilities", reports.Fail, "suspension")
}

func TestTheCommandProviderAloneDrivesMsb(t *testing.T) {
	bin := filepath.Dir(defaultRelease(t).Runtime)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	example := filepath.Join(testkit.Root(t), "docs", "examples", "msb-command.yaml")
	report := qualify(t, 0, []string{"--include", filepath.Dir(bin)}, append(small, "--target", example, "--check", "ram-challenge/memory")...)
	expect(t, report, "ram-challenge/memory", reports.Pass)
	if got := report.Environment.Virtualization; got != reports.KVMOnEmulatedCPU {
		t.Errorf("the report says that it ran on %q", got)
	}
}

func TestTheSDKsVerdict(t *testing.T) {
	args := []string{"--target", "microsandbox", "--set", "helper=" + sdkHelper(t)}
	report := qualify(t, 1, nil, append(args, "--check", "ram-challenge/create")...)
	expect(t, report, "ram-challenge/create", reports.Fail, "refuses to launch the runtime", "upgrade required")

	if runtime := os.Getenv(acceptedRuntime); runtime != "" {
		qualify(t, 0, nil, append(args, "--set", "runtime="+runtime, "--profile", "release", "--cycles", "3")...)
	}
}
