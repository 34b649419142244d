package race

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// snapshot is a frozen copy of a compute.
type snapshot struct {
	of      helper.Ref
	image   *compute
	damaged bool
}

func (s *simulation) keepsMemory() bool { return s.caps.Retention == providers.RetainMemory }

// key names a compute. A backend that keeps memory has one workload for all generations.
func (s *simulation) key(alloc providers.AllocationID, gen providers.Generation) string {
	if s.keepsMemory() {
		gen = 0
	}
	return fmt.Sprintf("%s/%d", alloc, gen)
}

// live returns a compute, or nil if it is gone or has crashed.
func (s *simulation) live(alloc providers.AllocationID, gen providers.Generation) *compute {
	if c := s.computes[s.key(alloc, gen)]; c != nil && !c.dead {
		return c
	}
	return nil
}

func (s *simulation) place(c *compute) {
	s.computes[s.key(c.ref.Allocation.ID, c.ref.Generation)], s.w.changed = c, true
}

var errNoCompute = errors.New("there is no such compute")

func (p *process) Describe(context.Context) (providers.Description, error) {
	return providers.Description{Capabilities: p.caps}, nil
}

// Boot, like Capture and Restore, fails only after it has made something, which must be cleared away.
func (p *process) Boot(_ context.Context, ref helper.Ref) error {
	dir := ref.Allocation.WorkspaceDir
	if p.workspaces[dir] == nil || p.caps.Workspace == providers.WorkspaceNone {
		p.workspaces[dir] = files{}
	}
	p.boots++
	c := &compute{simulation: p.simulation, ref: ref, disk: p.workspaces[dir], unsynced: files{}}
	c.machine = agent.NewMachine(fmt.Sprint("boot-", p.boots), c)
	p.place(c)
	return p.fault(CallBoot)
}

func (p *process) Inspect(_ context.Context, ref helper.Ref) (providers.Compute, error) {
	switch c := p.live(ref.Allocation.ID, ref.Generation); {
	case c == nil:
		return providers.Compute{State: providers.StateAbsent}, p.fault(CallLookup)
	case c.paused:
		return providers.Compute{State: providers.StatePaused}, p.fault(CallLookup)
	default:
		return providers.Compute{State: providers.StateRunning}, p.fault(CallLookup)
	}
}

// backend is a process as a helper.Backend, whose Remove is not that of lifecycle.Directories.
type backend struct{ *process }

func (p backend) Remove(_ context.Context, ref helper.Ref) error {
	if err := p.fault(CallRemove); err != nil {
		return err
	}
	key := p.key(ref.Allocation.ID, ref.Generation)
	if c := p.computes[key]; c != nil {
		c.dead = true
	}
	delete(p.computes, key)
	return nil
}

func (p *process) Capture(_ context.Context, ref helper.Ref, id providers.SnapshotID) (providers.Snapshot, error) {
	c := p.live(ref.Allocation.ID, ref.Generation)
	if c == nil {
		return providers.Snapshot{}, errNoCompute
	}
	c.paused = true
	if !p.keepsMemory() {
		p.snapshots[id] = &snapshot{of: ref, image: c.copy()}
		c.dead = p.caps.CaptureEndsSource
	}
	return providers.Snapshot{}, p.fault(CallCapture)
}

func (p *process) Verify(_ context.Context, ref helper.Ref, snap providers.Snapshot) error {
	if s := p.snapshots[snap.ID]; p.keepsMemory() && p.live(ref.Allocation.ID, ref.Generation) == nil || !p.keepsMemory() && (s == nil || s.damaged) {
		return providers.Errorf(providers.ErrCheckpointUnusable, "the snapshot is missing or damaged")
	}
	return p.fault(CallVerify)
}

func (p *process) Check(ctx context.Context, ref helper.Ref, snap providers.Snapshot) error {
	return p.Verify(ctx, ref, snap)
}

func (p *process) Thaw(_ context.Context, ref helper.Ref) error {
	c := p.live(ref.Allocation.ID, ref.Generation)
	if c == nil {
		return errNoCompute
	}
	err := p.fault(CallThaw)
	c.paused = c.paused && err != nil
	return err
}

func (p *process) Restore(ctx context.Context, ref helper.Ref, snap providers.Snapshot) error {
	if p.keepsMemory() {
		if err := p.fault(CallRestore); err != nil {
			return err
		}
		return p.Thaw(ctx, ref)
	}
	s := p.snapshots[snap.ID]
	if s == nil || s.damaged {
		return errors.New("the snapshot cannot be read")
	}
	c := s.image.copy()
	c.ref, c.paused, c.mute, c.disk = ref, false, p.sb.fails(CallStartup), p.workspaces[ref.Allocation.WorkspaceDir]
	if p.caps.Workspace == providers.WorkspaceDisk {
		c.disk = maps.Clone(c.disk)
	}
	p.place(c)
	return p.fault(CallRestore)
}

func (p *process) Adopt(_ context.Context, ref helper.Ref) error {
	if c := p.computes[p.key(ref.Allocation.ID, ref.Generation)]; c != nil {
		p.workspaces[ref.Allocation.WorkspaceDir] = c.disk
	}
	return nil
}

func (p *process) DeleteSnapshot(_ context.Context, _ helper.Ref, id providers.SnapshotID) error {
	err := p.fault(CallDeleteSnapshot)
	if err == nil {
		delete(p.snapshots, id)
	}
	return err
}
