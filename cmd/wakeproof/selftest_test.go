package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
)

func TestSelftestCatchesPlantedDefectsOnRealGuests(t *testing.T) {
	t.Parallel()
	names := []string{
		// Zeroed, stale, misplaced and corrupt pages, a reboot and a rollback.
		"swapped-pages-saved-as-zero", "dirty-pages-missed", "second-memory-slot-shifted", "lazy-restore-corrupts-pages",
		"silent-cold-start", "rollback-to-older-snapshot",
		// Some of each other area.
		"vector-state-not-saved", "monotonic-jump-timer-storm", "pipe-data-lost", "dev-shm-lost", "unsynced-writes-lost",
		"memory-file-not-verified", "process-leaks-each-cycle", "late-resume-admitted", "unusable-never-settled",
		"passing-failure-blamed-on-snapshot", "vsock-send-queue-stalls", "disk-changed-under-the-cache", "recent-mappings-lost",
	}
	if testing.Short() {
		names = []string{"dirty-pages-missed", "silent-cold-start", "pipe-data-lost", "memory-file-not-verified", "late-resume-admitted"}
	}
	out := testkit.Run(t, 0, "selftest", "--jobs", "1", "--out", t.TempDir(), "--plant", strings.Join(names, ","))
	if want := fmt.Sprintf("PASS: %d of %[1]d planted defects", len(names)); !strings.Contains(out.Stdout, want) {
		t.Errorf("no %q in:\n%s", want, out.Stdout)
	}
}

func TestSelftestNeverPassesWithoutItsGuests(t *testing.T) {
	t.Parallel()
	out := testkit.Run(t, exitInconclusive, "selftest", "--out", t.TempDir(), "--plant", "process-lost", "--set", "runtime=/no/such/qemu")
	if !strings.Contains(out.Stdout, "UNDECIDED: process-lost") {
		t.Errorf("got:\n%s", out.Stdout)
	}
	testkit.Run(t, exitUsage, "selftest", "--plant", "no-such-defect")
}
