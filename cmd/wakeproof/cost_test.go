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

func TestWhatAWorkloadCostsIsNotHeldAgainstTheTarget(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "gvisor", "--scenario", "snapshot-cycles", "--set", "challenge=8MiB", "--set", "memory=128MiB",
		"--set", `workload.turn=head -c 90000000 /dev/urandom >>/tmp/grows`,
		"--set", `workload.start=until [ -e /tmp/grows ]; do sleep 0.1; done; while :; do :; done`)
	run.expect(t, "snapshot-cycles/no-growth/snapshot", reports.Pass, "with the workload, snapshot grew by")
	run.expect(t, "snapshot-cycles/idle-cpu", reports.Pass, "so suspension is not the cause")
}
