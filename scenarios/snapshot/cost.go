package snapshot

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

const idleWindow = 400 * time.Millisecond

var (
	// The turns of idling last long enough for a runtime to finish what a restore has left to do.
	idling  = contest{ratio: 2, margin: idleWindow * 3 / 100, convict: 10, acquit: 3}
	working = contest{ratio: 2, margin: 20 * time.Millisecond, convict: 8, acquit: 3}
)

// usage is what a sandbox's host processes did for a while.
type usage struct {
	wall, cpu time.Duration
	busiest   audit.Process
}

// meter starts to count the CPU time of processes, and returns the function that reads it.
func meter(processes []audit.Process) func() usage {
	before := make([]time.Duration, len(processes))
	for i, p := range processes {
		before[i] = p.CPUTime()
	}
	start := time.Now()
	return func() usage {
		u, most := usage{wall: time.Since(start)}, time.Duration(0)
		for i, p := range processes {
			used := max(p.CPUTime()-before[i], 0)
			if u.cpu += used; used > most {
				most, u.busiest = used, p
			}
		}
		return u
	}
}

// percent is the share of one core.
func (u usage) percent() float64 { return 100 * u.cpu.Seconds() / u.wall.Seconds() }

// cost is a sandbox's usage while it idles, and for the fixed task.
type cost struct{ idle, task usage }

// gauge measures one generation of a sandbox.
type gauge struct {
	*sandbox.Sandbox
	processes []audit.Process
}

func newGauge(ctx context.Context, b *sandbox.Sandbox) (g gauge, err error) {
	if b.Cycles > 0 { // The cycles have left the guest busy.
		if err := b.Challenge.Advance(ctx, b.Exec, challenge.Step{}); err != nil {
			return g, runner.Verifying.Expect("the guest to stop its writes", err)
		}
	}
	processes, err := b.Processes(ctx)
	return gauge{b, processes}, err
}

// task starts a program that reads all of the challenge. It takes the better of two runs, because the
// first also pays for faulting pages in, and under emulation for translating code.
func (g gauge) task(ctx context.Context) (usage, error) {
	var runs [2]usage
	for i := range runs {
		read := meter(g.processes)
		if _, err := g.Challenge.VerifyMemory(ctx, g.Exec); err != nil {
			return usage{}, runner.Verifying.Expect("memory as it was written", err)
		}
		runs[i] = read()
	}
	return usage{wall: min(runs[0].wall, runs[1].wall), cpu: min(runs[0].cpu, runs[1].cpu)}, nil
}

func (g gauge) idle(ctx context.Context) (usage, error) {
	read := meter(g.processes)
	err := runner.Sleep(ctx, idleWindow)
	return read(), err
}

func measureCost(ctx context.Context, b *sandbox.Sandbox) (c cost, err error) {
	g, err := newGauge(ctx, b)
	if err != nil {
		return c, err
	}
	if c.task, err = g.task(ctx); err != nil {
		return c, err
	}
	c.idle, err = g.idle(ctx)
	return c, err
}

// slowerAtWork looks at both clocks: a guest that is throttled needs no more CPU time.
func slowerAtWork(suspect, control usage) bool {
	return working.worse(suspect.cpu, control.cpu) || working.worse(suspect.wall, control.wall)
}

func (c *series) judgeIdling(ctx context.Context, r *runner.Result, before usage) error {
	if err := noProcess(c.history[len(c.history)-1]); err != nil {
		return err
	}
	g, err := newGauge(ctx, c.Sandbox)
	if err != nil {
		return err
	}
	after, err := g.idle(ctx)
	if err != nil {
		return err
	}
	r.Measure("before", before.percent(), "% of a core")
	r.Measure("after", after.percent(), "% of a core")
	// A guest that was busy before, with its boot or its workload, could hide a spinning thread.
	if after.cpu <= min(before.cpu, idling.margin)+idling.margin {
		return nil
	}
	var suspect, control usage
	s, err := c.againstNeverSuspended(ctx, idling, func(_ int, restored, fresh gauge) (bool, error) {
		readFresh := meter(fresh.processes)
		u, err := restored.idle(ctx)
		v := readFresh()
		lost := idling.worse(u.cpu, v.cpu)
		if lost {
			suspect, control = u, v
		}
		return lost, err
	})
	if err != nil {
		return err
	}
	observed := fmt.Sprintf("an idle guest took %.0f%% of a host core before, and %.0f%% after a resume; one that was never suspended took much less in %s",
		before.percent(), after.percent(), s)
	if s.lost > 0 {
		observed += fmt.Sprintf(" (%.0f%% against %.0f%%); the busiest process is %s", control.percent(), suspect.percent(), suspect.busiest)
	}
	return idling.judge(r, s, "an idle guest to cost no more after a resume", observed)
}

func (c *series) judgeSpeed(ctx context.Context, r *runner.Result, before usage) error {
	g, err := newGauge(ctx, c.Sandbox)
	if err != nil {
		return err
	}
	after, err := g.task(ctx)
	if err != nil {
		return err
	}
	r.Measure("before", float64(reports.MillisOf(before.wall)), reports.UnitMillis)
	r.Measure("after", float64(reports.MillisOf(after.wall)), reports.UnitMillis)
	r.Measure("host CPU before", float64(reports.MillisOf(before.cpu)), reports.UnitMillis)
	r.Measure("host CPU after", float64(reports.MillisOf(after.cpu)), reports.UnitMillis)
	if !slowerAtWork(after, before) {
		return nil
	}
	s, err := c.againstNeverSuspended(ctx, working, func(n int, restored, fresh gauge) (bool, error) {
		suspect, control, err := inTurn(n, func() (usage, error) { return restored.task(ctx) }, func() (usage, error) { return fresh.task(ctx) })
		return slowerAtWork(suspect, control), err
	})
	if err != nil {
		return err
	}
	return working.judge(r, s, "a guest to work as fast after a resume", fmt.Sprintf(
		"a fixed task took %s (%s of host CPU) before, and %s (%s) after a resume; a guest that was never suspended was twice as fast in %s",
		reports.MillisOf(before.wall), reports.MillisOf(before.cpu), reports.MillisOf(after.wall), reports.MillisOf(after.cpu), s))
}

func (c *series) againstNeverSuspended(ctx context.Context, rules contest, turn func(n int, restored, fresh gauge) (bool, error)) (s score, err error) {
	old, err := c.withoutWorkload(ctx)
	if err != nil {
		return s, err
	}
	young, err := startControl(ctx, c.Session, c.Install)
	if err != nil {
		return s, err
	}
	restored, err := newGauge(ctx, old.Sandbox)
	if err != nil {
		return s, err
	}
	fresh, err := newGauge(ctx, young.Sandbox)
	if err != nil {
		return s, err
	}
	if s, err = rules.play(func(n int) (bool, error) { return turn(n, restored, fresh) }); err != nil {
		return s, err
	}
	return s, young.Close(ctx)
}
