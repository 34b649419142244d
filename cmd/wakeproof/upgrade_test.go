package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
)

// firstRelease is the commit whose stored formats every later one must open.
const firstRelease = "3293615c1c25fb8e7687793dad61c4cbedd8f0d5"

// released returns a directory with that commit's files, and its programs in bin.
func released(t *testing.T) string {
	t.Helper()
	const script = `git -C "$1" archive "$2" | tar -x && [ -f go.mod ] &&
		CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags='-s -w' -o bin/ ./cmd/wakeproof ./cmd/wakeproof-helper ./cmd/wakeproof-guest`
	dir, err := cache.Entry(t.Context(), "release", firstRelease, func(dir string) error {
		build := exec.Command("sh", "-c", script, "sh", testkit.Root(t), firstRelease)
		build.Dir = dir
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
	if err != nil {
		t.Fatalf("building commit %s, which a shallow clone lacks: %v", firstRelease, err)
	}
	return dir
}

func servedByTheFirstRelease(t *testing.T, targetArgs ...string) *served {
	s := newServed(t)
	s.binary, s.target = filepath.Join(released(t), "bin", "wakeproof"), targetArgs
	s.start()
	s.binary = ""
	return s
}

func TestTheFirstReleasesQEMUSandboxesKeepEverything(t *testing.T) {
	t.Parallel()
	old := servedByTheFirstRelease(t, "--target", "qemu", "--set", "accel=tcg", "--set", "memory=128MiB", "--set", "challenge=16MiB")
	old.populate("running", "suspended", "stopped")
	old.stop()

	// A copy that is upgraded first takes nothing from the original.
	copied, s := old.copy("cp", "-a"), old.copy("mv")
	copied.start()
	copied.holds("suspended", true)
	copied.await("running", api.Stopped)
	copied.close()

	s.start("--set", "memory=192MiB")
	s.holds("running", true)
	s.holds("suspended", true)
	s.holds("stopped", false)
	s.roundTrip("running", 300<<10) // Its agent knows no transfers.
	s.roundTrip("stopped", 5<<20)
	s.expect(0, "", "sandbox", "suspend", "running")
	s.expect(0, "", "sandbox", "resume", "running")
	s.holds("running", true)
	const isLarge = `[ "$(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo)" -gt 131072 ] && echo large || echo small`
	if kept, booted := s.shell("running", isLarge), s.shell("stopped", isLarge); kept != "small\n" || booted != "large\n" {
		t.Errorf("the old guest is %q, and the one that was booted anew %q", kept, booted)
	}

	disks := func() []string {
		found, _ := filepath.Glob(filepath.Join(s.dir, "images", "*", "root.ext4"))
		return found
	}
	s.expect(0, "", "sandbox", "delete", "suspended")
	if len(disks()) != 2 {
		t.Errorf("with an old guest and a new one, the deployment holds the disks %q", disks())
	}
	s.expect(0, "", "sandbox", "stop", "running")
	waitUntil(t, func() bool { return len(disks()) == 1 })

	// This is what ext4 does to itself when the host has no room for a write to its journal.
	s.shell("stopped", "(sleep 1; mount -o remount,abort /workspace) >/dev/null 2>&1 &")
	if sb := s.await("stopped", api.Stopped); sb.Cause == nil || sb.Cause.Code != api.CauseWorkspaceFailed {
		t.Errorf("the cause is %v", sb.Cause)
	}
	s.shell("stopped", "touch written")
}

func TestTheFirstReleasesGVisorSandboxesKeepEverything(t *testing.T) {
	t.Parallel()
	old := servedByTheFirstRelease(t, "--target", "gvisor")
	old.populate("running", "suspended")
	old.stop()
	s := old.copy("mv")
	s.start("--set", "memory=512MiB")
	s.holds("suspended", true)
	s.roundTrip("running", api.MaxData+1)
	s.expect(0, "", "sandbox", "suspend", "running")
	s.expect(0, "", "sandbox", "resume", "running")
	s.holds("running", true)
}

func TestTheFirstReleasesReportsSchedulesAndTargetsStillWork(t *testing.T) {
	t.Parallel()
	dir, s := released(t), newServed(t)
	find := func(patterns ...string) (all []string) {
		for _, pattern := range patterns {
			found, _ := filepath.Glob(filepath.Join(dir, pattern))
			if len(found) == 0 {
				t.Fatalf("the release has no %s", pattern)
			}
			all = append(all, found...)
		}
		return all
	}
	for _, file := range find("providers/target/bundled/*.yaml", "docs/examples/*.yaml", "docs/examples/*/target.yaml") {
		if _, err := target.Load(file, nil); err != nil {
			t.Error(err)
		}
	}
	for _, schedule := range find("scenarios/race/testdata/*/*.json") {
		testkit.Run(t, 0, "race", "--replay", schedule, "--out", filepath.Join(t.TempDir(), "out"))
	}
	out := filepath.Join(t.TempDir(), "old")
	run := []string{"qualify", "--target", find("providers/target/bundled/gvisor.yaml")[0], "--scenario", "ram-challenge", "--set", "challenge=16MiB", "--out"}
	s.host(slices.Concat([]string{filepath.Join(dir, "bin", "wakeproof")}, run, []string{out})...)
	if shown := testkit.Run(t, 0, "report", "render", out, "--verbose").Stdout; !strings.Contains(shown, "ram-challenge") {
		t.Errorf("the old report is shown as:\n%s", shown)
	}
	testkit.Run(t, 0, append(run, filepath.Join(t.TempDir(), "new"))...)
}
