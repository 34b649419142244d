package main

import (
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

func TestNetworkOnQEMU(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, 0, "qemu", "--set", "accel=tcg", "--set", "expect=suspension,network", "--scenario", "network")
	run.expect(t, "network/denied", reports.Pass, "which a control guest reached")
	run.expect(t, "network/held-connection/inbound", reports.Pass, "failed promptly at both ends")
	run.expect(t, "network/held-connection/vsock", reports.NotApplicable, "vsock")
}

func TestAPolicyThatComesLateIsCaught(t *testing.T) {
	t.Parallel()
	out := testkit.Run(t, 0, "selftest", "--jobs", "1", "--out", t.TempDir(), "--plant", "policy-applied-late,published-port-dead")
	if !strings.Contains(out.Stdout, "PASS: 2 of 2") {
		t.Errorf("got:\n%s", out.Stdout)
	}
}

// The client sees the first turn and the second, and fails at the third: after a resume, and so by the runtime's fault.
func TestTheClientRunsOnTheHostInEachCycle(t *testing.T) {
	t.Parallel()
	const check = "snapshot-cycles/chain"
	run := qualifyBackend(t, exitFail, "qemu", "--set", "accel=tcg", "--set", "challenge=1MiB", "--check", check, "--cycles", "3",
		"--set", "workload.start=exec httpd -f -p 8080", "--set", "workload.turn=echo $((WP_TURN < 3 ? WP_TURN : 0)) >turn", "--set", "workload.port=8080",
		"--set", `workload.client=got=$(busybox wget -Y off -qO- "http://$WP_HOST:$WP_PORT/turn"); echo "turn $WP_TURN: $got"; [ "$got" = "$WP_TURN" ]`)
	run.expect(t, check, reports.Fail, `client to exit 0; observed it exited 1, ending with "turn 3: 0"`)
	if owner := run.checks[check].Owner; owner != "runtime" {
		t.Errorf("the owner is %q", owner)
	}
	testkit.Run(t, exitUsage, "qualify", "--target", "qemu", "--set", "workload.client=true")
}
