// Package compare decides whether a candidate may replace a baseline: it qualifies both, moves
// sandboxes from one to the other and back, and has their latencies sampled in pairs.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/bench"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Comparison is what `compare` adds to the options, whose Target is the candidate.
type Comparison struct {
	Baseline target.Target
	Pairs    bench.Pairs
}

// Scenarios are those that need both sides.
func (c *Comparison) Scenarios() []*runner.Scenario {
	joint := []*runner.Scenario{c.crossVersion(), c.Pairs.Scenario()}
	for _, sc := range joint {
		sc.Reproduce = c.reproduction
	}
	return joint
}

// Run qualifies both sides, each into a folder of its own within the report's, and then runs the
// scenarios that need both. The catalog must hold c's own Scenarios. The error is as for runner.Run.
func (c *Comparison) Run(ctx context.Context, opts runner.Options, catalog runner.Catalog) (*reports.Report, error) {
	chosen, err := catalog.Select(opts)
	if err != nil {
		return nil, err
	}
	joint := slices.DeleteFunc(chosen, func(sc *runner.Scenario) bool { return !sc.Compares })
	r, err := runner.Start(ctx, opts, joint...)
	if err != nil {
		return nil, err
	}
	var sides []side
	finish := func(stopped error) (*reports.Report, error) {
		for _, side := range sides {
			_, err := side.Finish(ctx, stopped)
			stopped = cmp.Or(stopped, err)
		}
		if len(sides) == 2 {
			showSides(r, sides)
		}
		return r.Finish(ctx, stopped)
	}
	for i, t := range []target.Target{c.Baseline, opts.Target} {
		next := side{name: []reports.Side{reports.Baseline, reports.Candidate}[i]}
		if err := next.start(ctx, r, t, catalog); err != nil {
			err = fmt.Errorf("%s: %w", next.name, err)
			_, finishErr := finish(err)
			return nil, cmp.Or(err, finishErr)
		}
		sides = append(sides, next)
	}
	c.Pairs.Baseline = sides[0].Runner
	r.Report.Comparison = &reports.Comparison{Baseline: sides[0].Report.Environment, Threshold: c.Pairs.Threshold}
	for _, side := range sides {
		showSides(r, sides)
		if err := side.Play(ctx, side.chosen...); err != nil {
			return finish(fmt.Errorf("the %s: %w", side.name, err))
		}
	}
	showSides(r, sides)
	return finish(cmp.Or(r.Play(ctx, joint...), sides[0].Identify()))
}

// side is the qualification of one of the two targets.
type side struct {
	*runner.Runner
	name   reports.Side
	chosen []*runner.Scenario
}

func (s *side) start(ctx context.Context, whole *runner.Runner, t target.Target, catalog runner.Catalog) (err error) {
	opts := whole.Options
	opts.Target, opts.Out, opts.Work = t, filepath.Join(opts.Out, string(s.name)), whole.Work
	opts.Whole, opts.Side = whole, s.name
	if s.chosen, err = catalog.Select(opts); err != nil {
		return err
	}
	s.chosen = slices.DeleteFunc(s.chosen, func(sc *runner.Scenario) bool { return sc.Compares })
	s.Runner, err = runner.Start(ctx, opts, s.chosen...)
	return err
}

func showSides(r *runner.Runner, sides []side) {
	baseline, candidate := sides[0].Report, sides[1].Report
	r.Report.AddSides(baseline, candidate)
	r.Report.Comparison.Baseline = baseline.Environment
	for _, note := range candidate.Notes {
		r.Notef("%s", note)
	}
	for _, note := range baseline.Notes {
		if !slices.Contains(candidate.Notes, note) {
			r.Notef("Of the baseline: %s", note)
		}
	}
	_ = r.Report.Save(r.Options.Out) // Finish writes it again, and reports a failure.
}

// reproduction is the command that runs a check's joint scenario alone.
func (c *Comparison) reproduction(opts runner.Options, check string) []string {
	scenario, _, _ := strings.Cut(check, "/")
	words := slices.Concat(emulation.Command(), []string{"compare"},
		runner.TargetWords(c.Baseline, "--baseline", "--set-baseline"), runner.TargetWords(opts.Target, "--candidate", "--set-candidate"))
	words = append(words, "--scenario", scenario, "--seed", fmt.Sprint(opts.Seed))
	if scenario == "latency" {
		words = append(words, "--threshold", fmt.Sprintf("%.6g", 100*c.Pairs.Threshold))
		if len(c.Pairs.Metrics) > 0 {
			words = append(words, "--metric", strings.Join(c.Pairs.Metrics, ","))
		}
		if c.Pairs.Samples > 0 {
			words = append(words, "--samples", fmt.Sprint(c.Pairs.Samples))
		} else if opts.MaxSamples > 0 {
			words = append(words, "--max-samples", fmt.Sprint(opts.MaxSamples))
		}
	}
	return words
}
