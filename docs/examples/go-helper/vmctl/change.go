package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

var ticketForm = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// change acts on a ticket at most once: it admits it, checks it, dispatches it, and settles it.
func (v *vm) change(ctx context.Context, verb string) response {
	ticket := v.req.Ticket
	outcome, settled := v.Outcomes[ticket]
	switch {
	case !ticketForm.MatchString(ticket):
		return refuse(invalid, "%.80q cannot be a ticket", ticket)
	case settled:
		return outcome
	case v.Pending != nil && (v.Pending.Ticket == ticket || !v.req.Query):
		// The lock was free, so whoever admitted it is gone, and may have left anything behind.
		return refuse(stuck, "%s %s has no outcome; run vmctl repair", v.Pending.Verb, v.Pending.Ticket)
	case v.req.Query:
		return v.record(ticket, refuse(declined, "it was asked about before it arrived"))
	case v.Owner == "" && verb != "boot" && verb != "destroy":
		return refuse(unknown, "this lease was never used")
	}

	v.Pending = &pending{Ticket: ticket, Verb: verb, Generation: v.req.Generation}
	if err := v.save(); err != nil {
		return refuse(stuck, "%v", err)
	}
	if refusal := v.check(ctx, verb); refusal.Status != done {
		return v.settle(refusal) // Without this, the admission stays open, and the caller waits for ever.
	}
	v.Pending.Dispatched = true
	if verb == "boot" || verb == "restore" {
		v.Newest = v.req.Generation
	}
	if err := v.save(); err != nil {
		return refuse(stuck, "%v", err)
	}
	outcome, err := changes[verb](v, ctx)
	if err != nil {
		return v.undo(ctx, err)
	}
	outcome.Status = done
	return v.settle(outcome)
}

func (v *vm) settle(outcome response) response {
	ticket := v.Pending.Ticket
	v.Pending = nil
	return v.record(ticket, outcome)
}

func (v *vm) record(ticket string, outcome response) response {
	v.Outcomes[ticket] = outcome
	if err := v.save(); err != nil {
		return refuse(stuck, "%v", err)
	}
	return outcome
}

// check refuses what must not be dispatched.
func (v *vm) check(ctx context.Context, verb string) response {
	switch {
	case ctx.Err() != nil:
		return refuse(declined, "it had expired")
	case v.Destroyed && verb != "destroy" && verb != "stop" && verb != "forget":
		return refuse(declined, "the lease was destroyed")
	case verb == "boot" && v.Shape != shape{}:
		return refuse(declined, "the machine has booted already")
	case verb == "boot" && v.req.Generation != 0:
		return refuse(declined, "a machine boots as generation 0")
	case (verb == "checkpoint" || verb == "unpause") && !v.machine(v.req.Generation).alive():
		return refuse(declined, "generation %d does not run", v.req.Generation)
	case verb == "restore":
		return v.checkRestore(ctx)
	}
	return response{Status: done}
}

func (v *vm) checkRestore(ctx context.Context) response {
	c, known := v.Checkpoints[v.req.Checkpoint]
	switch {
	case v.req.Generation <= v.Newest:
		return refuse(declined, "generation %d was used before", v.req.Generation)
	case !known:
		return refuse(badCheckpoint, "there is no such checkpoint")
	case v.req.Shape != v.Shape:
		return refuse(badCheckpoint, "the checkpoint is of another size or image")
	case v.machine(v.Newest).alive():
		return refuse(declined, "generation %d still runs", v.Newest)
	}
	if _, err := os.Stat(c.Files[0]); errors.Is(err, fs.ErrNotExist) {
		return refuse(badCheckpoint, "%v", err)
	}
	if err := v.req.Runtime.verify(ctx, c); errors.Is(err, errDamaged) {
		return refuse(badCheckpoint, "%v", err)
	} else if err != nil {
		return refuse(declined, "%v", err)
	}
	if err := v.machine(v.Newest).remove(ctx); err != nil { // It may have crashed.
		return refuse(declined, "%v", err)
	}
	return response{Status: done}
}

// repair is the operator's verb. It ends what a change has left running, and takes the change back.
func (v *vm) repair(ctx context.Context) response {
	if v.Pending == nil {
		return response{Status: done}
	}
	if err := killMarked(ctx, v.ticketMark()); err != nil {
		return refuse(stuck, "%v", err)
	}
	if outcome := v.undo(ctx, errors.New("it was cut short")); outcome.Status == stuck {
		return outcome
	}
	return response{Status: done}
}

// undo settles the pending change as not made, unless its checkpoint is on record. Past its expiry
// it can do nothing, and the change stays stuck.
func (v *vm) undo(ctx context.Context, cause error) response {
	outcome, m := refuse(failed, "%v", cause), v.machine(v.Pending.Generation)
	c, recorded := v.Checkpoints[v.Pending.Ticket]
	var err error
	switch verb := v.Pending.Verb; {
	case !v.Pending.Dispatched:
		outcome.Status = declined
	case verb == "boot" || verb == "restore":
		err = m.remove(ctx)
	case verb == "checkpoint" && recorded:
		outcome, err = response{Status: done, Checkpoints: []checkpoint{c}}, m.remove(ctx)
	case verb == "checkpoint" && m.alive():
		if err = m.unpause(ctx); err == nil {
			err = removeTree(v.checkpointDir(v.Pending.Ticket))
		}
	case verb == "checkpoint":
		outcome.Status, err = machineLost, errors.Join(m.remove(ctx), removeTree(v.checkpointDir(v.Pending.Ticket)))
	}
	if err != nil {
		return refuse(stuck, "%v; and taking it back: %v", cause, err)
	}
	return v.settle(outcome)
}

func (v *vm) checkpointDir(name string) string { return filepath.Join(v.req.Lease.CheckpointDir, name) }

// ticketMark is in the environment of every process that the pending change starts.
func (v *vm) ticketMark() string {
	return fmt.Sprintf("VMCTL_TICKET=%s/%s", v.req.Lease.Dir, v.Pending.Ticket)
}
