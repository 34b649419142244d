package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// matrix is a scenario with one family of cases.
func matrix(name string, company Company, seconds, cases int, body CheckFunc) *Scenario {
	family := &Check{Name: "cell", Family: true}
	return &Scenario{
		Name: name, Beside: company, Takes: Seconds{seconds}, Checks: []*Check{family},
		Run: func(ctx context.Context, s *Session) error {
			var names []string
			for i := range cases {
				names = append(names, fmt.Sprint(i))
			}
			s.Cases(family, names...)
			for _, name := range Stagger(s, names) {
				_ = s.Case(ctx, family, name, body)
			}
			return nil
		},
	}
}

func runScenarios(t *testing.T, opts Options, chosen ...*Scenario) *reports.Report {
	t.Helper()
	opts.Profile, opts.Out, opts.WorkDir = Profiles[0], t.TempDir(), t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	report, err := Run(ctx, opts, chosen...)
	if err != nil || report.Verdict != reports.Pass {
		t.Fatalf("%v: %+v", err, report)
	}
	return report
}

func TestJobsShareTheCasesAndLeaveATimedScenarioAlone(t *testing.T) {
	const jobs = 3
	var running, made atomic.Int32
	var full sync.Once
	allBusy := make(chan struct{})
	shared := func(ctx context.Context, _ *Result) error {
		defer running.Add(-1)
		made.Add(1)
		if now := running.Add(1); now > jobs {
			return Failf("no more than --jobs", "%d at once", now)
		} else if now == jobs {
			full.Do(func() { close(allBusy) })
		}
		select {
		case <-allBusy:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	timed := func(ctx context.Context, _ *Result) error {
		before := made.Load()
		if err := Sleep(ctx, 20*time.Millisecond); err != nil || running.Load() == 0 && made.Load() == before {
			return err
		}
		return Failf("the host to itself", "another check ran")
	}
	runScenarios(t, Options{Jobs: jobs}, matrix("a", Itself, 60, 30, shared), matrix("timed", Alone, 60, 2, timed), matrix("b", Others, 1, 5, shared))
	if made.Load() != 35 {
		t.Errorf("35 cases were made %d times", made.Load())
	}
}

func TestTheReportDoesNotDependOnJobs(t *testing.T) {
	results := func(jobs int) (all []string) {
		report := runScenarios(t, Options{Jobs: jobs, Seed: 7}, matrix("a", Itself, 60, 30, Body()), matrix("b", Others, 90, 5, Body()))
		for _, c := range report.Checks() {
			all = append(all, fmt.Sprint(c.Name, c.Seed, c.Verdict))
		}
		return all
	}
	if one, many := results(1), results(8); !slices.Equal(one, many) {
		t.Errorf("one job: %q\neight: %q", one, many)
	}
}

func TestCasesEvenOutTheShards(t *testing.T) {
	chosen := []*Scenario{matrix("timed", Alone, 40, 40, Body()), matrix("cells", Itself, 140, 140, Body())}
	var shards []*reports.Report
	for index := 1; index <= 3; index++ {
		shard := runScenarios(t, Options{Shard: reports.Shard{Index: index, Count: 3}}, chosen...)
		if made := shard.Tally().Passed; made < 48 || made > 72 {
			t.Errorf("shard %d made %d of 180 equal checks", index, made)
		}
		shards = append(shards, shard)
	}
	if whole, err := reports.Merge(shards); err != nil || whole.Verdict != reports.Pass || whole.Tally().Passed != 180 {
		t.Errorf("%v: %v", err, whole.Tally())
	}

	// A case that one host finds and deals to another, which does not find it, has not been made.
	shards[1] = runScenarios(t, Options{Shard: reports.Shard{Index: 2, Count: 3}}, chosen[0], matrix("cells", Itself, 140, 100, Body()))
	if whole, err := reports.Merge(shards); err != nil || whole.Verdict != reports.Inconclusive {
		t.Errorf("%v: %v", err, whole.Tally())
	}
}

func TestDefaultJobsFitTheMemory(t *testing.T) {
	host := audit.Host{AvailableMemory: 16 << 30, FreeDisk: 1 << 40}
	if jobs := defaultJobs(host, target.Target{Memory: 4 * target.GiB}); jobs != 1 {
		t.Errorf("%d jobs for guests of a quarter of the memory", jobs)
	}
}
