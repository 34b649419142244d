package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

// footprint is what one cycle cost, each figure taken at the same point of every cycle.
type footprint struct {
	took time.Duration
	// snapshot and disk are measured while suspended; disk is all else that the runtime keeps.
	snapshot, disk, memory int64
	processes, descriptors int
	// hidden are the processes whose descriptors could not be counted.
	hidden []audit.Process
}

// auditedCycle is Cycle with a look at the host between its steps, outside the timed ones.
func (b *Sandbox) auditedCycle(ctx context.Context) (f footprint, err error) {
	if err := b.Work(ctx, Writes); err != nil {
		return f, err
	}
	suspend, err := b.Suspend(ctx)
	if err != nil {
		return f, err
	}
	if f.snapshot, f.disk, err = b.diskUse(); err != nil {
		return f, err
	}
	resume, err := b.Resume(ctx)
	if err != nil {
		return f, err
	}
	if err := inTurn(ctx, b.Verify, b.Consume); err != nil {
		return f, err
	}
	processes, err := b.Processes(ctx)
	f.took, f.processes, f.memory = suspend.Took+resume.Took, len(processes), audit.Total(processes).Memory
	var served []string
	if b.session.Install.Description.Capabilities.Workspace == providers.WorkspaceDirectory {
		served = append(served, b.Allocation.WorkspaceDir)
	}
	f.descriptors, f.hidden = audit.Descriptors(processes, served...)
	return f, err
}

func (b *Sandbox) diskUse() (snapshot, rest int64, err error) {
	snapshotFiles, err := audit.Files(b.Snapshot.Paths...)
	if err != nil {
		return 0, 0, err
	}
	all, err := b.HostFiles()
	if b.session.Install.Target.Workload.Turn != "" { // The user's turns may write as much as they like.
		all = slices.DeleteFunc(all, func(f audit.File) bool { return strings.HasPrefix(f.Path, b.Allocation.WorkspaceDir+"/") })
	}
	snapshot = audit.Disk(snapshotFiles)
	return snapshot, max(audit.Disk(all)-snapshot, 0), err
}

// resource is something that must not grow.
type resource struct {
	name string
	unit reports.Unit
	of   func(footprint) int64
	// allowance is the growth over that many cycles that is no leak.
	allowance func(b *Sandbox, cycles int64) int64
	// blind, if set, says why seeing no growth would prove nothing.
	blind func(footprint) error
}

// untouched is the memory that a guest may still come to use, and its snapshots to hold.
func untouched(b *Sandbox, _ int64) int64 {
	return int64(b.Spec.MemoryMiB)<<20 - b.ChallengeBytes + 32<<20
}

func atMost(n int64) func(*Sandbox, int64) int64 { return func(*Sandbox, int64) int64 { return n } }

func noProcess(f footprint) error {
	if f.processes == 0 {
		return NotApplicable("the audit saw no process of the guest, and the helper lists no PIDs")
	}
	return nil
}

func hiddenProcess(f footprint) error {
	if len(f.hidden) > 0 {
		return NotApplicable(fmt.Sprintf("this user cannot see the descriptors of %v", f.hidden))
	}
	return noProcess(f)
}

var resources = []resource{
	{
		name: "disk", unit: reports.UnitBytes, of: func(f footprint) int64 { return f.disk },
		// Each cycle adds marker files and three journal records; a file system's own journal fills once.
		allowance: func(_ *Sandbox, n int64) int64 { return 8<<20 + n*3*maxJournalBytes },
	},
	{name: "snapshot", unit: reports.UnitBytes, of: func(f footprint) int64 { return f.snapshot }, allowance: untouched},
	{name: "processes", unit: "processes", of: func(f footprint) int64 { return int64(f.processes) }, allowance: atMost(1), blind: noProcess},
	{name: "descriptors", unit: "descriptors", of: func(f footprint) int64 { return int64(f.descriptors) }, allowance: atMost(16), blind: hiddenProcess},
	{name: "memory", unit: reports.UnitBytes, of: func(f footprint) int64 { return f.memory }, allowance: untouched, blind: noProcess},
}

// thirds returns the first and the last third of a series.
func thirds[T any](series []T) (first, last []T) {
	n := max(len(series)/3, 1)
	return series[:n], series[len(series)-n:]
}

// growth compares the lowest of the last third with the lowest of the first. A leak raises the
// floor; noise, such as a helper that has not exited yet, only adds peaks.
func growth(series []int64) int64 {
	first, last := thirds(series)
	return slices.Min(last) - slices.Min(first)
}

func (res resource) judge(r *Result, b *Sandbox, history []footprint) error {
	series := make([]int64, len(history))
	for i, f := range history {
		series[i] = res.of(f)
	}
	r.Measure("first cycle", float64(series[0]), res.unit)
	r.Measure("last cycle", float64(series[len(series)-1]), res.unit)
	if grown, allowed := growth(series), res.allowance(b, int64(len(series))); grown > allowed {
		return Failf(fmt.Sprintf("%s to grow by at most %d %s", res.name, allowed, res.unit),
			"a leak: %s grew by %d %s over %d cycles", res.name, grown, res.unit, len(series))
	}
	if res.blind != nil {
		return res.blind(history[len(history)-1])
	}
	return nil
}

// A sandbox counts as slower than another beyond this ratio and margin.
const (
	slowRatio  = 1.25
	slowMargin = 5 * time.Millisecond
	// pairs is how many cycles each of two sandboxes runs side by side. If they are equally fast, the
	// chance that one loses all but one is about 1 in 300 before the ratio, and far less after it.
	pairs = 12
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
func (s *Session) judgeSlowdown(ctx context.Context, r *Result, old *Sandbox, history []footprint) error {
	if len(history) < minTrendCycles {
		return Undecidedf("a trend needs %d cycles; add --cycles", minTrendCycles)
	}
	first, last := thirds(history[1:]) // A guest's first capture has no earlier one to build on.
	early, late := medianTime(first), medianTime(last)
	r.Measure("early cycles", float64(reports.MillisOf(early)), reports.UnitMillis)
	r.Measure("late cycles", float64(reports.MillisOf(late)), reports.UnitMillis)
	if !slower(late, early) {
		return nil
	}

	control, err := install.Open(ctx, s.Install.Resolved, s.Install.Run, s.rigOptions())
	if control != nil {
		defer control.Close()
	}
	if err != nil {
		return err
	}
	young, err := s.NewSandbox()
	if err != nil {
		return err
	}
	young.Client = control.Client
	lost, err := takeTurns(ctx, old, young)
	if err != nil {
		return err
	}
	if err := young.Close(ctx); err != nil {
		return err
	}
	if lost >= pairs-1 {
		return Failf("no slowdown from cycle to cycle", "latency grew from %s to %s a cycle, and a new sandbox beside it was faster in %d of %d turns",
			early.Round(time.Millisecond), late.Round(time.Millisecond), lost, pairs)
	}
	r.Detailf("later cycles were slower, but so was a new sandbox beside it: the host's load changed")
	return nil
}

// takeTurns counts the turns in which the old sandbox is slower than the young one.
func takeTurns(ctx context.Context, old, young *Sandbox) (lost int, err error) {
	if err := young.Start(ctx); err != nil {
		return 0, err
	}
	if _, err := young.Cycle(ctx); err != nil {
		return 0, err
	}
	order := []*Sandbox{old, young}
	for range pairs {
		took := map[*Sandbox]time.Duration{}
		for _, b := range order {
			if took[b], err = b.Cycle(ctx); err != nil {
				return 0, err
			}
		}
		if slower(took[old], took[young]) {
			lost++
		}
		slices.Reverse(order)
	}
	return lost, nil
}
