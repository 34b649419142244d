package gotest

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestEachVerdictReachesItsSubtestAndIsNeverCached(t *testing.T) {
	goTest := func(pattern string) string {
		out, _ := exec.CommandContext(context.WithoutCancel(t.Context()), "go", "test", "-v", "-run", pattern, "./testdata/user").CombinedOutput()
		return string(out)
	}
	out := goTest("Mixed")
	for _, want := range []string{
		"--- PASS: TestMixed/own/passes", "--- FAIL: TestMixed/own/fails", "the name beta", "go test -run '^TestMixed$'",
		"--- SKIP: TestMixed/own/does-not-apply", "--- FAIL: TestMixed/own/forgotten",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
	if out := goTest("Mixed/own/passes"); !strings.Contains(out, "--- FAIL: TestMixed ") {
		t.Errorf("-run hides a failure:\n%s", out)
	}
	for range 2 {
		if out := goTest("Passes"); !strings.Contains(out, "\nok") || strings.Contains(out, "(cached)") {
			t.Errorf("it did not run and pass:\n%s", out)
		}
	}
}

// Otherwise `go mod tidy` in a user's module would drop what the programs are built from.
func TestThisPackageImportsEveryModuleOfThePrograms(t *testing.T) {
	modules := func(packages ...string) []string {
		out, err := exec.Command("go", append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, packages...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.Fields(string(out))
	}
	imported := modules(".")
	for _, module := range modules(programs...) {
		if !slices.Contains(imported, module) {
			t.Errorf("%s is missing", module)
		}
	}
}
