package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

// gVisorOnHostDirectory is the bundled target with a root of its own on the host, and a script that
// runs on the host before each restore.
func gVisorOnHostDirectory(t *testing.T, beforeRestore string) string {
	bundled, err := os.ReadFile(filepath.Join(testkit.Root(t), "providers", "backends", "targets", "gvisor.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return testkit.WriteFile(t, "target.yaml", strings.NewReplacer(
		"--overlay2=root:memory", "--overlay2=none", `"$WP_ROOTFS"`, `"$WP_STATE/root"`,
		"  create: |\n", "  create: |\n    cp -a \"$WP_ROOTFS/.\" \"$WP_STATE/root\"\n",
		"  resume: |\n", "  resume: |\n    "+beforeRestore+"\n",
	).Replace(string(bundled)))
}

func TestCensusSeesWhatTheHostChangesUnderAGuest(t *testing.T) {
	t.Parallel()
	const check = "ram-challenge/census/files"
	// It writes, renames and forks all the time.
	const workload = `workload.start=while :; do echo more >>log; date >new; mv new old; sleep 0.05; done`
	for name, test := range map[string]struct{ script, want string }{
		"sound":                {":", ""},
		"hosts-emptied":        {`: >"$WP_STATE/root/etc/hosts"`, "/etc/hosts: 34 bytes became 0"},
		"owner-reset":          {`chown -hR 0:0 "$WP_STATE/root" "$WP_WORKSPACE"`, "owner 1234:5678 became 0:0"},
		"workload's own files": {`chmod 600 "$WP_WORKSPACE/log"`, "/workspace/log: mode 0644 became 0600"},
	} {
		t.Run(name, func(t *testing.T) {
			exit, verdict := exitFail, reports.Fail
			if test.want == "" {
				exit, verdict = 0, reports.Pass
			}
			qualifyBackend(t, exit, gVisorOnHostDirectory(t, test.script), "--check", check, "--set", "challenge=4MiB", "--set", workload).
				expect(t, check, verdict, test.want)
		})
	}
}
