package reports

import (
	"fmt"
	"strings"
	"testing"
)

func failure(name, expected, observed string) Check {
	c := Check{Name: name, Verdict: Fail, Owner: OwnerRuntime, Expected: expected, Observed: observed}
	c.Detail = c.Summary()
	return c
}

func with(r *Report, checks ...Check) *Report {
	for _, c := range checks {
		r.Add(Planned{Name: c.Name}.Scenario(), c)
	}
	return r
}

func notRun(name, because string) Check {
	return Check{Name: name, Verdict: Inconclusive, Owner: OwnerRuntime, Detail: "not run, because of " + because}
}

// brokenResume has one cause, which every scenario meets in its own way.
func brokenResume() *Report {
	said := func(i int) string {
		return fmt.Sprintf("restore_failed: the resume command failed (exit status 7): cannot load /var/tmp/run-%d/a%dfe/image in wp-c0ffee%d", i, i, i)
	}
	setup := failure("damaged-snapshot/setup", "a guest that resumes and answers", said(1))
	setup.OnTheWay = true
	r := with(passing(), setup, failure("ram-challenge/resume", "a guest that resumes and answers", said(2)),
		failure("restart/wake", "the Turn to run", "the sandbox is failed (checkpoint_unusable: "+said(3)))
	for i := range 20 {
		with(r, notRun(fmt.Sprint("ram-challenge/later-", i), "ram-challenge/resume"), notRun(fmt.Sprint("damaged-snapshot/case-", i), "damaged-snapshot/setup"))
	}
	return r
}

func TestOneCauseIsOneFinding(t *testing.T) {
	r := brokenResume()
	if f := r.findings(); len(f) != 1 || f[0].Check.Name != "ram-challenge/resume" || len(f[0].Same) != 2 || len(f[0].Along) != 40 {
		t.Fatalf("got %+v", f)
	}
	for _, format := range []string{"terminal", "markdown"} {
		text := rendered(t, r, format)
		wantText(t, text, "damaged-snapshot/setup, restart/wake", "ram-challenge/later-0", "37 more", "the runtime's makers")
		if n := strings.Count(text, "exit status 7"); n != 1 {
			t.Errorf("%s gives the cause %d times:\n%s", format, n, text)
		}
	}
}

func TestDifferentCausesStayApart(t *testing.T) {
	const crashed = "it crashed before it could answer"
	helpers, waived := failure("b/b", "x", crashed), failure("b/b", "x", crashed)
	helpers.Owner, waived.Waiver = OwnerHelper, &Waiver{Reason: "known", Expires: started.AddDate(1, 0, 0)}
	for name, checks := range map[string][]Check{
		"other words":        {failure("a/a", "x", "memory grew by 4 MiB a cycle"), failure("b/b", "x", "threads grew by 4 a cycle")},
		"other exit status":  {failure("a/a", "x", "the command failed (exit status 7)"), failure("b/b", "x", "the command failed (exit status 1)")},
		"too few words":      {failure("a/a", "a pipe", "it is gone"), failure("b/b", "a timer", "it is gone")},
		"no words":           {{Name: "a/a", Verdict: Fail}, {Name: "b/b", Verdict: Fail}},
		"other limits":       {failure("a/a", "p50 of resume is at most 1 ms", "p50 of 9 samples is at least 5 ms"), failure("b/b", "p50 of create is at most 1 ms", "p50 of 9 samples is at least 8 ms")},
		"another owner":      {failure("a/a", "x", crashed), helpers},
		"a waiver":           {failure("a/a", "x", crashed), waived},
		"an unknown culprit": {failure("a/a", "x", crashed), notRun("b/b", "c/c")},
	} {
		if f := with(passing(), checks...).findings(); len(f) != 2 {
			t.Errorf("%s: %d findings", name, len(f))
		}
	}
}

func TestAWaivedFailureThatStopsOthersHasSomeoneWhoMustAct(t *testing.T) {
	waived := failure("a/a", "x", "y")
	waived.Waiver = &Waiver{Reason: "known", Expires: started.AddDate(1, 0, 0)}
	if text := rendered(t, with(passing(), waived), "terminal"); strings.Contains(text, "who must act") {
		t.Errorf("nobody must act on a pass:\n%s", text)
	}
	full := Check{Name: "b/b", Verdict: Inconclusive, Owner: OwnerHost, Detail: "the disk is full"}
	wantText(t, rendered(t, with(passing(), waived, notRun("a/b", "a/a"), full), "terminal"),
		"INCONCLUSIVE: ", "whoever keeps this host, on b/b", "the runtime's makers, on a/a", "no result for a/b")
}

func TestTheCauseStandsWithoutItsNoise(t *testing.T) {
	for text, want := range map[string]string{
		"panic: no such page\n\ngoroutine 1 [running]:\nmain.load(0xc000)\n\t/src/main.go:12 +0x1d":                        "panic: no such page […]",
		"panic: nil map\n[signal SIGSEGV: segmentation violation]\n\ngoroutine 7 gp=0xc0 m=0 [running]:\nmain.f()":         "panic: nil map […]",
		"Traceback (most recent call last):\n  File \"h.py\", line 3, in <module>\n    main()\nKeyError: 'generation'":     "KeyError: 'generation' […]",
		"TypeError: x is not a function\n    at main (/h.js:3:1)\n    at node:internal/main:17:4":                          "TypeError: x is not a function […]",
		"thread 'main' panicked at src/vm.rs:9:\nbad magic\nstack backtrace:\n   0: rust_begin_unwind":                     "thread 'main' panicked at src/vm.rs:9:\nbad magic […]",
		"[    0.000000] Linux version 6.1\n[    0.4] Kernel panic - no init\n[    0.5] Call Trace:\n[    0.5]  dump_stack": "[    0.4] Kernel panic - no init […]",
	} {
		// As a script's output, and as a helper's, which is quoted.
		if got := withoutNoise(safeLines(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := withoutNoise(fmt.Sprintf("it said %q", text)); strings.Count(got, "\n") != strings.Count(want, "\n") || !strings.HasPrefix(got, `it said "`+want[:12]) {
			t.Errorf("quoted: got %q, want %q", got, want)
		}
	}
	for _, text := range []string{`the file holds "a\nb"`, "one line\nat the end of another", "[    1.0] only this"} {
		if got := withoutNoise(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	r := with(passing(), failure("a/a", "x", "panic: no such page\n\ngoroutine 1 [running]:\nmain.load(0xc000)"))
	if text := rendered(t, r, "terminal") + rendered(t, r, "markdown"); strings.Contains(text, "main.load") {
		t.Errorf("the trace is shown:\n%s", text)
	}
	wantText(t, rendered(t, r, "html"), "main.load")
}
