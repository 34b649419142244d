package proc

import (
	"os/exec"
	"testing"
)

func TestAProcessInTheMiddleOfExecIsFound(t *testing.T) {
	const again = `exec /bin/sh -c "$0" "$0"`
	marker := "PROC_TEST=" + t.TempDir()
	restless, bare := exec.Command("/bin/sh", "-c", again, again), exec.Command("sleep", "600")
	restless.Dir, restless.Env, bare.Env = "/", []string{marker}, []string{}
	for _, cmd := range []*exec.Cmd{restless, bare} {
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	}
	for look := range 300 {
		if found, err := Marked(marker); err != nil || len(found) != 1 || found[0].PID != restless.Process.Pid {
			t.Fatalf("look %d found %v, want PID %d: %v", look, found, restless.Process.Pid, err)
		}
	}
}
