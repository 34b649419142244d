package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
)

func TestEveryCheckIsDescribedAndNamedOnce(t *testing.T) {
	seen := map[string]bool{}
	for _, sc := range All() {
		for _, c := range append(CommonChecks(), sc.Checks...) {
			name := sc.Name + "/" + c.Name
			if seen[name] || c.Proves == "" || c.Hint == "" || c.Judges == "" {
				t.Errorf("%s is listed twice, or lacks its description", name)
			}
			seen[name] = true
		}
	}
}

// playWithoutGuests runs a scenario whose checks call no helper, and returns "check=verdict ... run's verdict".
func playWithoutGuests(ctx context.Context, t *testing.T, opts Options, sc *Scenario) string {
	opts.Out, opts.Profile = t.TempDir(), profiles[0]
	r := &Runner{
		Options: opts, Report: newReport(opts), progress: newProgress(nil), recorded: map[string]bool{},
		Install: &install.Installation{Installation: &prepare.Installation{Resolved: &prepare.Resolved{Target: opts.Target}}, Run: &workdir.Run{Dir: t.TempDir()}, Interposer: interposer.New(nil)},
	}
	r.Report.Complete = r.Play(ctx, sc) == nil
	var words []string
	for _, c := range r.Report.Checks() {
		words = append(words, fmt.Sprintf("%s=%s", strings.TrimPrefix(c.Name, "s/"), c.Verdict))
	}
	return strings.Join(append(words, string(r.Report.Judge())), " ")
}

func TestNothingThatDidNotRunPasses(t *testing.T) {
	a, family := &Check{Name: "a", Always: true}, &Check{Name: "f", Family: true}
	ends := func(err error) CheckFunc { return func(context.Context, *Result) error { return err } }
	both := func(first error) func(context.Context, *Session) error {
		return func(ctx context.Context, s *Session) error {
			if err := s.Check(ctx, a, ends(first)); err != nil {
				return err
			}
			return errors.Join(s.Case(ctx, family, "x", ends(nil)), s.Case(ctx, family, "xy", ends(nil)))
		}
	}
	suspension := []target.Capability{target.Suspension}
	for name, c := range map[string]struct {
		opts  Options
		needs []target.Capability
		run   func(context.Context, *Session) error
		want  string
	}{
		"all pass":                 {run: both(nil), want: "a=pass f/x=pass f/xy=pass pass"},
		"a forgotten check":        {run: func(ctx context.Context, s *Session) error { return s.Check(ctx, a, ends(nil)) }, want: "a=pass f=inconclusive inconclusive"},
		"a refusal by the helper":  {run: both(providers.ErrRestoreFailed), want: "a=fail f=inconclusive fail"},
		"the harness's own error":  {run: both(errors.New("disk")), want: "a=inconclusive f=inconclusive inconclusive"},
		"the host's lack":          {run: both(Expect("x", providers.ErrHost)), want: "a=inconclusive f=inconclusive inconclusive"},
		"a failure between checks": {run: func(context.Context, *Session) error { return Failf("x", "y") }, want: "setup=fail a=inconclusive f=inconclusive fail"},
		"one case alone":           {opts: Options{Check: "s/f/x"}, run: both(nil), want: "a=pass f/x=pass pass"},
		"a case that is not there": {opts: Options{Check: "s/f/z"}, run: both(nil), want: "a=pass f=inconclusive f/z=inconclusive inconclusive"},
		"an unexpected capability": {needs: suspension, want: "a=not-applicable f=not-applicable inconclusive"},
		"an expected capability":   {opts: Options{Target: target.Target{Expect: suspension}}, needs: suspension, want: "a=inconclusive f=inconclusive inconclusive"},
	} {
		sc := &Scenario{Name: "s", Checks: []*Check{a, family}, Needs: c.needs, Run: c.run}
		if got := playWithoutGuests(t.Context(), t, c.opts, sc); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnInterruptedCheckIsNotTheTargetsFailure(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	a := &Check{Name: "a"}
	sc := &Scenario{Name: "s", Checks: []*Check{a}, Run: func(ctx context.Context, s *Session) error {
		return s.Check(ctx, a, func(context.Context, *Result) error {
			interrupt()
			return providers.ErrUnconfirmed
		})
	}}
	if got := playWithoutGuests(ctx, t, Options{}, sc); got != "a=inconclusive inconclusive" {
		t.Error(got)
	}
}

func TestGrowthSeesALeakThroughNoiseAndNoneInIt(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		steady, leaking := make([]int64, 100), make([]int64, 100)
		for i := range steady {
			spike := rng.Int64N(2) * rng.Int64N(50)
			steady[i], leaking[i] = 10+spike, 10+spike+int64(i/5)
		}
		if growth(steady) != 0 || growth(leaking) < 10 {
			t.Fatalf("steady grew by %d, and leaking by %d", growth(steady), growth(leaking))
		}
	}
}

func TestNoGrowthInWhatCannotBeSeenIsNoPass(t *testing.T) {
	seen, hidden := footprint{processes: 1}, footprint{processes: 1, hidden: make([]audit.Process, 1)}
	for _, c := range []struct {
		each  footprint
		blind []string
	}{{seen, nil}, {hidden, []string{"descriptors"}}, {footprint{}, []string{"processes", "descriptors", "memory"}}} {
		var blind []string
		for _, res := range resources {
			if is[NotApplicable](res.judge(new(Result), new(Sandbox), []footprint{c.each, c.each, c.each})) {
				blind = append(blind, res.name)
			}
		}
		if !slices.Equal(blind, c.blind) {
			t.Errorf("%+v: not applicable are %q, want %q", c.each, blind, c.blind)
		}
	}
}
