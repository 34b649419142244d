package race

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// compute is a simulated guest under the real agent. It is the agent's Effects.
type compute struct {
	*simulation
	ref     helper.Ref
	machine *agent.Machine
	// epoch counts the inputs that this memory has seen.
	epoch uint64
	// unsynced writes are lost with the compute.
	disk, unsynced     files
	paused, mute, dead bool
}

func (c *compute) copy() *compute {
	twin := *c
	twin.machine, twin.unsynced = c.machine.Clone(&twin), maps.Clone(c.unsynced)
	return &twin
}

func (c *compute) answers() bool { return !c.dead && !c.paused && !c.mute }
func (c *compute) admits() bool  { return c.answers() && c.machine.Status().Phase == agent.PhaseActive }

var errSilent = errors.New("the guest does not answer")

func (s *simulation) exec(alloc providers.Allocation, gen providers.Generation) providers.Exec {
	return func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
		c := s.live(alloc.ID, gen)
		if c == nil || !c.answers() {
			return providers.Result{}, errSilent
		}
		return c.machine.Exec(ctx, cmd)
	}
}

// Exec waits for a Turn on the virtual clock, where the agent would use the real one.
func (p *process) Exec(ctx context.Context, ref helper.Ref, cmd providers.Command) (providers.Result, error) {
	var req agent.Request
	if err := errors.Join(json.Unmarshal(cmd.Stdin, &req), p.fault(CallExec)); err != nil {
		return providers.Result{}, err
	}
	wait := req.Wait
	if wait > 0 {
		req.Wait = 0
		cmd.Stdin, _ = json.Marshal(req)
	}
	exec := p.exec(ref.Allocation, ref.Generation)
	result, err := exec(ctx, cmd)
	if err != nil {
		return result, err
	}
	p.w.overhear(ref.Allocation, ref.Generation, req, result.Stdout)
	if c := p.live(ref.Allocation.ID, ref.Generation); wait > 0 && req.Turn.ID != "flush" && c.machine.Status().Running > 0 {
		p.w.block(Point{Step: "guest:turn"}, func() bool { return c.dead || c.machine.Status().Running == 0 }, p.w.now.Add(wait))
		return exec(ctx, cmd)
	}
	return result, nil
}

func (c *compute) Start(turn agent.Turn, _ map[string]string, finish func(providers.Result)) {
	argv, id, status := turn.Command.Argv, c.ref.Allocation.Sandbox, c.machine.Status()
	if !slices.Contains(argv, inputScript) {
		if slices.Contains(argv, initScript) {
			c.w.rec.Record(id, history.Initialized{})
		}
		finish(providers.Result{})
		return
	}
	c.epoch++
	c.w.rec.Record(id, history.Ran{Input: argv[4], On: history.Compute{Allocation: c.ref.Allocation.ID, Generation: status.Generation}})
	c.w.rec.Record(id, history.Memory{Boot: status.Boot, Epoch: c.epoch})
	content, cached := c.unsynced[uploadPath]
	if !cached {
		content = c.disk[uploadPath]
	}
	end := func() {
		if !c.dead {
			finish(providers.Result{Stdout: []byte(content)})
		}
	}
	if slices.Contains(argv, slowMark) {
		c.w.spawn(Guest, c.w.sandbox(id).name, nil, end).at = Point{Step: "guest:turn", After: true}
	} else {
		end()
	}
}

func (c *compute) Write(path string, data []byte) error {
	c.unsynced[path] = string(data)
	return nil
}

func (c *compute) Sync() error {
	if !c.w.plant.skipsSync {
		maps.Copy(c.disk, c.unsynced)
		clear(c.unsynced)
	}
	return nil
}

func (c *compute) List(string) ([]agent.Entry, error) { return nil, nil }
func (c *compute) Freeze() error                      { return nil }
func (c *compute) Thaw()                              {}
func (c *compute) Repair(agent.Repair) error          { return nil }
