package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

func TestBenchMeasuresEveryLatencyOfASweep(t *testing.T) {
	t.Parallel()
	run := runAndLoad(t, 0, "bench", "--target", "gvisor", "--samples", "2", "--live", "4MiB,24 MiB", "--concurrency", "2", "--cache", "Warm")
	var names []string
	var snapshots []int64
	for _, l := range run.Latencies {
		names = append(names, l.Name)
		if len(l.SamplesMS) != 2 || l.Sweep.Concurrency != 2 {
			t.Fatalf("%s has %d samples", l.Series, len(l.SamplesMS))
		}
		sample := l.Samples[1]
		if l.Name == reports.Suspend {
			if snapshots = append(snapshots, sample.SnapshotBytes); min(sample.SnapshotBytes, sample.ReclaimedBytes) < int64(l.Sweep.LiveMiB)<<20 {
				t.Errorf("%s: %+v", l.Series, sample)
			}
		}
		for _, name := range []string{"lock", "verify", "restore", "wake"} {
			if l.Cache == reports.Warm && !slices.ContainsFunc(sample.Steps, func(s reports.Step) bool { return s.Name == name }) {
				t.Errorf("%s lacks the step %s: %v", l.Series, name, sample.Steps)
			}
		}
	}
	const want = "suspend resume resume-read create turn-start turn-start-create suspend resume resume-read turn-start"
	if got := strings.Join(names, " "); got != want || snapshots[1]-snapshots[0] < 16<<20 {
		t.Errorf("got %s, with snapshots of %v bytes", got, snapshots)
	}
}

func TestBudgetsExtendAndGateARun(t *testing.T) {
	t.Parallel()
	run := runAndLoad(t, 1, "bench", "--target", "gvisor", "--set", "challenge=4MiB", "--metric", "resume", "--samples", "1", "--max-samples", "9",
		"--set", "budgets={resume: {p50: 10m, p99: 10m}, suspend: {p50: 1ms}}")
	run.want(t, "", "budgets/within/resume/p50", "pass", "p50 of 9 samples")
	run.want(t, "", "budgets/within/resume/p99", "inconclusive", "needs 299")
	run.want(t, "", "budgets/within/suspend/p50", "fail", "at most 1 ms")
}

func TestBenchCountsAFailedOperation(t *testing.T) {
	t.Parallel()
	run := runAndLoad(t, 1, "bench", "--target", "gvisor", "--set", "challenge=4MiB", "--set", "commands.resume=exit 7", "--metric", "resume")
	run.want(t, "", "bench/samples/cycle", "fail", "restore_failed")
	if l := run.Latencies[1]; l.Name != reports.Resume || l.Failures != 1 || len(l.SamplesMS) != 0 {
		t.Errorf("got %+v", l)
	}
}

func TestBenchAndCompareRefuseBadUsage(t *testing.T) {
	t.Parallel()
	const bench, compare = "bench --target gvisor ", "compare --baseline gvisor --candidate gvisor "
	for args, want := range map[string]string{
		bench + "--samples 0":                                "--samples is 0",
		bench + "--metric wake":                              `unknown latency "wake"`,
		bench + "--live 1GiB":                                "does not fit",
		bench + "--cache hot":                                "cold or warm",
		bench + "--rewrite NaN":                              "from 0 to 75",
		bench + "--concurrency 0":                            "--concurrency is 0",
		compare + "--threshold 0":                            "--threshold",
		compare + "--metric turn-start":                      "must be one of suspend",
		compare + "--metric resume --scenario cross-version": "needs the scenario latency",
		compare + "--scenario speed":                         "unknown scenario",
		compare + "--set-baseline size=1":                    "baseline: ",
		"qualify --target gvisor --scenario cross-version":   "wakeproof compare",
		"qualify --target gvisor --set budgets.wake.p50=1s":  `budgets: unknown latency "wake"`,
	} {
		if got := testkit.Run(t, 2, append(strings.Fields(args), "--out", t.TempDir())...).Stderr; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
