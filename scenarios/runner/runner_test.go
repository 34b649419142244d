package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// outcome runs scenarios whose checks call no helper, and returns "check=verdict ... run's verdict".
func outcome(ctx context.Context, t *testing.T, opts Options, sc *Scenario) string {
	opts.Out, opts.WorkDir, opts.Profile = t.TempDir(), t.TempDir(), Profiles[0]
	report, err := Run(ctx, opts, sc)
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for _, c := range report.Checks() {
		word := fmt.Sprintf("%s=%s:%s", strings.TrimPrefix(c.Name, "s/"), report.Status(c), c.Owner)
		words = append(words, strings.TrimSuffix(word, ":"))
	}
	return strings.Join(append(words, string(report.Verdict)), " ")
}

func waiving(checks ...string) (opts Options) {
	for _, check := range checks {
		opts.Target.Waivers = append(opts.Target.Waivers, target.Waiver{Check: check, Expires: time.Now()})
	}
	return opts
}

func TestVerdictsAndOwners(t *testing.T) {
	a, family := &Check{Name: "a", Always: true}, &Check{Name: "f", Family: true, Owner: Helper}
	// story gives up at the first check that goes wrong.
	story := func(first, x, xy error) func(context.Context, *Session) error {
		return func(ctx context.Context, s *Session) error {
			s.Cases(family, "x", "xy")
			if err := s.Check(ctx, a, ending(first)); err != nil {
				return err
			}
			if err := s.Case(ctx, family, "x", ending(x)); err != nil {
				return err
			}
			return s.Case(ctx, family, "xy", ending(xy))
		}
	}
	broken, coldBoot := Failf("x", "y"), &challenge.Failure{Kind: challenge.ColdBoot}
	suspension := []target.Capability{target.Suspension}
	for name, c := range map[string]struct {
		opts  Options
		needs []target.Capability
		run   func(context.Context, *Session) error
		want  string
	}{
		"all pass": {run: story(nil, nil, nil), want: "a=pass f/x=pass f/xy=pass pass"},
		"a forgotten family": {
			run:  func(ctx context.Context, s *Session) error { return s.Check(ctx, a, ending(nil)) },
			want: "a=pass f=inconclusive:wakeproof inconclusive",
		},
		"a forgotten case": {
			run: func(ctx context.Context, s *Session) error {
				s.Cases(family, "x", "y")
				return errors.Join(s.Check(ctx, a, ending(nil)), s.Case(ctx, family, "x", ending(nil)))
			},
			want: "a=pass f/x=pass f/y=inconclusive:wakeproof inconclusive",
		},
		"a check that was not listed": {
			run: func(ctx context.Context, s *Session) error {
				return errors.Join(story(nil, nil, nil)(ctx, s), s.Check(ctx, &Check{Name: "b"}, ending(nil)))
			},
			want: "b=inconclusive:wakeproof a=pass f/x=pass f/xy=pass inconclusive",
		},
		"a fault that never fired": {
			run: func(ctx context.Context, s *Session) error {
				s.calls.Inject(interposer.Starts(providers.OpKill), interposer.LoseReply()).Remove()
				return story(nil, nil, nil)(ctx, s)
			},
			want: "a=inconclusive:wakeproof f/x=inconclusive:wakeproof f/xy=inconclusive:wakeproof inconclusive",
		},
		"a refusal by the helper":  {run: story(nil, providers.ErrNotOwner, nil), want: "a=pass f/x=fail:helper f/xy=pass fail"},
		"a failed restore":         {run: story(nil, Resuming.Expect("x", providers.ErrRestoreFailed), nil), want: "a=pass f/x=fail:runtime f/xy=pass fail"},
		"the workload's failure":   {run: story(nil, Workload.Own(broken), nil), want: "a=pass f/x=fail:workload f/xy=pass fail"},
		"the harness's own error":  {run: story(nil, errors.New("bug"), nil), want: "a=pass f/x=inconclusive:wakeproof f/xy=pass inconclusive"},
		"the host's lack":          {run: story(nil, Expect("x", providers.ErrHost), nil), want: "a=pass f/x=inconclusive:host f/xy=pass inconclusive"},
		"a full disk":              {run: story(nil, Expect("x", syscall.ENOSPC), nil), want: "a=pass f/x=inconclusive:host f/xy=pass inconclusive"},
		"a failure that all need":  {run: story(broken, nil, nil), want: "a=fail:runtime f/x=inconclusive:runtime f/xy=inconclusive:runtime fail"},
		"one case alone":           {opts: Options{Check: "s/f/x"}, run: story(nil, nil, broken), want: "a=pass f/x=pass pass"},
		"a case that is not there": {opts: Options{Check: "s/f/z"}, run: story(nil, nil, nil), want: "a=pass f/z=inconclusive:wakeproof inconclusive"},
		"an unexpected capability": {needs: suspension, want: "a=not-applicable f=not-applicable inconclusive"},
		"an expected capability": {
			opts: Options{Target: target.Target{Expect: suspension}}, needs: suspension, want: "a=inconclusive:helper f=inconclusive:helper inconclusive",
		},
		"a failure between checks": {
			opts: waiving("s/setup"), run: func(context.Context, *Session) error { return broken },
			want: "setup=fail:helper a=inconclusive:helper f=inconclusive:helper fail",
		},
		"a waived case":              {opts: waiving("s/f/x"), run: story(nil, broken, nil), want: "a=pass f/x=waived:helper f/xy=pass pass"},
		"its sibling still runs":     {opts: waiving("s/f/x"), run: story(nil, broken, broken), want: "a=pass f/x=waived:helper f/xy=fail:helper fail"},
		"a waived family":            {opts: waiving("s/f/*"), run: story(nil, broken, broken), want: "a=pass f/x=waived:helper f/xy=waived:helper pass"},
		"wrong data on the way":      {opts: waiving("s/f"), run: story(nil, Failf("x", "%w", coldBoot), nil), want: "a=pass f/x=fail:runtime f/xy=pass fail"},
		"a lost guest on the way":    {opts: waiving("s/f"), run: story(nil, Resuming.Failf("x", "y"), nil), want: "a=pass f/x=fail:runtime f/xy=pass fail"},
		"both its own and another's": {opts: waiving("s/f"), run: story(nil, errors.Join(broken, coldBoot), nil), want: "a=pass f/x=fail:runtime f/xy=pass fail"},
	} {
		sc := &Scenario{Name: "s", Checks: []*Check{a, family}, Needs: c.needs, Run: c.run}
		if got := outcome(t.Context(), t, c.opts, sc); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAnInterruptedCheckIsNotTheTargetsFailure(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	a, b := &Check{Name: "a"}, &Check{Name: "b"}
	sc := &Scenario{Name: "s", Checks: []*Check{a, b}, Run: func(ctx context.Context, s *Session) error {
		return s.Check(ctx, a, func(context.Context, *Result) error {
			interrupt()
			return providers.ErrUnconfirmed
		})
	}}
	if got := outcome(ctx, t, Options{}, sc); got != "a=inconclusive:host b=inconclusive inconclusive" {
		t.Error(got)
	}
}

func TestShardsWithOtherEnvValuesDifferWithoutShowingThem(t *testing.T) {
	settings := func(value string) string {
		opts := Options{Shard: reports.Shard{Index: 1, Count: 2}, Target: target.Target{Env: map[string]string{"TOKEN": value}}}
		return fmt.Sprint(newReport(opts).Environment.Identity())
	}
	if one := settings("hunter2"); one != settings("hunter2") || one == settings("hunter3") || strings.Contains(one, "hunter") {
		t.Error(one)
	}
}
