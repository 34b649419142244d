package snapshot

import (
	moremath "github.com/aclements/go-moremath/stats"

	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"

	"context"
	"fmt"
	"slices"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/reports"
)

// A sandbox counts as slower than another beyond this ratio and margin.
const (
	slowRatio  = 1.25
	slowMargin = 5 * time.Millisecond
	// The two sandboxes are judged after every round of turns.
	turnsInRound, maxTurns = 12, 48
)

func slower(a, b time.Duration) bool { return a > time.Duration(float64(b)*slowRatio)+slowMargin }

func medianTime(history []footprint) time.Duration {
	data := make(stats.Float64Data, len(history))
	for i, f := range history {
		data[i] = float64(f.took)
	}
	median, _ := data.Median() // It is never empty.
	return time.Duration(median)
}

// judgeSlowdown looks for a rise in latency. A host that got busier shows the same rise, and nothing
// in the series can tell the two apart. So a rise is put to an experiment: the old sandbox against a
// new one in a new installation, in turns, where any load falls on both.
func judgeSlowdown(ctx context.Context, s *runner.Session, r *runner.Result, old *sandbox.Sandbox, history []footprint) error {
	if len(history) < minTrendCycles {
		return runner.Undecidedf(runner.Host, "a trend needs %d cycles; add --cycles", minTrendCycles)
	}
	first, last := thirds(history[1:]) // A guest's first capture has no earlier one to build on.
	early, late := medianTime(first), medianTime(last)
	r.Measure("early cycles", float64(reports.MillisOf(early)), reports.UnitMillis)
	r.Measure("late cycles", float64(reports.MillisOf(late)), reports.UnitMillis)
	if !slower(late, early) {
		return nil
	}

	control, err := install.Open(ctx, s.Install.Resolved, s.Work, s.InstallOptions())
	if control != nil {
		defer control.Close()
	}
	if err != nil {
		return err
	}
	young, err := sandbox.NewOn(s, control)
	if err != nil {
		return err
	}
	lost, turns, err := takeTurns(ctx, old, young)
	if err != nil {
		return err
	}
	if err := young.Close(ctx); err != nil {
		return err
	}
	observed := fmt.Sprintf("latency grew from %s to %s a cycle, and a new sandbox beside it was faster in %d of %d turns",
		early.Round(time.Millisecond), late.Round(time.Millisecond), lost, turns)
	switch judgeTurns(lost, turns) {
	case reports.Fail:
		return runner.Failf("no slowdown from cycle to cycle", "%s", observed)
	case reports.Inconclusive:
		return runner.Undecidedf(runner.Host, "%s; the host is too noisy to tell", observed)
	}
	r.Detailf("%s: the host's load changed", observed)
	return nil
}

// judgeTurns is a sign test. Of two equally fast sandboxes, one loses by the ratio in far fewer than
// half of the turns; one that is slower by the ratio loses at least half.
func judgeTurns(lost, turns int) reports.Verdict {
	even := moremath.BinomialDist{N: turns, P: 0.5}
	switch {
	case 1-even.CDF(float64(lost-1)) < 0.004:
		return reports.Fail
	case even.CDF(float64(lost)) < 0.08:
		return reports.Pass
	default:
		return reports.Inconclusive
	}
}

// takeTurns counts the turns in which the old sandbox is slower than the young one, until they decide.
func takeTurns(ctx context.Context, old, young *sandbox.Sandbox) (lost, turns int, err error) {
	if err := young.Start(ctx); err != nil {
		return 0, 0, err
	}
	if _, err := young.Cycle(ctx); err != nil {
		return 0, 0, err
	}
	order := []*sandbox.Sandbox{old, young}
	for ; turns%turnsInRound != 0 || turns < maxTurns && judgeTurns(lost, turns) == reports.Inconclusive; turns++ {
		took := map[*sandbox.Sandbox]time.Duration{}
		for _, b := range order {
			if took[b], err = b.Cycle(ctx); err != nil {
				return 0, 0, err
			}
		}
		if slower(took[old], took[young]) {
			lost++
		}
		slices.Reverse(order)
	}
	return lost, turns, nil
}
