// Package racetest puts races and crash faults into copies of the example helpers, and has
// `wakeproof race` find, shrink and replay them.
package racetest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
)

var (
	seeds   = flag.Int("seeds", 0, "find every fault with this many seeds (default: two faults, with one seed)")
	within  = flag.String("within", "2m", "with -seeds, the --duration of each exploration")
	replays = flag.Int("replays", 3, "replay each failure this many times")
	jobs    = flag.String("jobs", "2", "the --jobs of each exploration")
)

// example makes a copy of a helper with a fault in it, or none, and returns the flags that name it.
type example struct {
	name, dir string
	faults    []fault
	// cheap names the faults that every run of the tests looks for.
	cheap []string
	build func(t *testing.T, dir string) (helper string)
}

var examples = []example{
	{"python", "own-helper", pythonFaults, nil, func(_ *testing.T, dir string) string { return filepath.Join(dir, "helper.py") }},
	{"go", "go-helper/vmctl", goFaults, []string{"check-outside-lock", "orphan-not-ended"}, func(t *testing.T, dir string) string {
		must(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module vmctl\ngo 1.26\n"), 0o600))
		goBuild(t, dir, dir, ".")
		goBuild(t, testkit.Root(t), dir, "./docs/examples/go-helper/adapter")
		return filepath.Join(dir, "adapter")
	}},
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func goBuild(t *testing.T, in, out, pkg string) {
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", out+"/", pkg)
	cmd.Dir, cmd.Env = in, append(os.Environ(), "CGO_ENABLED=0")
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, said)
	}
}

func (e example) source(t *testing.T) string {
	return filepath.Join(testkit.Root(t), "docs", "examples", e.dir)
}

func (e example) edited(t *testing.T, f fault) []byte {
	data, err := os.ReadFile(filepath.Join(e.source(t), f.file))
	must(t, err)
	text := string(data)
	for edit := range slices.Chunk(f.edits, 2) {
		if n := strings.Count(text, edit[0]); n != 1 {
			t.Fatalf("%s/%s: %s has %q %d times, not once", e.name, f.name, f.file, edit[0], n)
		}
		text = strings.Replace(text, edit[0], edit[1], 1)
	}
	return []byte(text)
}

func (e example) target(t *testing.T, f *fault) []string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(e.source(t))))
	if f != nil {
		must(t, os.WriteFile(filepath.Join(dir, f.file), e.edited(t, *f), 0o700))
	}
	top, _, _ := strings.Cut(e.dir, "/")
	file := filepath.Join(testkit.Root(t), "docs", "examples", top, "target.yaml")
	return []string{"race", "--stand-in", "--target", file, "--set", "helper=" + e.build(t, dir), "--work-dir", t.TempDir()}
}

func TestEveryFaultStillFitsItsExample(t *testing.T) {
	for _, e := range examples {
		for _, f := range e.faults {
			e.edited(t, f)
		}
	}
}

var (
	explored = regexp.MustCompile(`(?m)^\d+ schedules in [0-9.]+ s`)
	replayed = regexp.MustCompile(`(\d+) of \d+ runs failed`)
)

func TestFaultsAreFoundShrunkAndReplayed(t *testing.T) {
	for _, e := range examples {
		for _, f := range e.faults {
			if *seeds == 0 && !slices.Contains(e.cheap, f.name) {
				continue
			}
			t.Run(e.name+"/"+f.name, func(t *testing.T) {
				target := e.target(t, &f)
				for seed := 1; seed <= max(*seeds, 1); seed++ {
					t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { findAndReplay(t, target, seed) })
				}
			})
		}
	}
}

func findAndReplay(t *testing.T, target []string, seed int) {
	out, bound := t.TempDir(), []string{"--duration", *within}
	if *seeds == 0 { // A busy host must not fail it.
		bound = []string{"--schedules", "500"}
	}
	found := testkit.Run(t, 1, slices.Concat(target, bound, []string{"--seed", strconv.Itoa(seed), "--jobs", *jobs, "--out", out})...)
	path := filepath.Join(out, "schedule.json")
	schedule, err := overlap.Load(path)
	must(t, err)
	if schedule.Length() > 8 || !strings.Contains(found.Stdout, "Broken: "+schedule.Breaks) {
		t.Errorf("the failure has %d actions, and was told as\n%s", schedule.Length(), found.Stdout)
	}
	failed := 0
	if *replays > 0 {
		again := testkit.Run(t, 1, slices.Concat(target, []string{"--replay", path, "--repeat", strconv.Itoa(*replays), "--out", t.TempDir()})...)
		if failed, _ = strconv.Atoi(replayed.FindStringSubmatch(again.Stdout)[1]); failed*20 < *replays*19 {
			t.Errorf("it failed only %d of %d replays:\n%s", failed, *replays, again.Stdout)
		}
	}
	t.Logf("%s: breaks %s in %d actions, and in %d of %d replays", explored.FindString(found.Stdout), schedule.Breaks, schedule.Length(), failed, *replays)
}

func TestTheGoExampleIsNotBlamed(t *testing.T) {
	target := append(examples[1].target(t, nil), "--seed", "1", "--out", t.TempDir())
	if got := testkit.Run(t, 3, append(target, "--schedules", "3")...); !strings.Contains(got.Stdout, "Not killed:") {
		t.Errorf("a short exploration does not say what it has not reached:\n%s", got.Stdout)
	}
	testkit.Long(t)
	testkit.Run(t, 0, append(target, "--schedules", "250")...)
}
