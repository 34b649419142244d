package backends_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/target"
)

// manyFiles stands in for a runtime whose capture writes several files, as CRIU and newer gVisor do.
const manyFiles = `#!/bin/sh
for name in checkpoint inventory pages pages_meta; do echo "$name" >"$WP_SNAPSHOT/$name.img"; done`

// withScripts runs shell code in a mount namespace of its own. There, `run NAME` is one of a
// bundled target's scripts, and `expect N NAME` also requires its exit code.
func withScripts(t *testing.T, name, code string) {
	t.Helper()
	c, runtime := must(target.Load(name, nil))(t).Commands, testkit.WriteFile(t, "runtime", manyFiles)
	cmd := exec.Command("unshare", "--map-root-user", "--mount", "--net", "sh", "-ec", `
		run() { eval "sh -c \"\$$1\""; }
		expect() { code=0; run "$2" || code=$?; [ "$code" = "$1" ] || { echo "$2 exited $code, not $1"; exit 1; }; }
		chmod +x "$WP_RUNTIME"; cp "$WP_RUNTIME" "$WP_STATE/runc"; touch "$WP_STATE/config.json"
		`+code)
	cmd.Env = append(os.Environ(), "WP_RUNTIME="+runtime, "WP_STATE="+t.TempDir(), "WP_SNAPSHOT="+t.TempDir(), "WP_NAME=wp-stand-in-1",
		"suspend="+c.Suspend, "verify="+c.Verify, "kill="+c.Kill, "status="+c.Status)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v: %s", name, err, out)
	}
}

func TestBundledChecksumsCoverEveryFile(t *testing.T) {
	for _, name := range []string{"gvisor", "criu"} {
		withScripts(t, name, `
			for file in checkpoint.img inventory.img pages.img pages_meta.img; do
				expect 0 suspend; expect 0 verify
				echo "$file" >>"$WP_SNAPSHOT/$file"; expect 3 verify
				rm "$WP_SNAPSHOT/$file"; expect 3 verify
			done`)
	}
}

func TestGVisorsKillUnmountsTheNetworkNamespaceInItsRoot(t *testing.T) {
	withScripts(t, "gvisor", `
		root=$WP_STATE/$WP_NAME; mkdir "$root"; touch "$root/null-netns" "$root/sandbox.state"
		for stacked in 1 2; do mount --bind /proc/self/ns/net "$root/null-netns"; done
		expect 0 kill; [ ! -e "$root" ]
		expect 3 status; expect 0 kill`)
}
