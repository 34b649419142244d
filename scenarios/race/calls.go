package race

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
)

var errNoReply = errors.New("the helper died, or its reply was lost or late")

func helperPoint(op providers.Op) Point { return Point{Step: "helper:" + string(op)} }

// call is the control plane's Caller. The helper is a task of its own, so it can outlive its
// caller, start late, or die at any step.
func (w *world) call(ctx context.Context, req providers.Request) (providers.Reply, error) {
	if w.current == nil {
		return w.host.call(req)
	}
	w.lastRequest[req.OperationID] = req
	caller, reply, err := w.current, providers.Reply{}, errNoReply
	helper := w.spawn(awaited, caller.sandbox, nil, func() {
		reply, err = w.exchange(req)
		w.current.at = Point{Step: helperPoint(req.Op).Step, After: true}
	})
	helper.at, caller.helper = helperPoint(req.Op), helper
	timeout := req.Deadline
	if req.Op.Mutates() {
		timeout = w.now.Add(policy.Timeout)
	}
	// The context's own deadline is on the real clock, and so is ignored.
	w.block(helper.at, func() bool {
		return helper.done || helper.actor == Orphan || errors.Is(ctx.Err(), context.Canceled)
	}, timeout)
	heard := helper.done && helper.actor == awaited
	if helper.actor, caller.helper = Orphan, nil; !heard {
		return providers.Reply{}, errNoReply
	}
	return reply, err
}

// exchange has the host answer a request, through any plant, and records it.
func (w *world) exchange(req providers.Request) (providers.Reply, error) {
	recorder := interposer.Interposer{
		Now: w.Now,
		Next: providers.CallerFunc(func(_ context.Context, req providers.Request) (providers.Reply, error) {
			req.Command = w.tamper(req.Allocation.Sandbox, req.Command)
			if w.plant.helper != nil {
				return w.plant.helper(w, req, w.host.call)
			}
			return w.host.call(req)
		}),
		OnExchange: func(e interposer.Exchange) {
			w.rec.Exchange(e)
			w.coverage.outcome(e)
		},
	}
	return recorder.Call(w.ctx, req)
}

// tamper lets a plant change a request on its way to the agent.
func (w *world) tamper(id providers.SandboxID, cmd providers.Command) providers.Command {
	var req agent.Request
	if w.plant.agent != nil && json.Unmarshal(cmd.Stdin, &req) == nil {
		w.plant.agent(w, w.sandbox(id), &req)
		cmd.Stdin, _ = json.Marshal(req)
	}
	return cmd
}

// overhear notes a handshake, and at once tries the credential that it replaced.
func (w *world) overhear(alloc providers.Allocation, gen providers.Generation, req agent.Request, stdout []byte) {
	var reply agent.Reply
	if req.Op != agent.OpEnrol && req.Op != agent.OpActivate || json.Unmarshal(stdout, &reply) != nil || reply.Error != nil {
		return
	}
	sb := w.sandbox(alloc.Sandbox)
	w.rec.Record(sb.id, history.Handshake{On: history.Compute{Allocation: alloc.ID, Generation: reply.Status.Generation}})
	stale := sb.credential
	sb.credential, w.changed = req.Credential, true
	if stale == "" || stale == req.Credential {
		return
	}
	exec := func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
		return w.host.exec(alloc, gen)(ctx, w.tamper(sb.id, cmd))
	}
	_, err := agent.Client{Exec: exec, Credential: stale}.List(w.ctx, "")
	w.rec.Record(sb.id, history.StaleCredential{Accepted: err == nil})
}

// probe sets a sandbox's status beside whether its guest would take work.
func (w *world) probe(sb *sandbox) {
	record := sb.record
	if !sb.exists() || sb.crashed || record.Allocation == nil || !record.Phase.Status().Settled() {
		return
	}
	_, err := agent.Client{Exec: w.host.exec(record.Allocation.Allocation, record.Generation), Credential: record.Credential}.List(w.ctx, "")
	w.rec.Record(sb.id, history.Probe{State: history.State(record.Phase.Status()), Answers: err == nil})
}

func (w *world) audit() {
	var a history.Audit
	w.host.audit(&a)
	for _, sb := range w.sandboxes {
		if sb.exists() {
			a.Sandboxes = append(a.Sandboxes, sb.id)
		}
		if sb.exists() && sb.record.Allocation != nil {
			a.Unreleased = append(a.Unreleased, sb.record.Allocation.ID)
		}
	}
	w.rec.Record("", a)
	w.changed = false
}
