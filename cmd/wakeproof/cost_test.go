package main

import (
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

// afterResume returns a gvisor target whose resume also runs a script.
func afterResume(t *testing.T, script string) string {
	return alteredGVisor(t, "", func(c *providers.Commands) { c.Resume = "set -e\n" + c.Resume + "\n" + script })
}

func TestQuickNamesASideProcessThatSpinsAfterAResume(t *testing.T) {
	t.Parallel()
	const check = "snapshot-cycles/idle-cpu"
	file := afterResume(t, `(printf spinner >/proc/self/comm; while [ -d "$WP_STATE/$WP_NAME" ]; do :; done) &`)
	qualifyBackend(t, exitFail, file, "--check", check).expect(t, check, reports.Fail, "the busiest process is spinner")
}

func TestQuickNamesAStepInLatency(t *testing.T) {
	t.Parallel()
	const check = "snapshot-cycles/no-slowdown"
	file := afterResume(t, `[ ! -e "$WP_STATE/resumed" ] || sleep 3; touch "$WP_STATE/resumed"`)
	qualifyBackend(t, exitFail, file, "--check", check).expect(t, check, reports.Fail, "a new sandbox's first resume was faster")
}

// gVisor has a host process for each of the guest's.
func TestWhatAWorkloadCostsIsNotHeldAgainstTheTarget(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "gvisor", "--scenario", "snapshot-cycles", "--set", "challenge=4MiB",
		"--set", `workload.turn=touch /tmp/busy; for n in 1 2 3; do setsid sleep 600 >/dev/null 2>&1 & done`,
		"--set", `workload.start=until [ -e /tmp/busy ]; do sleep 0.1; done; while :; do :; done`)
	run.expect(t, "snapshot-cycles/no-growth/processes", reports.Pass, "with the workload, processes grew by")
	run.expect(t, "snapshot-cycles/idle-cpu", reports.Pass, "so suspension is not the cause")
}
