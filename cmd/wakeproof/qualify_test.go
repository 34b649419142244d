package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/reports"
)

func loadReport(t *testing.T, dir string) *reports.Report {
	t.Helper()
	report, err := reports.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// wrappedHelper is the bundled helper behind a shell fragment, which sees the request as $request.
func wrappedHelper(t *testing.T, fragment string) string {
	return "helper=" + testkit.WriteFile(t, "helper", fmt.Sprintf(
		"#!/bin/sh\nrequest=$(cat)\n%s\nprintf %%s \"$request\" | exec %s\n", fragment, testkit.Binary(t, "wakeproof-helper")))
}

func TestThreeShardsMergeToOneWholeQuickRun(t *testing.T) {
	t.Parallel()
	whole, merged := t.TempDir(), t.TempDir()
	said := testkit.Run(t, 0, "qualify", "--target", "qemu", "--seed", "7", "--out", whole)
	lines := strings.Split(said.Stdout+said.Stderr, "\n")
	if len(lines) > 40 || slices.ContainsFunc(lines, func(line string) bool { return utf8.RuneCountInString(line) > 100 && !strings.Contains(line, whole) }) {
		t.Errorf("it printed more than 40 lines of 100 columns:\n%s%s", said.Stderr, said.Stdout)
	}
	if resumes := loadReport(t, whole).Latency(reports.Series{Name: reports.Resume, Cache: reports.Cold}).SamplesMS; len(resumes) < 10 {
		t.Errorf("it timed %d resumes", len(resumes))
	}
	merge := []string{"report", "merge", "--out", merged}
	for i := range 3 {
		out := t.TempDir()
		testkit.Run(t, 0, "qualify", "--target", "qemu", "--seed", "7", "--shard", fmt.Sprint(i+1, "/3"), "--out", out)
		merge = append(merge, out)
	}
	testkit.Run(t, exitInconclusive, merge[:len(merge)-1]...)
	testkit.Run(t, 0, merge...)

	verdicts := func(dir string) (all []string) {
		for _, check := range loadReport(t, dir).Checks() {
			all = append(all, fmt.Sprint(check.Name, " ", check.Verdict, " ", check.Seed))
		}
		return slices.Sorted(slices.Values(all))
	}
	if want, got := verdicts(whole), verdicts(merged); !slices.Equal(want, got) || len(want) < 40 {
		t.Errorf("whole: %q\nmerged: %q", want, got)
	}
	for _, component := range loadReport(t, whole).Environment.Components {
		if len(component.SHA256) != 64 {
			t.Errorf("the verdict is not tied to %+v", component)
		}
	}
}

func TestBadUsageGetsOneClearMessage(t *testing.T) {
	t.Parallel()
	file := testkit.WriteFile(t, "t.yaml", "provider: qemu\nmemroy: 1GiB\n")
	for want, args := range map[string][]string{
		"memroy":                  {"--target", file},
		`unknown scenario "ram"`:  {"--scenario", "ram"},
		`unknown check "ram/all"`: {"--check", "ram/all"},
		`unknown profile "long"`:  {"--profile", "long"},
		"takes one check":         {"--check", "ram-challenge/memory", "--check", "ram-challenge/files"},
		"must be i/n":             {"--shard", "4/3"},
		"at least 1":              {"--cycles", "0"},
		"cannot write the report": {"--out", filepath.Join(file, "out")},
		"runtime: ":               {"--set", "runtime=/no/such/qemu"},
		"helper: ":                {"--set", "helper=/no/such/helper"},
		"sha256.runtime is":       {"--set", "sha256.runtime=" + strings.Repeat("0", 64)},
		"frees no memory":         {"--work-dir", "/dev/shm"},
	} {
		got := testkit.Run(t, exitUsage, append([]string{"qualify", "--target", "qemu", "--out", t.TempDir()}, args...)...)
		if !strings.Contains(got.Stderr, want) || strings.Count(got.Stderr, "wakeproof: ") != 1 {
			t.Errorf("%v: got %q, want one message with %q", args, got.Stderr, want)
		}
	}
}

func TestAHostThatCannotRunTheTargetIsInconclusive(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	cmd := exec.Command(testkit.Binary(t, "wakeproof"), "qualify", "--target", "qemu", "--out", out)
	cmd.Env = append(os.Environ(), "PATH=/nowhere")
	if said, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != exitInconclusive || !strings.Contains(string(said), "install it") {
		t.Errorf("without QEMU: %v: %s", cmd.ProcessState, said)
	}
	if report := loadReport(t, out); report.Verdict != reports.Inconclusive {
		t.Errorf("the report says %s", report.Verdict)
	}
	if got := testkit.Run(t, exitInconclusive, "qualify", "--target", "qemu", "--set", "accel=tcg", "--require-kvm", "--out", out); !strings.Contains(got.Stderr, "--require-kvm") {
		t.Errorf("emulation under --require-kvm: %s", got.Stderr)
	}
	if got := testkit.Run(t, exitInconclusive, "qualify", "--target", "qemu", "--set", "memory=1024GiB", "--out", out); !strings.Contains(got.Stderr, "of memory") {
		t.Errorf("a guest larger than the host: %s", got.Stderr)
	}
}

// Whatever this host has, a release run must not end up on emulation unasked.
func TestOnlyQuickFallsBackToEmulation(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	_ = exec.Command(testkit.Binary(t, "wakeproof"), "qualify", "--target", "qemu", "--profile", "release", "--scenario", "target", "--out", out).Run()
	report := loadReport(t, out)
	onKVM := report.Complete && strings.HasPrefix(string(report.Environment.Virtualization), "kvm")
	if refused := report.Verdict == reports.Inconclusive && strings.Contains(report.Stopped, "accel=tcg"); !onKVM && !refused {
		t.Errorf("%s on %s: %s", report.Verdict, report.Environment.Virtualization, report.Stopped)
	}
}

func TestAHelperThatHangsCrashesOrPrintsRubbishFails(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]string{
		`exec sleep 600`: "did not answer within",
		`kill -SEGV $$`:  "crashed",
		`printf '\033]0;owned\007<script>=cmd()'; exit`: "not a reply",
		`exec yes`: "printed more than",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			work, timeout := t.TempDir(), "3m"
			if strings.Contains(fault, "sleep") {
				timeout = "10s"
			}
			run := qualifyBackend(t, exitFail, "qemu", "--scenario", "ram-challenge", "--work-dir", work, "--set", "timeout="+timeout,
				"--set", wrappedHelper(t, `case $request in *'"op":"create"'*) `+fault+`;; esac`))
			run.expect(t, "ram-challenge/create", reports.Fail, want)
			run.expect(t, "ram-challenge/memory", reports.Inconclusive, "because of ram-challenge/create")
			if left, _ := os.ReadDir(work); len(left) > 0 || strings.ContainsAny(run.stdout, "\033\007") {
				t.Errorf("it left %v, and printed %q", left, run.stdout)
			}
		})
	}
}

func TestAFailureHasEvidenceWithoutSecretsAndACommandThatRepeatsIt(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-hunter2"
	file := testkit.WriteFile(t, "leaky target.yaml", "provider: qemu\nenv: {TOKEN: "+secret+"}\n"+
		`workload: {verify: 'echo $TOKEN > /dev/console; dd if=/dev/zero bs=1M count=100; printf "\033[2J$TOKEN" >&2; exit 1'}`+"\n")
	out, work := t.TempDir(), t.TempDir()
	got := testkit.Run(t, exitFail, "qualify", "--target", file, "--check", "ram-challenge/create", "--keep", "1h", "--out", out, "--work-dir", work)
	defer testkit.Run(t, 0, "clean", "--kept", "--work-dir", work)

	failed := loadReport(t, out).Scenarios[1].Checks[0]
	logs, _ := filepath.Glob(filepath.Join(out, failed.Evidence, "*"))
	formats, _ := filepath.Glob(filepath.Join(out, "*.*"))
	text := got.Stdout + got.Stderr
	for _, path := range append(logs, formats...) {
		data, _ := os.ReadFile(path)
		text += string(data)
	}
	if strings.Contains(text, secret) || strings.Contains(text, "\033") || !strings.Contains(text, "$TOKEN") || len(logs) < 2 {
		t.Errorf("the evidence is %v, and all output is %.3000q", logs, text)
	}
	if said := testkit.Run(t, 0, "clean", "--work-dir", work).Stdout; !strings.Contains(said, "kept until") {
		t.Errorf("clean said %q", said)
	}

	again := exec.Command("sh", "-c", failed.Reproduce)
	again.Dir, again.Env = t.TempDir(), append(os.Environ(), "PATH="+filepath.Dir(testkit.Binary(t, "wakeproof"))+":"+os.Getenv("PATH"))
	if said, _ := again.Output(); again.ProcessState.ExitCode() != exitFail || !strings.Contains(string(said), "FAIL ram-challenge/create") {
		t.Errorf("%s: %v: %s", failed.Reproduce, again.ProcessState, said)
	}
}

func TestAWaiverAppliesUntilItExpiresAndRepeatsCountFailures(t *testing.T) {
	t.Parallel()
	waiver := func(check, expires string) string {
		return testkit.WriteFile(t, "t.yaml", "provider: qemu\nwaivers:\n  - {check: "+check+", reason: known limit, expires: "+expires+"}\n")
	}
	// The first kill of each run fails, and a later one that passes must not hide it.
	flaky := func() string {
		return wrappedHelper(t, `case $request in *'"op":"kill"'*) mkdir "$0.once" && exit 1;; esac`)
	}
	args := []string{"--scenario", "ram-challenge", "--repeat", "2", "--set"}
	waived := qualifyBackend(t, 0, waiver("ram-challenge/nothing-left", "2999-01-01"), append(args, flaky())...)
	if got := waived.checks["ram-challenge/nothing-left"]; got.Verdict != reports.Fail || *got.Repeats != (reports.Repeats{Runs: 2, Failed: 1}) || !strings.Contains(waived.stdout, "known limit") {
		t.Errorf("%+v\n%s", got, waived.stdout)
	}
	qualifyBackend(t, exitFail, waiver("ram-challenge/nothing-left", "2020-01-01"), "--scenario", "ram-challenge", "--set", flaky())
	testkit.Run(t, exitUsage, "qualify", "--target", waiver("ram-challenge/typo", "2999-01-01"), "--out", t.TempDir())
}

// endless is a qualification that has a guest, and would go on for hours.
type endless struct {
	*exec.Cmd
	out, marker string
}

func startEndless(t *testing.T, work string) endless {
	t.Helper()
	run := endless{out: t.TempDir()}
	run.marker = "TEST_RUN=" + run.out
	run.Cmd = exec.Command(testkit.Binary(t, "wakeproof"), "qualify", "--target", "qemu", "--scenario", "ram-challenge", "--repeat", "100000", "--verbose", "--out", run.out, "--work-dir", work)
	run.Env = append(os.Environ(), run.marker)
	progress, err := run.StderrPipe()
	if err == nil {
		err = run.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.Process.Kill() })
	for lines := bufio.NewScanner(progress); !strings.Contains(lines.Text(), "ram-challenge/resume"); {
		if !lines.Scan() {
			t.Fatal("it ended early")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, progress) }()
	return run
}

func (r endless) processes(t *testing.T) []proc.ID {
	found, err := proc.Marked(r.marker)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestCleanRemovesAKilledRunAndCtrlCItsOwn(t *testing.T) {
	t.Parallel()
	work := t.TempDir()
	bystander := filepath.Join(work, "run-notours")
	if err := os.Mkdir(bystander, 0o700); err != nil {
		t.Fatal(err)
	}
	live, killed := startEndless(t, work), startEndless(t, work)
	_ = killed.Process.Kill()
	_ = killed.Wait()
	if report := loadReport(t, killed.out); report.Verdict != reports.Inconclusive || report.Tally().Passed == 0 {
		t.Errorf("the killed run's report says %s, with %+v", report.Verdict, report.Tally())
	}

	if said := testkit.Run(t, 0, "clean", "--work-dir", work).Stdout; strings.Count(said, "removed") != 1 || len(killed.processes(t)) > 0 {
		t.Errorf("clean said %q, and left %v", said, killed.processes(t))
	}

	_ = live.Process.Signal(syscall.SIGINT)
	_ = live.Wait()
	report := loadReport(t, live.out)
	if live.ProcessState.ExitCode() != exitInconclusive || report.Verdict != reports.Inconclusive || !strings.Contains(report.Stopped, "interrupt") {
		t.Errorf("after Ctrl-C: %v, %s, %q", live.ProcessState, report.Verdict, report.Stopped)
	}
	if left, _ := filepath.Glob(filepath.Join(work, "*")); !slices.Equal(left, []string{bystander}) || len(live.processes(t)) > 0 {
		t.Errorf("left: %v, and the processes %v", left, live.processes(t))
	}
}

func TestMaxDurationEndsARunAsInconclusive(t *testing.T) {
	t.Parallel()
	got := testkit.Run(t, exitInconclusive, "qualify", "--target", "qemu", "--scenario", "snapshot-cycles", "--cycles", "100000", "--max-duration", "3s", "--out", t.TempDir())
	if !strings.Contains(got.Stdout+got.Stderr, "--max-duration 3s has passed") {
		t.Errorf("%s%s", got.Stdout, got.Stderr)
	}
}

func TestTheChecksPageIsCurrent(t *testing.T) {
	t.Parallel()
	page, _ := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "checks.md"))
	if testkit.Run(t, 0, "list", "--markdown").Stdout != string(page) {
		t.Error("run: bin/wakeproof list --markdown > docs/checks.md")
	}
}
