package race

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// simulation is a host in memory: its disk, locks and processes, under the real journal.
type simulation struct {
	w    *world
	caps providers.Capabilities

	// dirs holds each directory's files, by base name.
	dirs      map[string]files
	locks     map[string]bool
	helpers   []*task
	computes  map[string]*compute
	snapshots map[providers.SnapshotID]*snapshot
	// workspaces are those that a compute has used.
	workspaces map[string]files
	boots      int
}

type files map[string]string

func newSimulation(w *world, backend Backend) *simulation {
	return &simulation{
		w: w, caps: backend.capabilities(), dirs: map[string]files{}, locks: map[string]bool{},
		computes: map[string]*compute{}, snapshots: map[providers.SnapshotID]*snapshot{}, workspaces: map[string]files{},
	}
}

func (s *simulation) configure(cfg *lifecycle.Config) {
	cfg.Provider, cfg.Dir = providers.Config{Provider: "simulated", Installation: "model"}, "/simulated"
}

func (s *simulation) capabilities() providers.Capabilities { return s.caps }

func (s *simulation) finished(*sandbox, api.Turn) {}

func (s *simulation) call(req providers.Request) (providers.Reply, error) {
	if req.Op == providers.OpDescribe {
		return providers.Reply{WireVersion: providers.WireVersion, Description: &providers.Description{Capabilities: s.caps}}, nil
	}
	p := &process{simulation: s, req: req, sb: s.w.sandbox(req.Allocation.Sandbox)}
	journal := helper.Journal{
		Backend: backend{p}, Storage: p, Locks: p, Processes: p, Now: s.w.Now,
		Hook: func(_ context.Context, step helper.Step) {
			// A step is announced only once nothing can come between the announcement and the step.
			point := Point{Step: fmt.Sprintf("helper:%s:%s", req.Op, step.Name), After: step.After}
			if !step.After {
				s.w.pause(point)
			}
			if step.OperationID != "" {
				s.w.rec.Record(p.sb.id, history.Step(step))
			}
			if step.After {
				s.w.pause(point)
			}
		},
	}
	if s.w.plant.journal != nil {
		s.w.plant.journal(p, &journal)
	}
	return journal.Call(context.WithoutCancel(s.w.ctx), p.req)
}

func (s *simulation) inject(m Move) bool {
	sb, applied := s.w.sandbox(providers.SandboxID(m.Sandbox)), false
	switch m.Do {
	case Fail:
		sb.armed, applied = append(sb.armed, m.Call), true
	case Damage:
		for _, snap := range s.snapshots {
			if snap.of.Allocation.Sandbox == sb.id {
				snap.damaged, sb.damaged, applied = true, true, true
			}
		}
	case CrashGuest:
		for _, c := range s.computes {
			if c.ref.Allocation.Sandbox == sb.id && !c.dead {
				c.dead, sb.crashed, applied = true, true, true
			}
		}
	}
	return applied
}

func (s *simulation) audit(a *history.Audit) {
	for _, name := range slices.Sorted(maps.Keys(s.computes)) {
		if c := s.computes[name]; !c.dead {
			a.Computes = append(a.Computes, history.Resource{
				Name: fmt.Sprintf("generation %d", c.ref.Generation), Sandbox: c.ref.Allocation.Sandbox, Allocation: c.ref.Allocation.ID, Admits: c.admits(),
			})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.snapshots)) {
		of := s.snapshots[id].of.Allocation
		a.Snapshots = append(a.Snapshots, history.Resource{Name: "snapshot " + string(id), Sandbox: of.Sandbox, Allocation: of.ID})
	}
	for _, dir := range slices.Sorted(maps.Keys(s.workspaces)) {
		a.Workspaces = append(a.Workspaces, providers.SandboxID(filepath.Base(dir)))
	}
}

func (s *simulation) Make(paths ...string) error {
	for _, path := range paths {
		if s.dirs[path] == nil {
			s.dirs[path] = files{}
		}
	}
	return nil
}

func (s *simulation) Remove(paths ...string) error {
	for _, path := range paths {
		delete(s.dirs, path)
		delete(s.workspaces, path)
	}
	return nil
}

func (s *simulation) Intact(workspace string, kind providers.WorkspaceKind) bool {
	return kind != providers.WorkspaceNone && s.workspaces[workspace] != nil
}

// process is one helper's view of the simulation: the journal's Storage, Locks, Processes and Backend.
type process struct {
	*simulation
	req providers.Request
	sb  *sandbox
}

// locate finds a record. All lie in the state directory, and so go with it.
func (p *process) locate(path string) (files, string) {
	dir := p.req.Allocation.StateDir
	return p.dirs[dir], strings.TrimPrefix(path, dir)
}

func (p *process) Read(path string) ([]byte, error) {
	dir, name := p.locate(path)
	if data, ok := dir[name]; ok {
		return []byte(data), nil
	}
	return nil, fs.ErrNotExist
}

func (p *process) Write(path string, data []byte) error {
	dir, name := p.locate(path)
	if dir == nil {
		return fs.ErrNotExist
	}
	dir[name] = string(data)
	return nil
}

func (p *process) Create(path string, data []byte) error {
	if _, err := p.Read(path); err == nil {
		return fs.ErrExist
	}
	return p.Write(path, data)
}

func (p *process) Sync([]string) error    { return nil }
func (p *process) Evict([]string) error   { return nil }
func (p *process) RemoveAll(string) error { return nil }

func (p *process) TryLock(_ context.Context, path string) (func(), error) {
	if dir, _ := p.locate(path); dir == nil {
		return nil, fs.ErrNotExist
	}
	if p.locks[path] {
		return nil, nil
	}
	p.locks[path] = true
	return func() { delete(p.locks, path) }, nil
}

func (p *process) Lock(ctx context.Context, path string) (func(), error) {
	p.w.block(Point{Step: fmt.Sprintf("helper:%s:lock-wait", p.req.Op)}, func() bool { return !p.locks[path] }, p.req.Deadline)
	if unlock, err := p.TryLock(ctx, path); unlock != nil || err != nil {
		return unlock, err
	}
	return nil, context.DeadlineExceeded
}

func (p *process) Claim(context.Context, string) (helper.Claim, error) {
	p.helpers = append(p.helpers, p.w.current)
	return helper.Claim{PID: len(p.helpers)}, nil
}

func (p *process) EndHelper(_ context.Context, claim helper.Claim) error {
	if t := p.helpers[claim.PID-1]; t != p.w.current {
		p.w.kill(t)
	}
	return nil
}

func (p *process) End(ctx context.Context, claim helper.Claim) error {
	if err := p.fault(CallEndProcesses); err != nil {
		return err
	}
	return p.EndHelper(ctx, claim)
}

func (p *process) fault(call Call) error {
	if p.sb.fails(call) {
		return errors.New("the simulated " + string(call) + " failed")
	}
	return nil
}
