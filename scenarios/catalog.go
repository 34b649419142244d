// Package scenarios is the catalogue of what wakeproof checks, and the way in for each command that
// runs it. Each family of scenarios is a package below, and package runner runs them all.
package scenarios

import (
	"context"
	"fmt"
	"slices"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/bench"
	"github.com/wakeproof/wakeproof/scenarios/compare"
	"github.com/wakeproof/wakeproof/scenarios/contract"
	"github.com/wakeproof/wakeproof/scenarios/guest"
	"github.com/wakeproof/wakeproof/scenarios/handover"
	"github.com/wakeproof/wakeproof/scenarios/lifecycle"
	"github.com/wakeproof/wakeproof/scenarios/network"
	"github.com/wakeproof/wakeproof/scenarios/race"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/snapshot"
)

// catalog lists the scenarios in the order in which they run.
func catalog(c *compare.Comparison) runner.Catalog {
	return append(runner.Catalog{
		runner.TargetScenario,
		snapshot.RAMChallenge,
		snapshot.Cycles,
		snapshot.Damaged,
		lifecycle.Restart,
		contract.Scenario,
		lifecycle.Idle,
		lifecycle.Explicit,
		lifecycle.UnusableCheckpoint,
		lifecycle.ProviderSwitch,
		lifecycle.V8Counter,
		lifecycle.CrashMatrix,
		guest.State,
		guest.Workload,
		network.Scenario,
		snapshot.CaptureFaults,
		snapshot.Scale,
		snapshot.PowerLoss,
		race.Scenario,
		bench.Budgets,
		handover.Listed,
	}, c.Scenarios()...)
}

// All lists the bundled scenarios.
func All() runner.Catalog { return catalog(new(compare.Comparison)) }

// Qualify runs what the options select, of the bundled scenarios and any others, and writes the
// report. The error is as for runner.Run.
func Qualify(ctx context.Context, opts runner.Options, others ...*runner.Scenario) (*reports.Report, error) {
	chosen, err := append(All(), others...).Select(opts)
	if err != nil {
		return nil, err
	}
	return runner.Run(ctx, opts, chosen...)
}

// Bench samples latencies, and judges the target's budgets.
func Bench(ctx context.Context, opts runner.Options, b bench.Benchmark) (*reports.Report, error) {
	samples, err := b.Scenario()
	if err != nil {
		return nil, err
	}
	opts.Scenarios = []string{samples.Name}
	chosen, err := slices.Insert(All(), 1, samples).Select(opts)
	if err != nil {
		return nil, err
	}
	opts.Scenarios, opts.Profile, opts.Settings = nil, runner.Profile{}, map[string]string{"samples": fmt.Sprint(b.Samples)}
	return runner.Run(ctx, opts, chosen...)
}

// Compare decides whether the options' target may replace the baseline.
func Compare(ctx context.Context, opts runner.Options, c *compare.Comparison) (*reports.Report, error) {
	return c.Run(ctx, opts, catalog(c))
}

// Race runs one exploration or replay.
func Race(ctx context.Context, opts runner.Options, job race.Job) (*reports.Report, error) {
	if opts.Profile = (runner.Profile{}); job.StandIn != nil {
		opts.Target = target.Target{Name: opts.Target.Name + " on a stand-in"}
		return runner.Run(ctx, opts, job.Scenario())
	} else if !job.Real {
		opts.Target.Name = "simulated"
		return runner.Run(ctx, opts, job.Scenario())
	}
	return runner.Run(ctx, opts, runner.TargetScenario, job.Scenario())
}

// Leave suspends sandboxes into a handover's folder.
func Leave(ctx context.Context, opts runner.Options, dir string) (*reports.Report, error) {
	sc, err := handover.Leave(dir)
	if err != nil {
		return nil, err
	}
	return runHandover(ctx, opts, sc)
}

// Take resumes and judges the sandboxes in a handover's folder.
func Take(ctx context.Context, opts runner.Options, dir string) (*reports.Report, error) {
	sc, workID := handover.Take(dir)
	opts.WorkID = workID
	return runHandover(ctx, opts, sc)
}

func runHandover(ctx context.Context, opts runner.Options, sc *runner.Scenario) (*reports.Report, error) {
	if _, err := All().Select(opts); err != nil {
		return nil, err
	}
	opts.Command, opts.Profile = "handover "+opts.Command, runner.Profile{}
	return runner.Run(ctx, opts, runner.TargetScenario, sc)
}
