package snapshot

import (
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"

	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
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
func auditedCycle(ctx context.Context, b *sandbox.Sandbox) (f footprint, err error) {
	f.took, err = b.Cycle(ctx, func(context.Context) (err error) {
		f.snapshot, f.disk, err = diskUse(b)
		return err
	})
	if err != nil {
		return f, err
	}
	processes, err := b.Processes(ctx)
	f.processes, f.memory = len(processes), audit.Total(processes).Memory
	var served []string
	if b.Install.Description.Capabilities.Workspace == providers.WorkspaceDirectory {
		served = append(served, b.Allocation.WorkspaceDir)
	}
	f.descriptors, f.hidden = audit.Descriptors(processes, b.Challenge.IsMarker, served...)
	return f, err
}

func diskUse(b *sandbox.Sandbox) (snapshot, rest int64, err error) {
	SnapshotFiles, err := audit.Files(b.Snapshot.Paths...)
	if err != nil {
		return 0, 0, err
	}
	all, err := b.HostFiles()
	if b.Install.Target.Workload.Turn != "" { // The user's turns may write as much as they like.
		all = slices.DeleteFunc(all, func(f audit.File) bool { return strings.HasPrefix(f.Path, b.Allocation.WorkspaceDir+"/") })
	}
	snapshot = audit.Disk(SnapshotFiles)
	return snapshot, max(audit.Disk(all)-snapshot, 0), err
}

// resource is something that must not grow.
type resource struct {
	name string
	unit reports.Unit
	of   func(footprint) int64
	// allowance is the growth over that many cycles that is no leak.
	allowance func(b *sandbox.Sandbox, cycles int64) int64
	// blind, if set, says why seeing no growth would prove nothing.
	blind func(footprint) error
}

// untouched is the memory that a guest may still come to use, and its snapshots to hold.
func untouched(b *sandbox.Sandbox, _ int64) int64 {
	return int64(b.Spec.MemoryMiB)<<20 - b.ChallengeBytes + 32<<20
}

func atMost(n int64) func(*sandbox.Sandbox, int64) int64 {
	return func(*sandbox.Sandbox, int64) int64 { return n }
}

func noProcess(f footprint) error {
	if f.processes == 0 {
		return runner.Undecidedf(runner.Helper, "the audit saw no process of the guest; the helper must list its PIDs")
	}
	return nil
}

func hiddenProcess(f footprint) error {
	if len(f.hidden) > 0 {
		return runner.Undecidedf(runner.Host, "this user cannot see the descriptors of %v; run as their owner, or as root", f.hidden)
	}
	return noProcess(f)
}

var resources = []resource{
	{
		name: "disk", unit: reports.UnitBytes, of: func(f footprint) int64 { return f.disk },
		// Each cycle adds marker files and three journal records; a file system's own journal fills once.
		allowance: func(_ *sandbox.Sandbox, n int64) int64 { return 8<<20 + n*3*maxJournalBytes },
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

func (res resource) judge(r *runner.Result, b *sandbox.Sandbox, history []footprint) error {
	series := make([]int64, len(history))
	for i, f := range history {
		series[i] = res.of(f)
	}
	r.Measure("first cycle", float64(series[0]), res.unit)
	r.Measure("last cycle", float64(series[len(series)-1]), res.unit)
	if grown, allowed := growth(series), res.allowance(b, int64(len(series))); grown > allowed {
		return runner.Failf(fmt.Sprintf("%s to grow by at most %d %s", res.name, allowed, res.unit),
			"a leak: %s grew by %d %s over %d cycles", res.name, grown, res.unit, len(series))
	}
	if res.blind != nil {
		return res.blind(history[len(history)-1])
	}
	return nil
}

// maxJournalBytes is the most that one operation may leave in a state directory for good.
const maxJournalBytes = 32 << 10
