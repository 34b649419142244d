package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/reports"
)

// wrappedRunsc is a script that runs the program that a link names, and two builds for it to name.
type wrappedRunsc struct{ script, link, first, second string }

func wrapRunsc(t *testing.T, before string) wrappedRunsc {
	t.Helper()
	dir := t.TempDir()
	w := wrappedRunsc{script: dir + "/wrapper", link: dir + "/current", first: dir + "/first", second: dir + "/second"}
	build := exec.Command("sh", "-ec", `cp "$(command -v runsc)" first; cp first second; echo >>second; ln -s first current
		printf '#!/bin/sh\n%s\nexec "%s" "$@"\n' "$1" "$PWD/current" >wrapper; chmod +x wrapper`, "sh", before)
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return w
}

func (w wrappedRunsc) qualify(t *testing.T, wantExit int, sets ...string) (said string, report *reports.Report) {
	t.Helper()
	out := t.TempDir()
	args := []string{"qualify", "--target", "gvisor", "--check", "ram-challenge/memory", "--out", out, "--set", "challenge=4MiB", "--set", "runtime=" + w.script}
	for _, set := range sets {
		args = append(args, "--set", set)
	}
	got := testkit.Run(t, wantExit, args...)
	return got.Stdout + got.Stderr, loadReport(t, out)
}

func hashOf(t *testing.T, path string) string {
	t.Helper()
	hash, err := cache.FileSHA256(path)
	if err != nil {
		t.Fatal(err)
	}
	return hash
}

func TestPinsHoldForTheProgramBehindAWrapper(t *testing.T) {
	t.Parallel()
	w := wrapRunsc(t, "")
	pins := []string{"sha256.runtime=" + hashOf(t, w.first), "sha256.wrapper=" + hashOf(t, w.script)}
	for _, sets := range [][]string{nil, pins} {
		_, report := w.qualify(t, 0, sets...)
		hashes := map[string]string{}
		for _, c := range report.Environment.Components {
			hashes[c.Name] = c.SHA256
		}
		if hashes["runtime"] != hashOf(t, w.first) || hashes["wrapper"] != hashOf(t, w.script) {
			t.Errorf("with %d pins, the report names %+v", len(sets), report.Environment.Components)
		}
	}
	if said, _ := w.qualify(t, exitUsage, "sha256.runtime="+hashOf(t, w.script)); !strings.Contains(said, "move it to sha256.wrapper") {
		t.Errorf("a pin of the wrapper alone: %s", said)
	}

	if err := os.Rename(w.second, w.first); err != nil {
		t.Fatal(err)
	}
	if said, report := w.qualify(t, exitUsage, pins...); !strings.Contains(said, "but guests run on "+w.first) || !report.Find("ram-challenge/create").NotRun {
		t.Errorf("after a swap, the run did not stop before its first check: %s", said)
	}
}

func TestARuntimeThatIsReplacedDuringARunStopsIt(t *testing.T) {
	t.Parallel()
	w := wrapRunsc(t, `case $* in *" restore "*) ln -sf second "${0%/*}/current"; esac`)
	if _, report := w.qualify(t, exitInconclusive); !strings.Contains(report.Stopped, "and then on "+w.second) {
		t.Errorf("the run stopped for %q", report.Stopped)
	}
}

func TestOnlyTheRuntimesOwnFailureFailsABundledTarget(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		onRun, set, owner string
		exit              int
	}{
		{`set -- --no-such-flag "$@"`, "cpus=1", "wakeproof", exitInconclusive},
		{`set -- --no-such-flag "$@"`, "commands.verify=true", "helper", 1},
		{`echo "panic: oops" >&2; exit 128`, "cpus=1", "runtime", 1},
	} {
		_, report := wrapRunsc(t, fmt.Sprintf(`case $* in *" run "*) %s; esac`, c.onRun)).qualify(t, c.exit, c.set)
		if got := report.Find("ram-challenge/create"); string(got.Owner) != c.owner {
			t.Errorf("%s with %s is put down to %q: %s", c.onRun, c.set, got.Owner, got.Observed)
		}
	}
}
