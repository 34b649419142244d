package race

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// runOnHelper explores the target's helper with package overlap, or replays one of its schedules.
func (j *Job) runOnHelper(ctx context.Context, s *runner.Session, r *runner.Result) (err error) {
	var t *overlap.Target
	if j.StandIn == nil {
		t = overlap.On(s.Install)
	} else if t, err = overlap.Open(ctx, *j.StandIn, s.Work, true); err != nil {
		return runner.Undecidedf(runner.Host, "preparing the helper on a stand-in: %w", err)
	} else {
		defer func() { err = errors.Join(err, t.Install.Close()) }()
	}
	survey, err := t.Survey(ctx)
	switch {
	case err != nil:
		return runner.Wakeproof.Own(err)
	case survey.Violation != nil && j.StandIn != nil:
		fmt.Fprint(j.Say, survey.Explain())
		return runner.Undecidedf(runner.Wakeproof, "the helper does not work on the stand-in even undisturbed; try it without --stand-in: %w", survey.Violation)
	case survey.Violation != nil:
		return j.report(s, r, survey)
	case t.Mute:
		s.Notef("The stand-in does not understand how this helper runs a command, so no guest was asked who it is.")
	}
	if j.Overlap != nil {
		return j.replayOnHelper(ctx, t, r)
	}

	summary, err := t.Explore(ctx, overlap.Options{
		Seed: j.seed, Duration: j.Duration, Extension: j.Extension, Schedules: j.Schedules, Workers: j.Workers,
		Progress: func(schedules int) { s.Progressf("schedule %d", schedules) },
		Found: func(found overlap.Result) {
			s.Say("Found a failure of " + found.Violation.Rule.Name + "; shrinking it")
		},
	})
	r.Detailf("%d schedules in %.1f s (%.0f a minute), seed %d", summary.Schedules, summary.Elapsed.Seconds(),
		float64(summary.Schedules)/max(summary.Elapsed.Minutes(), 1e-3), j.seed)
	fmt.Fprintln(j.Say, r.Detail)
	for _, fluke := range summary.Flukes {
		s.Notef("A failure did not come again when it was replayed, and a slow host may explain it: %v", fluke.Violation)
	}
	switch {
	case summary.Failure != nil:
		if !summary.Reproduced {
			s.Notef("The failure of %s did not come again when it was replayed: it depends on more than the order of the helper's steps.", r.Name)
		}
		return j.report(s, r, *summary.Failure)
	case err != nil:
		return runner.Wakeproof.Own(err)
	}
	fmt.Fprint(j.Say, "\n", summary.Coverage)
	if doubt := summary.Doubt(); doubt != nil {
		return runner.Undecidedf(runner.Host, "the exploration says too little, and needs a longer --duration: %v", doubt)
	}
	return nil
}

const contractKept = "the helper to keep its contract"

func (j *Job) report(s *runner.Session, r *runner.Result, failure overlap.Result) error {
	fmt.Fprintf(j.Say, "\n%s\nActions and faults: %d.\n", failure.Explain(), failure.Schedule.Length())
	if path, err := failure.Save(j.dir); err != nil {
		s.Notef("The schedule of %s could not be saved: %v", r.Name, err)
	} else {
		r.Reproduce = shellescape.QuoteCommand(j.command(s.Options, "--replay", path))
	}
	return runner.Expect(contractKept, runner.Helper.Own(failure.Violation))
}

func (j *Job) replayOnHelper(ctx context.Context, t *overlap.Target, r *runner.Result) error {
	var shown overlap.Result
	var err error
	runs, failed := 0, 0
	for ; runs < j.Repeat; runs++ {
		var result overlap.Result
		if result, err = t.Replay(ctx, *j.Overlap); err != nil {
			break
		}
		if failed == 0 {
			shown = result
		}
		if result.Violation != nil {
			failed++
		}
	}
	r.Detailf("%d of %d runs failed", failed, runs)
	fmt.Fprintf(j.Say, "%s\n%s.\n", shown.Explain(), r.Detail)
	switch {
	case failed > 0:
		return runner.Failf(contractKept, "%s: %w", r.Detail, runner.Helper.Own(shown.Violation))
	case err != nil:
		return runner.Wakeproof.Own(err)
	case shown.Stuck:
		return runner.Undecidedf(runner.Helper, "an attempt waits for an operator, and as_operator did not settle it")
	case len(shown.Missed) > 0:
		return runner.Undecidedf(runner.Helper, "nothing failed, but these moves did not apply or come to their point: %s", strings.Trim(fmt.Sprintf("%q", shown.Missed), "[]"))
	}
	return nil
}
