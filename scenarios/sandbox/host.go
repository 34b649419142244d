package sandbox

import (
	"github.com/wakeproof/wakeproof/scenarios/runner"

	"context"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
)

// exitGrace is how long a runtime's side processes get to follow a compute that is confirmed gone.
const exitGrace = 10 * time.Second

// Processes lists the sandbox's host processes: those that the helper names, and those that it does not.
func (b *Sandbox) Processes(ctx context.Context) ([]audit.Process, error) {
	info, err := b.Client.GetInfo(ctx, b.Allocation)
	if err != nil {
		return nil, runner.Requesting.Expect("an account of the allocation", err)
	}
	for _, compute := range info.Computes {
		b.known = append(b.known, audit.Identify(compute.PIDs)...)
	}
	return b.findProcesses()
}

func (b *Sandbox) findProcesses() ([]audit.Process, error) {
	found, err := audit.Processes(b.Session.Work.AllocationMarker(b.Allocation.ID), b.known)
	b.known = b.known[:0]
	for _, p := range found {
		b.known = append(b.known, p.ID)
	}
	return found, err
}

// ExpectNoCompute fails if the helper or the host still has a compute of the sandbox.
func (b *Sandbox) ExpectNoCompute(ctx context.Context) error {
	info, err := b.Client.GetInfo(ctx, b.Allocation)
	if err != nil {
		return runner.Requesting.Expect("an account of the allocation", err)
	}
	if len(info.Computes) > 0 {
		return runner.Failf("no compute", "the helper reports generation %d as %s", info.Computes[0].Generation, info.Computes[0].State)
	}
	return b.ExpectNoProcesses(ctx)
}

// ExpectNoProcesses fails if the host still has a process of the sandbox.
func (b *Sandbox) ExpectNoProcesses(ctx context.Context) error {
	left, err := b.findProcesses()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exitGrace)
	defer cancel()
	for _, p := range left {
		_ = p.Wait(ctx) // The second look decides.
	}
	if left, err = b.findProcesses(); err == nil && len(left) > 0 {
		return runner.Deleting.Failf("no host process", "leaked processes: %v", left)
	}
	return err
}

// HostFiles lists what the runtime keeps for the sandbox. A workspace that is a plain directory is
// the user's, and a shared store's older files are its images; neither counts.
func (b *Sandbox) HostFiles() ([]audit.File, error) {
	d := b.Install.Description
	own := append([]string{b.Allocation.StateDir, b.Allocation.SnapshotDir}, b.Snapshot.Paths...)
	if d.Capabilities.Workspace == providers.WorkspaceDisk {
		own = append(own, b.Allocation.WorkspaceDir)
	}
	ownFiles, err := audit.Files(own...)
	if err != nil {
		return nil, err
	}
	all, err := audit.Files(slices.Concat(own, d.ExtraDirs)...)
	if err != nil {
		return nil, err
	}
	shared := slices.DeleteFunc(all[min(len(ownFiles), len(all)):], func(f audit.File) bool { return f.Modified.Before(b.created) })
	return append(ownFiles, shared...), nil
}

// Close kills the allocation, audits what that leaves, and removes its directories.
func (b *Sandbox) Close(ctx context.Context) error {
	if b.closed {
		return nil
	}
	b.closed = true
	if _, err := b.Processes(ctx); ctx.Err() != nil { // An allocation that was never created has no account.
		return err
	}
	if err := b.Client.Kill(ctx, b.Attempt()); err != nil {
		return runner.Deleting.Expect("kill to succeed", err)
	}
	if err := b.ExpectNoProcesses(ctx); err != nil {
		return err
	}
	snapshots, err := audit.Files(append(b.snapshots, b.Allocation.SnapshotDir)...)
	if err != nil {
		return err
	}
	if len(snapshots) > 0 {
		return runner.Deleting.Failf("no snapshot after kill", "%d leaked files, such as %s", len(snapshots), snapshots[0].Path)
	}
	state, err := audit.Files(b.Allocation.StateDir)
	if err != nil {
		return err
	}
	for _, f := range state {
		if f.Disk > 4<<20 {
			return runner.Deleting.Failf("only a journal and logs in the state directory after kill", "a leaked file of %d MiB: %s", f.Disk>>20, f.Path)
		}
	}
	return install.RemoveAllocation(b.Allocation)
}
