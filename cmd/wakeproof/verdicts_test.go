package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/kvm"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// alteredGVisor writes a user's target: the bundled gvisor with some commands changed, and more YAML.
func alteredGVisor(t *testing.T, more string, alter func(*providers.Commands)) string {
	bundled, err := target.Load("gvisor", nil)
	if err != nil {
		t.Fatal(err)
	}
	c := bundled.Commands
	alter(&c)
	commands, err := json.Marshal(map[string]string{
		"version": c.Version, "create": c.Create, "exec": c.Exec, "status": c.Status, "suspend": c.Suspend, "resume": c.Resume, "kill": c.Kill,
		"verify": cmp.Or(c.Verify, "true"), "pids": cmp.Or(c.PIDs, "true"), "delete-snapshot": cmp.Or(c.DeleteSnapshot, "true"),
	})
	if err != nil {
		t.Fatal(err)
	}
	return testkit.WriteFile(t, "target.yaml", fmt.Sprintf("provider: command\nruntime: runsc\nchallenge: 4MiB\ncommands: %s\n%s\n", commands, more))
}

func waiver(check string) string {
	return fmt.Sprintf("waivers: [{check: %s, reason: known, expires: 2999-01-01}]\n", check)
}

func (r backendRun) blames(t *testing.T, name string, verdict reports.Verdict, owner reports.Owner) {
	t.Helper()
	if got := r.checks[name]; got.Verdict != verdict || got.Owner != owner {
		t.Errorf("%s is %q with the owner %q, want %s and %s: %s", name, got.Verdict, got.Owner, verdict, owner, got.Detail)
	}
}

func TestAWaivedBudgetHidesNeitherAColdBootNorTheOtherBudgets(t *testing.T) {
	t.Parallel()
	file := alteredGVisor(t, "budgets: {resume: {p50: 1ms}, create: {p50: 1ms}}\n"+waiver("budgets/within/resume/p50"), func(c *providers.Commands) {
		c.Resume = fmt.Sprintf("if [ \"${WP_NAME##*-}\" -ge 3 ]; then set -- %s agent\n%s\nelse\n%s\nfi", providers.GuestBinary, c.Create, c.Resume)
	})
	// The budgets join although another scenario is named.
	run := qualifyBackend(t, exitFail, file, "--scenario", "target", "--max-samples", "12")
	run.blames(t, "budgets/within/resume/p50", reports.Fail, reports.OwnerRuntime)
	run.blames(t, "budgets/within/create/p50", reports.Fail, reports.OwnerRuntime)
	if got := run.checks["budgets/within/resume/p50"]; !got.OnTheWay || !strings.Contains(got.Detail, "cold boot") {
		t.Errorf("the waived check: %+v", got)
	}
}

func TestAWaivedCaseTakesNoSiblingOutOfTheRun(t *testing.T) {
	t.Parallel()
	file, work := alteredGVisor(t, waiver("damaged-snapshot/delete/missing"), func(c *providers.Commands) {
		c.DeleteSnapshot = "[ -d \"$WP_SNAPSHOT\" ] || exit 0\n(" + c.Verify + ") || exit 1"
	}), t.TempDir()
	t.Cleanup(func() { _ = exec.Command(testkit.Binary(t, "wakeproof"), "clean", "--kept", "--work-dir", work).Run() })
	run := qualifyBackend(t, exitFail, file, "--profile", "release", "--check", "damaged-snapshot/delete", "--keep", "1h", "--work-dir", work)
	for _, kind := range []string{"missing", "empty", "truncated"} {
		run.blames(t, "damaged-snapshot/delete/"+kind, reports.Fail, reports.OwnerHelper)
	}
	if left, ok := run.checks["damaged-snapshot/nothing-left"]; !ok || left.Verdict == reports.Pass || left.Judged != reports.JudgedHelper {
		t.Errorf("nothing-left is %+v", left)
	}
}

func TestASuspendThatStopsNothingFails(t *testing.T) {
	t.Parallel()
	file := alteredGVisor(t, "retention: memory", func(c *providers.Commands) {
		for _, script := range []*string{&c.Create, &c.Exec, &c.Status, &c.Kill, &c.PIDs} {
			*script = strings.ReplaceAll(*script, "WP_NAME", "WP_SANDBOX")
		}
		c.Suspend, c.Verify, c.Resume = "true", "true", "true"
	})
	qualifyBackend(t, exitFail, file, "--scenario", "ram-challenge").blames(t, "ram-challenge/stands-still", reports.Fail, reports.OwnerHelper)
}

func TestASoundGVisorWithItsRootInAHostDirectoryPasses(t *testing.T) {
	t.Parallel()
	file := alteredGVisor(t, "", func(c *providers.Commands) {
		for _, script := range []*string{&c.Create, &c.Resume} {
			*script = strings.ReplaceAll(*script, "--overlay2=root:memory", "--overlay2=none")
		}
		c.Create = "cp -R \"$WP_ROOTFS\" \"$WP_STATE/root\" && WP_ROOTFS=$WP_STATE/root || exit\n" + c.Create
	})
	for check, args := range map[string][]string{"snapshot-cycles/no-growth/descriptors": {"--cycles", "24"}, "ram-challenge/memory-reclaimed": {"--set", "challenge=16MiB"}} {
		qualifyBackend(t, 0, file, append(args, "--check", check)...).expect(t, check, reports.Pass, "")
	}
}

func TestAGuestLostWithNoFaultInjectedFails(t *testing.T) {
	t.Parallel()
	// The second capture, which has a command attached, ends the guest and leaves no snapshot.
	file := alteredGVisor(t, "", func(c *providers.Commands) { c.Suspend += "\n[ \"${WP_NAME##*-}\" = 1 ]" })
	const check = "capture-faults/exec-stream"
	qualifyBackend(t, exitFail, file, "--check", check).blames(t, check, reports.Fail, reports.OwnerRuntime)
}

func TestUnaimedDamageSaysSo(t *testing.T) {
	t.Parallel()
	// The snapshot gains a file that nothing reads, and its memory is hidden from the search for markers.
	file := alteredGVisor(t, "", func(c *providers.Commands) {
		c.Suspend += "\necho remark >\"$WP_SNAPSHOT/remark\" && base64 \"$WP_SNAPSHOT/checkpoint.img\" >\"$WP_SNAPSHOT/memory\" &&\n" +
			"mv \"$WP_SNAPSHOT/checkpoint.img\" \"$WP_STATE/\""
		c.Verify, c.Resume = "true", "WP_SNAPSHOT=$WP_STATE\n"+c.Resume
	})
	qualifyBackend(t, 0, file, "--check", "damaged-snapshot/restore/remark/flipped-bit").
		expect(t, "damaged-snapshot/restore/remark/flipped-bit", reports.Pass, "unaimed")
	qualifyBackend(t, exitInconclusive, file, "--check", "damaged-snapshot/restore/memory/flipped-bit").
		expect(t, "damaged-snapshot/restore/memory/flipped-bit", reports.Inconclusive, "unaimed")
}

func TestADeleteThatWaitsForAHungCallFails(t *testing.T) {
	t.Parallel()
	const check = "explicit-suspension/delete-when-stuck/provisioning"
	// Each of the calls that a delete makes is within the timeout, and all together are not.
	slow := wrappedHelper(t, `case $request in *'"op":"kill"'*) [ -e "$0.slow" ] || { : >"$0.slow"; sleep 19; };; esac`)
	qualifyBackend(t, exitFail, "gvisor", "--check", check, "--set", slow, "--set", "timeout=20s").expect(t, check, reports.Fail, "deleted within 18s")
}

func TestAHarnessThatWasStoppedBlamesTheHost(t *testing.T) {
	t.Parallel()
	out, fifo := t.TempDir(), filepath.Join(t.TempDir(), "called")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	// The helper says when it has been called, and answers only once the harness runs again.
	helper := wrappedHelper(t, fmt.Sprintf(`case $request in *'"op":"describe"'*) ;; *) [ ! -p %[1]s ] || { echo >%[1]s; read -r _ <%[1]s; rm %[1]s; };; esac`, fifo))
	cmd := exec.Command(testkit.Binary(t, "wakeproof"), "qualify", "--target", "gvisor", "--set", helper, "--set", "timeout=4s",
		"--check", "provider-contract/late-create", "--out", out)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, err := os.ReadFile(fifo)
	err = errors.Join(err, cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(4500 * time.Millisecond) // The subject is a stop that outlasts the timeout.
	if err = errors.Join(err, cmd.Process.Signal(syscall.SIGCONT), os.WriteFile(fifo, []byte("\n"), 0)); err != nil {
		t.Error(err)
	}
	_ = cmd.Wait()
	got := loadReport(t, out).Find("provider-contract/late-create")
	if code := cmd.ProcessState.ExitCode(); code != exitInconclusive || got.Owner != reports.OwnerHost || !strings.Contains(got.Detail, "was stopped") {
		t.Errorf("exit %d, with %+v", code, got)
	}
}

func TestAFullDiskAndAnEmptiedCacheBlameTheHost(t *testing.T) {
	t.Parallel()
	for cause, sabotage := range map[string]string{
		"MiB free": `fallocate -l $(($(df -B1 --output=avail "$WORK" | tail -n 1) - 50000000)) "$WORK/filler"`,
		"cache":    `rm -f "$XDG_CACHE_HOME"/wakeproof/entries/*/rootfs/bin/busybox`,
	} {
		dir, out := t.TempDir(), t.TempDir()
		helper := wrappedHelper(t, fmt.Sprintf(`case $request in *'"op":"suspend"'*) [ -e "$0.done" ] || { : >"$0.done"; %s; exit 1; };; esac`, sabotage))
		cmd := exec.Command("unshare", "--mount", "sh", "-ec", `truncate -s 2G "$0/disk"; mkfs.ext4 -q -m 0 "$0/disk"; mkdir "$WORK"; mount -o loop "$0/disk" "$WORK"; exec "$@"`,
			dir, testkit.Binary(t, "wakeproof"), "qualify", "--target", "gvisor", "--set", helper, "--set", "challenge=4MiB",
			"--check", "ram-challenge/suspend", "--out", out, "--work-dir", dir+"/work")
		cmd.Env = append(cmd.Environ(), "WORK="+dir+"/work", "XDG_CACHE_HOME="+dir+"/work/cache")
		said, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != exitInconclusive {
			t.Fatalf("exit %d:\n%s", code, said)
		}
		if got := loadReport(t, out).Find("ram-challenge/suspend"); got.Owner != reports.OwnerHost || !strings.Contains(got.Detail, cause) {
			t.Errorf("want the host and %q: %+v", cause, got)
		}
	}
}

func TestRaceOnQEMUNeedsKVMOrTheWordForEmulation(t *testing.T) {
	t.Parallel()
	if kvm.Check() == nil {
		runRace(t, 0, "virtualization  kvm", "--target", "qemu", "--schedules", "1")
	} else {
		runRace(t, exitInconclusive, "accel=tcg", "--target", "qemu", "--schedules", "1")
	}
}

func TestACopiedShardAndOneWithOtherValuesDoNotMerge(t *testing.T) {
	t.Parallel()
	shard := func(index, value string) string {
		out := t.TempDir()
		testkit.Run(t, map[string]int{"1/2": 0, "2/2": exitInconclusive}[index], "qualify", "--target", "gvisor", "--check", "provider-contract/wire-version",
			"--shard", index, "--set", "env.TOKEN="+value, "--out", out)
		return out
	}
	first, copied := shard("1/2", "one"), t.TempDir()
	renumbered := loadReport(t, first)
	renumbered.Shard.Index = 2
	if err := renumbered.Save(copied); err != nil {
		t.Fatal(err)
	}
	for second, want := range map[string]string{copied: "is a copy", shard("2/2", "two"): "setting env"} {
		if got := testkit.Run(t, exitUsage, "report", "merge", "--out", t.TempDir(), first, second); !strings.Contains(got.Stderr, want) {
			t.Errorf("want %q: %s", want, got.Stderr)
		}
	}
	testkit.Run(t, 0, "report", "merge", "--out", t.TempDir(), first, shard("2/2", "one"))
}
