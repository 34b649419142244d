package gotest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
)

func TestAFailureOfOnesOwnIsShrunkSavedAndReplayed(t *testing.T) {
	bin, schedules := t.TempDir(), t.TempDir()
	example, _ := filepath.Abs("../../docs/examples/go-helper")
	for _, args := range [][]string{{"build", "-o", bin, example + "/..."}, {"test", "-c", "-o", bin, "./testdata/racer"}} {
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	expect := func(want string, env string, args ...string) string {
		t.Helper()
		cmd := exec.Command(filepath.Join(bin, "racer.test"), append(args, "-test.v")...)
		cmd.Dir = "testdata/racer"
		cmd.Env = append(cmd.Environ(), env, "TARGET="+example+"/target.yaml", "HELPER="+bin+"/adapter", "SCHEDULES="+schedules)
		out, _ := cmd.CombinedOutput()
		if !regexp.MustCompile(want).Match(out) {
			t.Fatalf("%v: no %q in:\n%s", args, want, out)
		}
		return string(out)
	}
	t.Cleanup(func() {
		failFiles, _ := filepath.Glob("testdata/racer/testdata/rapid/TestRace/*")
		for _, path := range append(failFiles, "testdata/racer/testdata/rapid/TestRace", "testdata/racer/testdata/rapid", "testdata/racer/testdata") {
			_ = os.Remove(path)
		}
	})

	out := expect("Broken: unmarked(.|\n)*the workspace has a mark", "CURED=", "-test.run=TestRace", "-rapid.seed=1")
	if !strings.Contains(out, "-rapid.seed=") || strings.Contains(out, "flaky") {
		t.Errorf("rapid cannot repeat the failure:\n%s", out)
	}
	saved, _ := filepath.Glob(filepath.Join(schedules, "unmarked-*.json"))
	if len(saved) != 1 {
		t.Fatalf("it saved %v", saved)
	}
	if s, err := overlap.Load(saved[0]); err != nil || s.Length() != 1 {
		t.Errorf("the schedule is %+v, not the one action: %v", s, err)
	}
	expect("--- FAIL: TestReplay/unmarked-", "CURED=", "-test.run=TestReplay")
	expect("--- PASS: TestReplay/unmarked-", "CURED=1", "-test.run=TestReplay")
}
