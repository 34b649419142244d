package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// series is a sandbox, and what each of its chained cycles cost.
type series struct {
	*sandbox.Sandbox
	history []footprint
	// bare is the same series with no workload, once a check has needed it.
	bare *series
}

// footprint is what one cycle cost, each figure taken at the same point of every cycle.
type footprint struct {
	suspend, resume time.Duration
	// snapshot and disk are measured while suspended; disk is all else that the runtime keeps.
	snapshot, disk int64
	processes      int64
	programs       map[string]program
	// hidden are the processes whose descriptors could not be counted.
	hidden []audit.Process
}

// program is what the processes of one name hold.
type program struct{ memory, descriptors, threads, mappings int64 }

// untouched is the memory that the guest may still come to use, and its snapshots to hold.
func (c *series) untouched() int64 { return int64(c.Spec.MemoryMiB)<<20 - c.ChallengeBytes }

// ownGrowth is well over what the heaps and caches of our own guest add until they are full.
const ownGrowth = 32 << 20

// start boots the guest. Where a slope will be judged, it makes room in the snapshot for ownGrowth.
func (c *series) start(ctx context.Context) error {
	if err := c.Start(ctx); err != nil || c.Session.Options.Profile.Cycles < minSlopeCycles {
		return err
	}
	return runner.Booting.Expect("the guest to use its free memory", challenge.TouchSpare(ctx, c.Exec, min(ownGrowth, c.untouched()/6)))
}

func (c *series) run(ctx context.Context) error {
	return c.Session.Cycles(c.Session.Options.Profile.Cycles, func(int) error {
		f, err := auditedCycle(ctx, c.Sandbox)
		c.history = append(c.history, f)
		return err
	})
}

// auditedCycle is Cycle with a look at the host between its steps, outside the timed ones.
func auditedCycle(ctx context.Context, b *sandbox.Sandbox) (f footprint, err error) {
	took, err := b.Cycle(ctx, func(context.Context) (err error) {
		f.snapshot, f.disk, err = diskUse(b)
		return err
	})
	if err != nil {
		return f, err
	}
	f.suspend, f.resume = b.SuspendTook, took-b.SuspendTook
	processes, err := b.Processes(ctx)
	var served []string
	if b.Install.Description.Capabilities.Workspace == providers.WorkspaceDirectory {
		served = append(served, b.Allocation.WorkspaceDir)
	}
	byName := map[string][]audit.Process{}
	for _, p := range processes {
		byName[p.Name] = append(byName[p.Name], p)
	}
	f.processes, f.programs = int64(len(processes)), map[string]program{}
	for name, same := range byName {
		total := audit.Total(same)
		descriptors, hidden := audit.Descriptors(same, b.Challenge.IsMarker, served...)
		f.programs[name] = program{total.Resident, int64(descriptors), int64(total.Threads), int64(total.Mappings)}
		f.hidden = append(f.hidden, hidden...)
	}
	return f, err
}

func diskUse(b *sandbox.Sandbox) (snapshot, rest int64, err error) {
	snapshotFiles, err := audit.Files(b.Snapshot.Paths...)
	if err != nil {
		return 0, 0, err
	}
	all, err := b.HostFiles()
	if hasWorkload(b) { // It may write as much as it likes.
		all = slices.DeleteFunc(all, func(f audit.File) bool { return strings.HasPrefix(f.Path, b.Allocation.WorkspaceDir+"/") })
	}
	snapshot = audit.Disk(snapshotFiles)
	return snapshot, max(audit.Disk(all)-snapshot, 0), err
}

func hasWorkload(b *sandbox.Sandbox) bool { return b.Install.Target.Workload != target.Workload{} }

// withoutWorkload returns a series that only the target can have made larger, slower or busier. The
// user's workload may do all of that by itself, so with one the cycles are repeated in a guest that lacks it.
func (c *series) withoutWorkload(ctx context.Context) (*series, error) {
	if !hasWorkload(c.Sandbox) {
		return c, nil
	}
	if c.bare == nil {
		bare, err := startControl(ctx, c.Session, c.Install)
		if err != nil {
			return nil, err
		}
		if err := bare.run(ctx); err != nil {
			return nil, fmt.Errorf("in a guest without the workload: %w", err)
		}
		c.bare = bare
	}
	return c.bare, nil
}

// startControl starts a sandbox that runs nothing of the user's.
func startControl(ctx context.Context, s *runner.Session, on *install.Installation) (*series, error) {
	b, err := sandbox.NewOn(s, on)
	if err != nil {
		return nil, err
	}
	b.OmitWorkload()
	control := &series{Sandbox: b}
	return control, control.start(ctx)
}
