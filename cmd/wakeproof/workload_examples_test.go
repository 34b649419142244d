package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

func debianImage(t *testing.T) string {
	script := examplePath(t, "debian/build-image.sh")
	key, err := cache.FileSHA256(script)
	if err != nil {
		t.Fatal(err)
	}
	dir, err := cache.Entry(t.Context(), "debian-example", key, func(dir string) error {
		if out, err := exec.CommandContext(t.Context(), script, filepath.Join(dir, "debian.tar")).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, out)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "debian.tar")
}

// Each example comes through two cycles, and notices the write that is taken back in the third.
func TestTheExampleWorkloadsSurviveAndNoticeALostWrite(t *testing.T) {
	t.Parallel()
	image := "image=" + debianImage(t)
	for _, test := range []struct{ file, damage, want string }{
		{"debian/target.yaml", "perl ask.pl -1", "verify to exit 0"},
		{"workloads/redis.yaml", "redis-cli -s /tmp/redis.sock set key:500 3:older", "key:500 should be from turn 4"},
		{"workloads/postgresql.yaml", "psql -c 'UPDATE accounts SET transfers = transfers - 1 WHERE id = 7'", "a transfer is missing"},
		{"workloads/python.yaml", `bash type.sh 'del rows[2]; print("ok")'`, "the variables differ"},
	} {
		t.Run(test.file, func(t *testing.T) {
			file := examplePath(t, test.file)
			example, err := target.Load(file, []string{image})
			if err != nil {
				t.Fatal(err)
			}
			// Old releases of gVisor cannot capture Redis while it listens on a TCP port, and refuse
			// the client's network on a new kernel.
			got, _ := qualifyWorkload(t, exitFail, file, chainCheck, image, "provider=gvisor", "env.REDIS_PORT=0", "workload.client=",
				fmt.Sprintf("workload.turn=(%s\n) && if [ $WP_TURN = 4 ]; then %s; fi", example.Workload.Turn, test.damage))
			if !strings.HasPrefix(got.Detail, "cycle 3 of 3") || !strings.Contains(got.Detail, test.want) || got.Owner != reports.OwnerRuntime {
				t.Errorf("the owner is %q, and the detail %q; want %q in the last cycle", got.Owner, got.Detail, test.want)
			}
		})
	}
}
