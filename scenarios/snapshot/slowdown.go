package snapshot

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// minDriftCycles is the shortest chain that has a beginning and an end to compare.
const minDriftCycles = 9

var (
	// A step is large, so that few turns decide. Each of them needs a new guest.
	step  = contest{ratio: 1.5, margin: 250 * time.Millisecond, convict: 4, acquit: 2}
	drift = contest{ratio: 1.25, margin: 5 * time.Millisecond, convict: 10, acquit: 6}
)

// phase is a part of a cycle that is timed.
type phase struct {
	name string
	of   func(footprint) time.Duration
}

var (
	phases = []phase{
		{"resume", func(f footprint) time.Duration { return f.resume }},
		{"suspend", func(f footprint) time.Duration { return f.suspend }},
	}
	wholeCycle = phase{"cycle", func(f footprint) time.Duration { return f.suspend + f.resume }}
)

func (p phase) median(history []footprint) time.Duration {
	times := make([]time.Duration, len(history))
	for i, f := range history {
		times[i] = p.of(f)
	}
	return median(times)
}

// judgeSlowdown looks for a drift among the later cycles, and for a step up from the first.
func (c *series) judgeSlowdown(ctx context.Context, r *runner.Result) error {
	if len(c.history) < minTrendCycles {
		return runner.Undecidedf(runner.Host, "a slowdown shows in %d cycles or more; add --cycles", minTrendCycles)
	}
	first, later := c.history[0], c.history[1:]
	third := max(len(later)/3, 2)
	early, late := later[:third], later[len(later)-third:]
	r.Measure("first cycle", float64(reports.MillisOf(wholeCycle.of(first))), reports.UnitMillis)
	r.Measure("late cycles", float64(reports.MillisOf(wholeCycle.median(late))), reports.UnitMillis)
	if from, to := wholeCycle.median(early), wholeCycle.median(late); len(c.history) >= minDriftCycles && drift.worse(to, from) {
		if err := c.tryDrift(ctx, r, grew(wholeCycle, from, to)); err != nil {
			return err
		}
	}
	for _, p := range phases {
		if from, to := p.of(first), p.median(late); step.worse(to, from) {
			if err := c.tryStep(ctx, r, p, grew(p, from, to)); err != nil {
				return err
			}
		}
	}
	return nil
}

func grew(p phase, from, to time.Duration) string {
	return fmt.Sprintf("latency grew from %s to %s a %s", reports.MillisOf(from), reports.MillisOf(to), p.name)
}

const noSlowdown = "no slowdown from cycle to cycle"

// tryStep sets the old sandbox against the first cycle of one new sandbox after another.
func (c *series) tryStep(ctx context.Context, r *runner.Result, p phase, suspicion string) error {
	return c.elsewhere(ctx, func(old *sandbox.Sandbox, on *install.Installation) error {
		s, err := step.play(func(n int) (bool, error) {
			young, err := startControl(ctx, old.Session, on)
			if err != nil {
				return false, err
			}
			suspect, control, err := inTurn(n, timedCycle(ctx, old), timedCycle(ctx, young.Sandbox))
			if err != nil {
				return false, err
			}
			return step.worse(p.of(suspect), p.of(control)), young.Close(ctx)
		})
		if err != nil {
			return err
		}
		return step.judge(r, s, noSlowdown, fmt.Sprintf("%s, and a new sandbox's first %s was faster in %s", suspicion, p.name, s))
	})
}

// tryDrift sets the old sandbox against a single new one.
func (c *series) tryDrift(ctx context.Context, r *runner.Result, suspicion string) error {
	return c.elsewhere(ctx, func(old *sandbox.Sandbox, on *install.Installation) error {
		young, err := startControl(ctx, old.Session, on)
		if err != nil {
			return err
		}
		if _, err := young.Cycle(ctx); err != nil { // A guest's first capture has no earlier one to build on.
			return err
		}
		s, err := drift.play(func(n int) (bool, error) {
			suspect, control, err := inTurn(n, timedCycle(ctx, old), timedCycle(ctx, young.Sandbox))
			return drift.worse(wholeCycle.of(suspect), wholeCycle.of(control)), err
		})
		if err == nil {
			err = young.Close(ctx)
		}
		if err != nil {
			return err
		}
		return drift.judge(r, s, noSlowdown, fmt.Sprintf("%s, and a new sandbox beside it was faster in %s", suspicion, s))
	})
}

func timedCycle(ctx context.Context, b *sandbox.Sandbox) func() (footprint, error) {
	return func() (footprint, error) {
		took, err := b.Cycle(ctx)
		return footprint{suspend: b.SuspendTook, resume: took - b.SuspendTook}, err
	}
}

// elsewhere gives an experiment a new installation for its controls, since what slows a sandbox down
// may have piled up in the old one.
func (c *series) elsewhere(ctx context.Context, experiment func(old *sandbox.Sandbox, on *install.Installation) error) error {
	old, err := c.withoutWorkload(ctx)
	if err != nil {
		return err
	}
	s := c.Session
	on, err := install.Open(ctx, s.Install.Resolved, s.Work, s.InstallOptions())
	if on != nil {
		defer on.Close()
	}
	if err != nil {
		return err
	}
	return experiment(old.Sandbox, on)
}
