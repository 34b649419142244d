package sandbox

import (
	"context"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Processes lists the sandbox's host processes: those that the helper names, and those that it does not.
func (b *Sandbox) Processes(ctx context.Context) ([]audit.Process, error) {
	if _, err := b.Client.GetInfo(ctx, b.Allocation); err != nil { // The audit learns from the reply.
		return nil, runner.Requesting.Expect("an account of the allocation", err)
	}
	return b.audit().Processes()
}

func (b *Sandbox) audit() *audit.Allocation { return b.Session.Work.Audit(b.Allocation.ID) }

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
	left, err := b.audit().Lingering(ctx, proc.ExitGrace)
	if err == nil && len(left) > 0 {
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
	if b.portHold != nil {
		defer b.portHold.Close()
	}
	if _, err := b.Processes(ctx); ctx.Err() != nil { // An allocation that was never created has no account.
		return err
	}
	if err := b.Client.Kill(ctx, b.Attempt()); err != nil {
		return runner.Deleting.Expect("kill to succeed", err)
	}
	held, err := b.audit().Holdings(ctx, b.Allocation, proc.ExitGrace)
	if err != nil {
		return err
	}
	if leak := held.Leak(); leak != "" {
		return runner.Deleting.Failf("no process, snapshot or large file after kill", "%s", leak)
	}
	return install.RemoveAllocation(b.Allocation)
}
