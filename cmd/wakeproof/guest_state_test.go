package main

import (
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

// QEMU alone neither sets the clock nor reseeds. Each check judges the agent's repair first, so the
// wording of these two failures shows that the repair worked.
func TestGuestStateOnQEMU(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, exitFail, "qemu", "--scenario", "guest-state", "--cycles", "1", "--set", "accel=tcg", "--set", "expect=suspension,clock,entropy")
	for name, diagnosis := range map[string]string{
		"guest-state/wall-clock": "the runtime to set the clock before the guest runs; observed the wall clock is",
		"guest-state/randomness": "the runtime to reseed the guest before it runs; observed two restores",
	} {
		run.expect(t, name, reports.Fail, diagnosis)
		delete(run.checks, name)
	}
	for name := range run.checks {
		run.expect(t, name, reports.Pass, "")
	}
}

func TestCaptureFaultsOnQEMU(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "qemu", "--scenario", "capture-faults", "--set", "challenge=8MiB")
	run.expect(t, "capture-faults/full-disk/no-room", reports.Pass, "the guest ran on and a retry restored")
	run.expect(t, "capture-faults/full-disk/half", reports.Pass, "the guest ran on and a retry restored")
	run.expect(t, "capture-faults/exec-stream", reports.Pass, "the stream")
	run.expect(t, "capture-faults/exec-churn", reports.Pass, "3 captures")
}

func TestGVisorsKnownDefectsAreFound(t *testing.T) {
	t.Parallel()
	for check, diagnosis := range map[string]string{
		"guest-state/unlinked-file":  "source_lost",
		"capture-faults/exec-stream": "reported as a success to restore; observed it does not",
	} {
		qualifyBackend(t, exitFail, "gvisor", "--check", check, "--set", "challenge=8MiB").expect(t, check, reports.Fail, diagnosis)
	}
}

func TestHelperThatCrashesOnAFullDiskFails(t *testing.T) {
	t.Parallel()
	// The crash comes after the bundled helper has settled the attempt, so observing it would find all well.
	crash := wrappedHelper(t, `case $request in *observe_only*) ;; *'"op":"suspend"'*)
		reply=$(printf %s "$request" | `+testkit.Binary(t, "wakeproof-helper")+`)
		case $reply in *'"error"'*) exit 2;; esac
		printf %s "$reply"; exit;; esac`)
	const check = "capture-faults/full-disk/no-room"
	qualifyBackend(t, exitFail, "gvisor", "--check", check, "--set", "challenge=8MiB", "--set", crash).expect(t, check, reports.Fail, "it crashed")
}
