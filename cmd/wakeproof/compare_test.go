package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

// savedRun is a finished command with its report. The tests that use it run gVisor, the cheapest real guest.
type savedRun struct {
	*reports.Report
	dir, stdout string
}

func runAndLoad(t *testing.T, wantExit int, args ...string) savedRun {
	t.Helper()
	run := savedRun{dir: t.TempDir()}
	run.stdout = testkit.Run(t, wantExit, append(args, "--out", run.dir)...).Stdout
	var err error
	if run.Report, err = reports.Load(run.dir); err != nil {
		t.Fatal(err)
	}
	return run
}

// want returns the check, which must have the status and say the text.
func (r savedRun) want(t *testing.T, side reports.Side, name, status, text string) reports.Check {
	t.Helper()
	for s, c := range r.Checks() {
		if s.Side == side && c.Name == name && r.Status(c) == status && strings.Contains(c.Detail, text) {
			return *c
		}
	}
	t.Errorf("%s %s is not %s with %q:\n%s", side, name, status, text, r.stdout)
	return reports.Check{}
}

// alteredHelper wraps the bundled helper in one of the scripts of testdata.
func alteredHelper(t *testing.T, script, env string) string {
	path, err := filepath.Abs(filepath.Join("testdata", script))
	if err != nil {
		t.Fatal(err)
	}
	return "helper=" + testkit.WriteFile(t, "helper", fmt.Sprintf("#!/bin/sh\nWP_REAL_HELPER=%q %s exec %q\n", testkit.Binary(t, "wakeproof-helper"), env, path))
}

func compareGVisor(t *testing.T, wantExit int, args ...string) savedRun {
	t.Helper()
	return runAndLoad(t, wantExit, append([]string{"compare", "--baseline", "gvisor", "--candidate", "gvisor", "--set", "challenge=4MiB"}, args...)...)
}

func TestCompareFailsASlowHelperAndNamesTheMetric(t *testing.T) {
	t.Parallel()
	// Three times as slow, so that no load on the host can hide it; 14 pairs forgive one that does.
	slow := alteredHelper(t, "slow-helper.sh", "WP_SLOW_PERCENT=200")
	run := compareGVisor(t, 1, "--set-candidate", slow, "--scenario", "latency", "--samples", "14", "--metric", "resume,Resume-Read")
	failure := run.want(t, "", "latency/no-slower/resume-read", "fail", "resume-read: median +")
	if !strings.Contains(failure.Reproduce, "--set-candidate helper=") || !strings.Contains(failure.Reproduce, "--metric resume,resume-read") {
		t.Errorf("the reproduction is %q", failure.Reproduce)
	}
	if len(run.Comparison.Metrics) != 2 || !regexp.MustCompile(`(?m)^  slower +resume`).MatchString(run.stdout) {
		t.Errorf("it said:\n%s", run.stdout)
	}
	for _, side := range []reports.Side{reports.Baseline, reports.Candidate} {
		if l := run.Latency(reports.Series{Name: reports.Resume, Side: side, Cache: reports.Cold}); len(l.SamplesMS) != 14 {
			t.Errorf("the %s has %d resumes", side, len(l.SamplesMS))
		}
	}
}

func TestCompareCannotPassOnTooFewSamples(t *testing.T) {
	t.Parallel()
	run := compareGVisor(t, 3, "--scenario", "latency", "--samples", "2")
	run.want(t, "", "latency/no-slower/create", "inconclusive", "a pass needs at least 59 pairs")
}

func TestCrossVersionFailsAHelperThatCannotReadOldSnapshots(t *testing.T) {
	t.Parallel()
	run := compareGVisor(t, 1, "--set-candidate", alteredHelper(t, "new-format-helper.sh", ""), "--scenario", "cross-version",
		"--set-candidate", "waivers=[{check: cross-version/upgrade/lost-reply, reason: drained first, expires: 2999-01-01}]")
	run.want(t, "", "cross-version/upgrade/suspended", "fail", "suspended sandboxes would lose their memory")
	run.want(t, "", "cross-version/upgrade/lost-reply", "waived", "this helper reads 2")
	for _, name := range []string{"upgrade/running", "rollback/suspended", "rollback/running", "rollback/lost-reply", "rollback/open-attempt", "nothing-left"} {
		run.want(t, "", "cross-version/"+name, "pass", "")
	}
}

func TestCompareSaysWhichSideAFailureBelongsTo(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		flag   string
		exit   int
		side   reports.Side
		change reports.Change
	}{{"--set-candidate", 1, reports.Candidate, reports.New}, {"--set-baseline", 0, reports.Baseline, reports.Fixed}} {
		// This verify passes once, which is before the suspension.
		run := compareGVisor(t, test.exit, test.flag, "workload.verify=mkdir /tmp/verified", "--scenario", "ram-challenge")
		failure := run.want(t, test.side, "ram-challenge/works-on", "fail", "verify")
		if _, err := os.Stat(filepath.Join(run.dir, failure.Evidence, "exchanges.jsonl")); err != nil || failure.Change != test.change {
			t.Errorf("the failure is %q, want %s; its evidence: %v", failure.Change, test.change, err)
		}
	}
}
