package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// changes are the verbs that need a ticket. Each runs once it has been checked and dispatched.
var changes = map[string]func(*vm, context.Context) (response, error){
	"boot": (*vm).boot, "checkpoint": (*vm).checkpoint, "restore": (*vm).restore, "unpause": (*vm).unpause,
	"stop": (*vm).stop, "forget": (*vm).forget, "extend": (*vm).extend, "destroy": (*vm).destroy,
}

func (v *vm) machine(generation int) sandbox {
	name := fmt.Sprintf("vm-%.6x-%d", sha256.Sum256([]byte(v.req.Lease.Dir)), generation)
	m := sandbox{runtime: v.req.Runtime, name: name, scratch: filepath.Join(v.req.Lease.Dir, name)}
	if v.Pending != nil {
		m.marks = []string{v.ticketMark()}
	}
	return m
}

func (v *vm) boot(ctx context.Context) (response, error) {
	if err := v.req.Runtime.load(ctx, v.req.Shape.Image, v.req.Guest.Archive); err != nil {
		return response{}, err
	}
	if err := v.machine(v.req.Generation).boot(ctx, v.req.Shape, v.req.Guest); err != nil {
		return response{}, err
	}
	v.Shape = v.req.Shape
	return response{Machine: &machine{Generation: v.req.Generation}}, nil
}

// checkpoint removes the machine only once its checkpoint is durable, verified and on record.
func (v *vm) checkpoint(ctx context.Context) (response, error) {
	m, dir := v.machine(v.req.Generation), v.checkpointDir(v.req.Ticket)
	c, err := m.capture(ctx, dir)
	if err != nil {
		return response{}, err
	}
	c.Name, c.Generation = v.req.Ticket, v.req.Generation
	if err := errors.Join(syncTree(dir), v.req.Runtime.verify(ctx, c), evict(dir)); err != nil {
		return response{}, err
	}
	v.Checkpoints[c.Name] = c
	if err := v.save(); err != nil {
		delete(v.Checkpoints, c.Name)
		return response{}, err
	}
	return response{Checkpoints: []checkpoint{c}}, m.remove(ctx)
}

func (v *vm) restore(ctx context.Context) (response, error) {
	err := v.machine(v.req.Generation).restore(ctx, v.Shape, v.Checkpoints[v.req.Checkpoint])
	return response{Machine: &machine{Generation: v.req.Generation}}, err
}

func (v *vm) unpause(ctx context.Context) (response, error) {
	return response{}, v.machine(v.req.Generation).unpause(ctx)
}

func (v *vm) stop(ctx context.Context) (response, error) {
	return response{}, v.machine(v.req.Generation).remove(ctx)
}

func (v *vm) forget(ctx context.Context) (response, error) {
	return response{}, v.removeCheckpoint(ctx, v.req.Checkpoint)
}

func (v *vm) removeCheckpoint(ctx context.Context, name string) error {
	c, known := v.Checkpoints[name]
	if !known {
		return nil
	}
	// msb refuses to remove a damaged one. All that is left then is a row of its index.
	_, _ = v.req.Runtime.run(ctx, nil, "snapshot", "remove", "--quiet", "--force", c.Files[0])
	if err := removeTree(v.checkpointDir(name)); err != nil {
		return err
	}
	delete(v.Checkpoints, name)
	return nil
}

func (v *vm) extend(context.Context) (response, error) {
	v.Until = v.req.Until
	return response{}, nil
}

func (v *vm) destroy(ctx context.Context) (response, error) {
	v.Destroyed = true
	if err := v.save(); err != nil {
		return response{}, err
	}
	err := v.machine(v.Newest).remove(ctx)
	for name := range v.Checkpoints {
		err = errors.Join(err, v.removeCheckpoint(ctx, name))
	}
	return response{}, err
}

func (v *vm) show(ctx context.Context) response {
	shown := response{Status: done, Destroyed: v.Destroyed, Until: v.Until, Checkpoints: slices.Collect(maps.Values(v.Checkpoints))}
	if m := v.machine(v.Newest); m.alive() {
		paused, err := m.paused(ctx)
		if err != nil {
			return refuse(broken, "%v", err)
		}
		shown.Machine = &machine{Generation: v.Newest, Paused: paused}
	}
	return shown
}

func (v *vm) exec(ctx context.Context) response {
	m := v.machine(v.req.Generation)
	if !m.alive() { // msb would boot it afresh.
		return refuse(unknown, "generation %d does not run", v.req.Generation)
	}
	out, err := m.exec(ctx, v.req.Argv, v.req.Input)
	if err != nil {
		return refuse(broken, "%v", err)
	}
	return response{Status: done, Output: &out}
}
