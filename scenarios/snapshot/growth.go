package snapshot

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// resource is something that must not grow.
type resource struct {
	name string
	unit reports.Unit
	of   func(footprint) int64
	// ofProgram, if set, has each program judged by itself too. A quiet one's leak drowns in the sum.
	ofProgram func(program) int64
	// tolerance is the rise per cycle that our own guest and the helper's journal account for.
	tolerance float64
	// once is how far it may rise besides, however that comes about. With guestsOwn, the memory that the
	// guest has yet to touch is added.
	once int64
	// guestsOwn says that it grows when the guest's programs do.
	guestsOwn bool
	// blind, if set, says why seeing no growth would prove nothing.
	blind func(footprint) error
}

var resources = []resource{
	{name: "disk", unit: reports.UnitBytes, of: func(f footprint) int64 { return f.disk }, tolerance: 128 << 10, once: 8 << 20},
	{name: "snapshot", unit: reports.UnitBytes, of: func(f footprint) int64 { return f.snapshot }, tolerance: 192 << 10, once: 32 << 20, guestsOwn: true},
	{name: "processes", unit: "processes", of: processCount, tolerance: 0.05, once: 1, blind: noProcess},
	{name: "descriptors", unit: "descriptors", ofProgram: func(p program) int64 { return p.descriptors }, tolerance: 0.1, once: 16, blind: hiddenProcess},
	{name: "memory", unit: reports.UnitBytes, ofProgram: func(p program) int64 { return p.memory }, tolerance: 256 << 10, once: 32 << 20, guestsOwn: true, blind: noProcess},
	{name: "threads", unit: "threads", ofProgram: func(p program) int64 { return p.threads }, tolerance: 0.25, once: 128, blind: noProcess},
	{name: "mappings", unit: "mappings", ofProgram: func(p program) int64 { return p.mappings }, tolerance: 0.25, once: 64, blind: hiddenProcess},
}

func processCount(f footprint) int64 { return f.processes }

func noProcess(f footprint) error {
	if f.processes == 0 {
		return runner.Undecidedf(runner.Helper, "the audit saw no process of the guest; the helper must list its PIDs")
	}
	return nil
}

func hiddenProcess(f footprint) error {
	if len(f.hidden) > 0 {
		return runner.Undecidedf(runner.Host, "this user cannot look into %v; run as their owner, or as root", f.hidden)
	}
	return noProcess(f)
}

// whole is the key of a resource's sum, among the names of programs.
const whole = ""

// values returns a resource's value in each cycle: in all, and for each program.
func (res resource) values(history []footprint) map[string][]int64 {
	values := map[string][]int64{whole: make([]int64, len(history))}
	for i, f := range history {
		if res.of != nil {
			values[whole][i] = res.of(f)
			continue
		}
		for name, p := range f.programs {
			values[whole][i] += res.ofProgram(p)
			if _, lasts := history[len(history)-1].programs[name]; lasts && name != whole {
				if values[name] == nil {
					values[name] = make([]int64, len(history))
				}
				values[name][i] = res.ofProgram(p)
			}
		}
	}
	return values
}

func (res resource) amount(n float64) string {
	if res.unit == reports.UnitBytes {
		return reports.ByteSize(math.Round(n))
	}
	return fmt.Sprint(math.Round(n*100) / 100)
}

// findings is what a series says of a resource: the leak, or else how large a one it rules out.
type findings struct {
	leak     string
	ruledOut float64
	// rise is growth above the tolerance that is real, but too noisy or uneven to be called a leak.
	rise string
}

func (res resource) examine(history []footprint, untouched int64) findings {
	values := res.values(history)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(values))) { // The sum comes last: it names nobody.
		if v := values[name]; len(v) >= minSlopeCycles && keepsRising(warm(v), res.tolerance) {
			what := res.name
			if name != whole {
				what += " of " + name
			}
			return findings{leak: res.describe(what, v)}
		}
	}
	sum := values[whole]
	rise, span := floorRise(sum)
	allowed := float64(res.once) + res.tolerance*float64(span)
	if res.guestsOwn {
		allowed += float64(untouched)
	}
	// The one more process that is allowed, such as gVisor's for a child in the guest, holds its share.
	more, _ := floorRise(resource{of: processCount}.values(history)[whole])
	if last := len(sum) - 1; res.ofProgram != nil && more > 0 {
		allowed += float64(sum[last] / history[last].processes)
	}
	if float64(rise) > allowed {
		return findings{leak: fmt.Sprintf("%s grew by %s in %d cycles", res.name, res.amount(float64(rise)), len(sum))}
	}
	if len(sum) < minSlopeCycles {
		return findings{ruledOut: allowed / float64(span)}
	}
	s := slopeOf(warm(sum))
	found := findings{ruledOut: max(s.high, res.tolerance)}
	if s.low > 0 && s.estimate > res.tolerance {
		found.rise = res.describe(res.name, sum)
	}
	return found
}

func (res resource) describe(what string, values []int64) string {
	return fmt.Sprintf("%s grew by %s a cycle, from %s to %s in %d cycles",
		what, res.amount(slopeOf(warm(values)).estimate), res.amount(float64(values[0])), res.amount(float64(values[len(values)-1])), len(values))
}

// minSlopeCycles is the shortest chain whose slope has bounds.
const minSlopeCycles = 14

func (c *series) judgeGrowth(ctx context.Context, r *runner.Result, res resource) error {
	if len(c.history) < minTrendCycles {
		return runner.Undecidedf(runner.Host, "growth shows in %d cycles or more; add --cycles", minTrendCycles)
	}
	sum := res.values(c.history)[whole]
	r.Measure("first cycle", float64(sum[0]), res.unit)
	r.Measure("last cycle", float64(sum[len(sum)-1]), res.unit)
	found, remark := res.examine(c.history, c.untouched()), ""
	if found.leak != "" && hasWorkload(c.Sandbox) {
		bare, err := c.withoutWorkload(ctx)
		if err != nil {
			return err
		}
		remark = fmt.Sprintf("with the workload, %s; without it, ", found.leak)
		if found = res.examine(bare.history, bare.untouched()); found.leak == "" {
			c.Session.Notef("The workload may grow without bound: %sthere was no such growth.", remark)
		}
	}
	if found.leak != "" {
		return runner.Failf(fmt.Sprintf("%s to grow by at most %s a cycle", res.name, res.amount(res.tolerance)), "a leak: %s%s", remark, found.leak)
	}
	if found.rise != "" {
		c.Session.Notef("A leak is possible, and more --cycles would decide: %s.", found.rise)
	}
	r.Measure("leak ruled out, per cycle", found.ruledOut, res.unit)
	r.Detailf("%s%d cycles rule out a leak of over %s a cycle", remark, len(sum), res.amount(found.ruledOut))
	if res.blind != nil {
		return res.blind(c.history[len(c.history)-1])
	}
	return nil
}
