// Package gotest runs wakeproof's scenarios, and your own, from `go test` in your own module:
//
//	func TestMyRuntime(t *testing.T) {
//		gotest.Run(t, gotest.Options{Target: "my-runtime.yaml"})
//	}
//
// It builds wakeproof's programs, at the version that your go.mod names, into wakeproof's cache.
package gotest

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Options say what to run. The zero value is the quick profile on qemu.
type Options struct {
	// Target is a target file, or the name of a bundled target. Set overrides its settings, each as key=value.
	Target string
	Set    []string
	// Profile is quick, release or nightly. Cycles, if not 0, replaces its number of cycles.
	Profile runner.ProfileName
	Cycles  int
	// Scenarios names bundled scenarios, and Own gives yours. If there are any, they replace the profile's.
	Scenarios []string
	Own       []*runner.Scenario
	// Check names one check to run alone.
	Check string
	// Jobs is how many scenarios run side by side; 0 means as many as suit the host.
	Jobs int
	// Seed is new for each run unless it is set.
	Seed uint64
	// Out is the report's folder. It defaults to the test's ArtifactDir, which `go test -artifacts` keeps.
	Out        string
	RequireKVM bool
}

// oneAtATime keeps the guests of parallel tests from weighing on each other's timings.
var oneAtATime sync.Mutex

// Run qualifies the target, and reports each check as a subtest named scenario/check. A check that
// failed or was inconclusive fails its subtest; one that is waived or does not apply is skipped.
// The test passes exactly when `wakeproof qualify` would.
func Run(t *testing.T, o Options) *reports.Report {
	t.Helper()
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	ctx, cancel := beforeTimeout(t)
	defer cancel()
	opts, err := o.settle(t)
	if err = errors.Join(err, preventCaching(), usePrograms()); err != nil {
		t.Fatal(err)
	}
	report, err := scenarios.Qualify(ctx, opts, o.Own...)
	if err != nil {
		t.Fatal(reports.Safe(err.Error()))
	}
	for _, sc := range report.Scenarios {
		t.Run(sc.Name, func(t *testing.T) {
			for _, c := range sc.Checks {
				t.Run(strings.TrimPrefix(c.Name, sc.Name+"/"), func(t *testing.T) { show(t, report, &c) })
			}
		})
	}
	// The subtests may have been filtered by -run.
	if t.Logf("seed %d, virtualization %s, report in %s", opts.Seed, report.Environment.Virtualization, opts.Out); report.Verdict != reports.Pass {
		t.Errorf("the verdict is %s: %s", report.Verdict, cmp.Or(report.Stopped, report.Tally().String()))
	}
	return report
}

func (o Options) settle(t *testing.T) (opts runner.Options, err error) {
	opts = runner.Options{
		Command: "qualify", Scenarios: slices.Clone(o.Scenarios), Check: o.Check, Seed: cmp.Or(o.Seed, 1+rand.Uint64N(999_999_999)),
		Out: cmp.Or(o.Out, t.ArtifactDir()), RequireKVM: o.RequireKVM, Database: postgres.SourceFromEnv(), Progress: t.Output(),
		Jobs: min(max(o.Jobs, 0), runner.MaxJobs),
	}
	for _, own := range o.Own {
		if o.Check == "" {
			opts.Scenarios = append(opts.Scenarios, own.Name)
		}
		if own.Reproduce == nil {
			own.Reproduce = func(runner.Options, string) []string { return []string{"go", "test", "-run", "^" + t.Name() + "$"} }
		}
	}
	if opts.Profile, err = runner.FindProfile(string(cmp.Or(o.Profile, runner.Quick))); err != nil {
		return opts, err
	}
	opts.Profile.Cycles = cmp.Or(max(o.Cycles, 0), opts.Profile.Cycles)
	opts.Target, err = target.Load(cmp.Or(o.Target, "qemu"), o.Set)
	return opts, err
}

// beforeTimeout leaves time to remove the guests, which the panic of `go test -timeout` would not.
func beforeTimeout(t *testing.T) (context.Context, context.CancelFunc) {
	deadline, ok := t.Deadline()
	if !ok {
		return context.WithCancel(t.Context())
	}
	return context.WithDeadlineCause(t.Context(), deadline.Add(-min(time.Until(deadline)/4, time.Minute)), errors.New("go test's -timeout is near"))
}

func show(t *testing.T, report *reports.Report, c *reports.Check) {
	switch {
	case c.Verdict == reports.Pass:
	case c.Verdict == reports.NotApplicable || report.Waived(c):
		t.Skipf("%s\n%s", report.Status(c), report.Explain(c))
	default:
		t.Errorf("%s\n%s", c.Verdict, report.Explain(c))
	}
}
