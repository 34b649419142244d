package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Comparison is what `compare` adds to Options, whose Target is the candidate.
type Comparison struct {
	Baseline target.Target
	// Samples, if not 0, is the exact number of pairs. Otherwise as many are taken as a verdict needs.
	Samples int
	// Threshold is the rise of a median that fails: 0.1 is 10%.
	Threshold float64

	baseline *Runner
}

// Compare qualifies both sides, each into a folder of its own within the report's, and then runs
// the scenarios that need both. The error is as for Qualify.
func Compare(ctx context.Context, opts Options, c Comparison) (*reports.Report, error) {
	opts.comparison = &c
	if _, err := opts.Select(); err != nil {
		return nil, err
	}
	r, err := Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	var sides []*Runner
	finish := func(stopped error) (*reports.Report, error) {
		for _, side := range sides {
			_, err := side.Finish(ctx, stopped)
			stopped = cmp.Or(stopped, err)
		}
		if len(sides) == 2 {
			r.showSides(sides[0], sides[1])
		}
		return r.Finish(ctx, stopped)
	}
	for _, side := range []reports.Side{reports.Baseline, reports.Candidate} {
		started, err := r.startSide(ctx, side)
		if err != nil {
			err = fmt.Errorf("%s: %w", side, err)
			_, finishErr := finish(err)
			return nil, cmp.Or(err, finishErr)
		}
		sides = append(sides, started)
	}
	c.baseline = sides[0]
	r.Report.Comparison = &reports.Comparison{Baseline: c.baseline.Report.Environment, Threshold: c.Threshold}
	return finish(r.playComparison(ctx, sides[0], sides[1]))
}

func (r *Runner) startSide(ctx context.Context, side reports.Side) (*Runner, error) {
	opts := r.Options
	opts.Out, opts.Run = filepath.Join(opts.Out, string(side)), r.Install.Run
	if side == reports.Baseline {
		opts.Target = opts.comparison.Baseline
	}
	return Start(ctx, opts)
}

func (r *Runner) playComparison(ctx context.Context, baseline, candidate *Runner) error {
	joint := func(sc *Scenario) bool { return sc.Compares }
	for i, side := range []*Runner{baseline, candidate} {
		name := []reports.Side{reports.Baseline, reports.Candidate}[i]
		r.progress.line(fmt.Sprintf("the %s, %s:", name, side.Options.Target.Name))
		chosen, _ := side.Options.Select() // Compare has checked the names.
		for _, sc := range slices.DeleteFunc(chosen, joint) {
			err := side.Play(ctx, sc)
			r.showSides(baseline, candidate)
			_ = r.Report.Save(r.Options.Out) // Finish writes it again, and reports a failure.
			if err != nil {
				return fmt.Errorf("the %s: %w", name, err)
			}
		}
	}
	r.progress.line("both:")
	chosen, _ := r.Options.Select()
	return r.Play(ctx, slices.DeleteFunc(chosen, func(sc *Scenario) bool { return !joint(sc) })...)
}

func (r *Runner) showSides(baseline, candidate *Runner) {
	r.Report.AddSides(baseline.Report, candidate.Report)
	for _, note := range candidate.Report.Notes {
		r.Notef("%s", note)
	}
	for _, note := range baseline.Report.Notes {
		if !slices.Contains(candidate.Report.Notes, note) {
			r.Notef("Of the baseline: %s", note)
		}
	}
}

// baselineSuspends is the error for a check that needs suspension of a baseline that has none.
func (s *Session) baselineSuspends() error {
	if !s.Options.comparison.baseline.Install.Description.Capabilities.Suspension {
		return NotApplicable("the baseline does not declare the capability suspension")
	}
	return nil
}

// blameSide keeps the candidate from failing for what the baseline did on its own.
func (s *Session) blameSide(owner *Runner, err error) error {
	if err != nil && owner != s.Runner {
		return Undecidedf("the baseline: %w", err)
	}
	return err
}

// reproduction is the command that runs one of the joint scenarios alone.
func (c *Comparison) reproduction(opts Options, scenario string) string {
	words := slices.Concat(emulation.Command(), []string{"compare"},
		targetWords(c.Baseline, "--baseline", "--set-baseline"), targetWords(opts.Target, "--candidate", "--set-candidate"))
	words = append(words, "--scenario", scenario, "--seed", fmt.Sprint(opts.Seed))
	if scenario == "latency" {
		words = append(words, "--threshold", fmt.Sprintf("%.6g", 100*c.Threshold))
		if c.Samples > 0 {
			words = append(words, "--samples", fmt.Sprint(c.Samples))
		} else if opts.MaxSamples > 0 {
			words = append(words, "--max-samples", fmt.Sprint(opts.MaxSamples))
		}
	}
	return shellescape.QuoteCommand(words)
}
