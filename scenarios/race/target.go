package race

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// Target is a real helper and backend, on which a schedule is replayed. A call to it is a single step, so
// faults strike at its boundary, or at a seeded moment within.
type Target struct {
	Install *install.Installation
	Seed    uint64
}

// realHost is a Target during one run.
type realHost struct {
	lifecycle.HostDirectories
	w       *world
	install *install.Installation
	dir     string
	random  *rand.Rand

	// doomed says that the next helper is to be killed; took is how long each operation last did.
	doomed bool
	took   map[providers.Op]time.Duration
	// allocations holds the request that created each.
	allocations []providers.Request
	guests      map[providers.SandboxID]*realGuest
}

// realGuest is what is known of a sandbox's memory and workspace.
type realGuest struct {
	boot      string
	epoch     uint64
	challenge *challenge.Challenge
	// logged counts the lines of the guest's log that are on record.
	logged int
}

func (t *Target) open(w *world, run int) (*realHost, error) {
	if w.plant.NeedsSimulation() {
		return nil, fmt.Errorf("the plant %s needs the simulated backend", w.plant.Name)
	}
	dir, err := t.Install.Run.TempDir("race")
	// Runtimes name things after the allocation, so no two runs may share an ID.
	w.ids["al"] = run * 1000
	return &realHost{
		w: w, install: t.Install, dir: dir, random: rand.New(rand.NewPCG(t.Seed, uint64(run))),
		took: map[providers.Op]time.Duration{}, guests: map[providers.SandboxID]*realGuest{},
	}, err
}

// close kills what a failed run has left.
func (h *realHost) close() error {
	left := false
	for i, created := range h.allocations {
		client := h.install.Client
		client.Config = created.Config
		attempt := providers.Attempt{Allocation: created.Allocation, ID: providers.OperationID(fmt.Sprint("cleanup-", i))}
		if _, err := os.Stat(created.Allocation.StateDir); err == nil {
			left = left || client.Kill(context.WithoutCancel(h.w.ctx), attempt) != nil
		}
	}
	if left { // The run's own sweep needs the directories.
		return nil
	}
	return h.Remove(h.dir)
}

func (h *realHost) configure(cfg *lifecycle.Config) {
	cfg.Provider, cfg.Spec, cfg.Dir = h.install.Client.Config, h.install.Spec, h.dir
}

func (h *realHost) capabilities() providers.Capabilities { return h.install.Description.Capabilities }

func (h *realHost) call(req providers.Request) (providers.Reply, error) {
	// The helper knows only the real clock: a deadline has either passed, or is a whole timeout away.
	start, timeout := time.Now(), h.install.Client.Timeout
	if overdue := !h.w.now.Before(req.Deadline); overdue && req.Op.Mutates() {
		req.Deadline = start.Add(-time.Second)
	} else {
		req.Deadline = start.Add(timeout)
	}
	if req.Op == providers.OpCreate && !req.ObserveOnly {
		h.allocations = append(h.allocations, req)
	}
	ctx, cancel := context.WithTimeout(h.w.ctx, timeout)
	defer cancel()
	if h.doomed {
		h.doomed = false
		delay := time.Duration(h.random.Float64() * float64(cmp.Or(h.took[req.Op], 200*time.Millisecond)))
		return interposer.KillHelperAfter(delay).Apply(ctx, req, h.install.Client.Caller)
	}
	reply, err := h.install.Client.Caller.Call(ctx, req)
	if err != nil && h.w.ctx.Err() == nil {
		h.w.rec.Record(req.Allocation.Sandbox, history.Stuck{What: fmt.Sprintf("the helper, which nothing disturbed, gave no reply to %s: %v", req.Op, err)})
	}
	if !req.ObserveOnly {
		h.took[req.Op] = time.Since(start)
	}
	var asked agent.Request
	if reply.Result != nil && json.Unmarshal(req.Command.Stdin, &asked) == nil {
		h.w.overhear(req.Allocation, req.Generation, asked, reply.Result.Stdout)
	}
	return reply, err
}

func (h *realHost) exec(alloc providers.Allocation, gen providers.Generation) providers.Exec {
	client := h.install.Client
	for _, created := range h.allocations {
		if created.Allocation.ID == alloc.ID {
			client.Config = created.Config
		}
	}
	return client.Exec(alloc, gen)
}

func (h *realHost) inject(m Move) bool {
	sb := h.w.sandbox(providers.SandboxID(m.Sandbox))
	if m.Do == EndHelper {
		h.doomed = true
		return true
	}
	if m.Do != Damage || sb.record.Snapshot == nil {
		return false
	}
	// A helper names these paths, so only those in this run's own directories are touched.
	for _, path := range sb.record.Snapshot.Paths {
		for _, root := range []string{h.dir, h.install.Client.Config.Home} {
			if rel, err := filepath.Rel(root, path); err == nil && rel != "." && filepath.IsLocal(rel) && removeIn(root, rel) == nil {
				sb.damaged = true
			}
		}
	}
	return sb.damaged
}

func removeIn(dir, name string) error {
	parent, err := os.OpenInRoot(dir, filepath.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	return remove.Entry(parent, filepath.Base(name))
}

// finished reads the guest's log of what ran, and checks its memory with the RAM challenge.
func (h *realHost) finished(sb *sandbox, turn api.Turn) {
	if h.guests[sb.id] == nil {
		h.guests[sb.id] = &realGuest{}
	}
	g, ctx := h.guests[sb.id], h.w.ctx
	exec := h.exec(sb.record.Allocation.Allocation, turn.Generation)
	status, err := agent.Client{Exec: exec}.Ping(ctx)
	if err != nil {
		h.w.rec.Record(sb.id, history.Probe{State: history.Ready})
		return
	}
	rebooted := status.Boot != g.boot
	if rebooted && !h.capabilities().KeepsWorkspace() {
		g.logged = 0
	}
	_, log, _ := strings.Cut(string(turn.Result.Stdout), "\n")
	lines := strings.Fields(log)
	for _, line := range lines[min(g.logged, len(lines)):] {
		if line == "init" {
			h.w.rec.Record(sb.id, history.Initialized{})
		} else {
			h.w.rec.Record(sb.id, history.Ran{Input: line})
		}
	}
	g.logged, g.epoch = len(lines), g.epoch+1

	if rebooted {
		g.boot = status.Boot
		g.challenge, err = challenge.Start(ctx, exec, challenge.Options{Seed: h.random.Uint64(), Bytes: challenge.MinBytes, Mounts: []string{}})
		if err != nil {
			h.w.trouble = errors.Join(h.w.trouble, fmt.Errorf("starting the RAM challenge: %w", err))
		}
	} else if g.challenge != nil {
		if _, err = g.challenge.Verify(ctx, exec); err == nil {
			err = g.challenge.Advance(ctx, exec, challenge.Step{Fraction: 0.25})
		}
		if err != nil {
			h.w.note(sb.id, "the RAM challenge fails: %v", err)
			g.epoch = 0
		}
	}
	h.w.rec.Record(sb.id, history.Memory{Boot: g.boot, Epoch: g.epoch})
}

func (h *realHost) audit(a *history.Audit) {
	for _, created := range h.allocations {
		alloc := created.Allocation
		held, err := h.install.Run.Audit(alloc.ID).Holdings(h.w.ctx, alloc, 0)
		h.w.trouble = errors.Join(h.w.trouble, err)
		for _, p := range held.Processes {
			a.Computes = append(a.Computes, history.Resource{Name: p.String(), Sandbox: alloc.Sandbox, Allocation: alloc.ID})
		}
		for _, name := range held.Killed {
			a.Computes = append(a.Computes, history.Resource{Name: name, Sandbox: alloc.Sandbox, Allocation: alloc.ID})
		}
		if _, err := os.Stat(alloc.SnapshotDir); err == nil {
			a.Snapshots = append(a.Snapshots, history.Resource{Name: alloc.SnapshotDir, Sandbox: alloc.Sandbox, Allocation: alloc.ID})
		}
		if entries, _ := os.ReadDir(alloc.WorkspaceDir); len(entries) > 0 {
			a.Workspaces = append(a.Workspaces, alloc.Sandbox)
		}
	}
}
