package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

const allTraits = "ordinary_user output_limit waits_for_lock needs_operator generations_from_zero ephemeral_workspace"

// qualifyTraits qualifies the Python example, made to behave as has says, and to declare declares.
func qualifyTraits(t *testing.T, wantExit int, has, declares string, args ...string) backendRun {
	t.Helper()
	helper := testkit.WriteFile(t, "run.py", fmt.Sprintf(
		"#!/usr/bin/python3 -S\nimport sys\nsys.pycache_prefix = %q\nsys.path += [%q, %q]\nimport traits_helper\ntraits_helper.main(%q, %q)\n",
		t.TempDir(), filepath.Join(testkit.Root(t), "cmd", "wakeproof", "testdata"), examplePath(t, "own-helper"), has, declares))
	return qualifyBackend(t, wantExit, examplePath(t, "own-helper/target.yaml"), append(args, "--set", "helper="+helper)...)
}

func TestAHelperWithEveryTraitQualifies(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	run := qualifyTraits(t, 0, allTraits+" slow", allTraits, "--scenario", "ram-challenge", "--scenario", "provider-contract")
	run.expect(t, "ram-challenge/files", reports.Pass, "/var/tmp")
	run.expect(t, "ram-challenge/census/kernel", reports.Pass, "an ordinary user cannot")
	run.expect(t, "provider-contract/output-limit", reports.Pass, "one more is refused")
	run.expect(t, "provider-contract/concurrency", reports.Pass, "as the helper declares")
	run.expect(t, "provider-contract/dead-helper", reports.Pass, "had stayed unconfirmed")
	run.expect(t, "provider-contract/workspace-kept", reports.Pass, "ended with kill")
	for trait := range strings.FieldsSeq(allTraits) {
		if !strings.Contains(run.stdout, trait) {
			t.Errorf("the report does not list %s:\n%s", trait, run.stdout)
		}
	}
	const check = "unusable-checkpoint/cause/foreign" // It goes through three allocations.
	qualifyTraits(t, 0, allTraits, allTraits, "--check", check).expect(t, check, reports.Pass, "failed at once")
}

func TestATraitMustBeTrueAndDeclared(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ has, declares, check, detail string }{
		{"ordinary_user", "", "provider-contract/streams", "does not declare the trait ordinary_user"},
		{"", "ordinary_user", "provider-contract/streams", "it ran as root"},
		{"output_limit", "", "provider-contract/streams", "printed too much"},
		{"", "output_limit", "provider-contract/output-limit", "the command succeeded"},
		{"waits_for_lock", "", "provider-contract/concurrency", "does not declare the trait waits_for_lock"},
		{"observations_wait slow", "", "provider-contract/in-flight", "does not declare the trait waits_for_lock"},
		{"slow", "waits_for_lock", "provider-contract/concurrency", "none waited"},
		{"needs_operator slow", "", "provider-contract/dead-helper", "admission was left open"},
		{"slow", "needs_operator", "provider-contract/dead-helper", "took back each"},
		{"generations_from_zero", "", "provider-contract/create", "does not declare the trait generations_from_zero"},
		{"", "generations_from_zero", "provider-contract/create", "as the trait generations_from_zero declares"},
		{"ephemeral_workspace", "", "provider-contract/workspace-kept", "does not declare the trait ephemeral_workspace"},
		{"", "ephemeral_workspace", "provider-contract/workspace-kept", "is still there"},
		{"needs_operator leaves_open", "needs_operator", "provider-contract/unusable-checkpoint", "admission was left open"},
		{"needs_operator leaves_open deaf", "needs_operator", "unusable-checkpoint/cause/missing", "admission was left open"},
	} {
		t.Run(fmt.Sprintf("has %q and declares %q", test.has, test.declares), func(t *testing.T) {
			t.Parallel()
			qualifyTraits(t, 1, test.has, test.declares, "--check", test.check, "--set", "timeout=15s").expect(t, test.check, reports.Fail, test.detail)
		})
	}
}

func TestAHelperThatIgnoresItsOperatorIsCleanedUpAfter(t *testing.T) {
	t.Parallel()
	const check = "provider-contract/dead-helper"
	run := qualifyTraits(t, 0, "needs_operator deaf slow", "needs_operator", "--check", check)
	run.expect(t, check, reports.Pass, "did not settle for an operator either")
	run.expect(t, "provider-contract/nothing-left", reports.Pass, "")
}

func TestExpectRefusesATrait(t *testing.T) {
	t.Parallel()
	qualifyTraits(t, 1, "", "ordinary_user", "--check", "provider-contract/wire-version", "--set", "expect=suspension,root").
		expect(t, "target/capabilities", reports.Fail, "gives up root by its trait ordinary_user")
}

func TestACommandTargetDeclaresItsFormatVersion(t *testing.T) {
	t.Parallel()
	scripts := func(verify string) string {
		return testkit.WriteFile(t, "versioned.yaml", `provider: gvisor
format-version: {file: format.json, key: version}
commands:
  artifacts: |
    echo '{"version": 1}' >"$WP_SNAPSHOT/format.json" && echo "$WP_SNAPSHOT"
  verify: `+verify+"\n")
	}
	const check = "unusable-checkpoint/cause/format"
	careful := scripts(`grep -q ' 1}' "$WP_SNAPSHOT/format.json" || exit 3`)
	qualifyBackend(t, 0, careful, "--check", check).expect(t, check, reports.Pass, "")
	qualifyBackend(t, 1, scripts("'true'"), "--check", check).expect(t, check, reports.Fail, "expected checkpoint_unusable")
	const declared = "provider-contract/format-version"
	qualifyBackend(t, 1, careful, "--check", declared, "--set", "format-version.key=schema").expect(t, declared, reports.Fail, "no JSON object with that key")
}
