package overlap

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/wakeproof/wakeproof/providers"
)

// belief is what the contract lets a caller conclude. An attempt that failed half-way leaves a maybe.
type belief uint8

const (
	no belief = iota
	maybe
	yes
)

func (b belief) doubted() belief { return min(b, maybe) }

// allocation is the model's state.
type allocation struct {
	created bool
	ended   belief
	// runs is about the compute of this generation. There is no other.
	runs       belief
	generation providers.Generation
	// snapshots is copied before it is changed.
	snapshots map[providers.SnapshotID]belief
	// expires is zero if it is not known.
	expires time.Time
}

func (a allocation) equal(b allocation) bool {
	return a.created == b.created && a.ended == b.ended && a.runs == b.runs && a.generation == b.generation &&
		a.expires.Equal(b.expires) && maps.Equal(a.snapshots, b.snapshots)
}

func (a *allocation) setSnapshot(id providers.SnapshotID, b belief) {
	next := map[providers.SnapshotID]belief{}
	maps.Copy(next, a.snapshots)
	if next[id] = b; b == no {
		delete(next, id)
	}
	a.snapshots = next
}

func (a *allocation) doubtSnapshots() {
	for id := range a.snapshots {
		a.setSnapshot(id, maybe)
	}
}

// event is an attempt from its first call to its outcome, or a get_info while nothing is under way.
type event struct {
	name     string
	from, to int64
	req      providers.Request
	reply    providers.Reply
	// faulted says that a helper was killed or a runtime failed meanwhile, and mayLose that this excuses a lost source.
	faulted, mayLose bool
}

func (e event) code() providers.Code {
	if e.reply.Error == nil {
		return ""
	}
	return e.reply.Error.Code
}

// model is the contract, for a helper with these capabilities. It demands no success: the contract
// lets any attempt be closed or fail. It says what must then be true.
type model struct{ providers.Capabilities }

func (m model) freezes() bool { return m.Retention == providers.RetainMemory }

// judge looks for an order of the events that keeps the contract, and that puts none before another
// which had ended when it began.
func (m model) judge(events []*event) *Violation {
	type progress struct {
		allocation
		depth int
	}
	var history []porcupine.Operation
	for _, e := range events {
		history = append(history, porcupine.Operation{Input: e, Call: e.from, Return: e.to})
	}
	// The objection to the order that came furthest is the one to tell.
	var objection *Violation
	deepest := -1
	if porcupine.CheckOperations(porcupine.Model{
		Init:  func() any { return progress{} },
		Equal: func(a, b any) bool { return a.(progress).equal(b.(progress).allocation) },
		Step: func(state, input, _ any) (bool, any) {
			p := state.(progress)
			v := m.step(&p.allocation, input.(*event))
			if p.depth++; v != nil && p.depth > deepest {
				objection, deepest = v, p.depth
			}
			return v == nil, p
		},
	}, history) {
		return nil
	}
	return objection
}

func (m model) step(a *allocation, e *event) *Violation {
	switch {
	case e.req.Op == providers.OpGetInfo:
		return m.look(a, e)
	case e.code() != "":
		return m.refusal(a, e)
	}
	if why := m.success(a, e); why != "" {
		return oneAtATime.broken("%s succeeded, though %s", e.name, why)
	}
	return nil
}

// success applies an attempt, or says why it cannot have succeeded.
func (m model) success(a *allocation, e *event) string {
	req := e.req
	exact := req.Generation == a.generation
	switch op := req.Op; {
	case a.ended == yes && (op == providers.OpCreate || op == providers.OpResume || op == providers.OpSuspend):
		return "the allocation was killed"
	case op == providers.OpCreate && a.created:
		return "another create had succeeded"
	case op == providers.OpResume && a.runs == yes:
		return fmt.Sprintf("generation %d ran", a.generation)
	case op == providers.OpResume && a.snapshots[req.Snapshot.ID] == no:
		return "its snapshot was deleted"
	case op == providers.OpSuspend && (!exact || a.runs == no):
		return fmt.Sprintf("generation %d did not run", req.Generation)
	case op == providers.OpCreate || op == providers.OpResume:
		a.created, a.runs, a.generation = true, yes, req.Generation
	case op == providers.OpSuspend:
		a.runs = no
		a.doubtSnapshots() // The workspace has moved on from them.
		a.setSnapshot(e.reply.Snapshot.ID, yes)
		return ""
	case op == providers.OpKill:
		*a = allocation{created: a.created, ended: yes}
	case op == providers.OpKillCompute && exact:
		a.runs = no
	case op == providers.OpDeleteSnapshot:
		a.setSnapshot(req.Snapshot.ID, no)
	case op == providers.OpRenew:
		a.expires = req.ExpiresAt
	}
	m.touchFrozen(a, e)
	return ""
}

// touchFrozen is for a helper whose snapshot is the paused compute itself.
func (m model) touchFrozen(a *allocation, e *event) {
	if op := e.req.Op; m.freezes() && (op == providers.OpResume || op == providers.OpThaw || op == providers.OpKillCompute) {
		if a.doubtSnapshots(); op != providers.OpKillCompute && a.runs == no && a.created && a.ended != yes {
			a.runs = maybe
		}
	}
}

func (m model) refusal(a *allocation, e *event) *Violation {
	req, code := e.req, e.code()
	runs := a.runs
	if req.Generation != a.generation {
		runs = no
	}
	switch {
	case code == providers.ErrCheckpointUnusable && a.snapshots[req.Snapshot.ID] == yes:
		return oneAtATime.broken("%s gave up a snapshot that nothing had touched: %v", e.name, e.reply.Error)
	case code == providers.ErrSourceLost && runs == yes && !e.mayLose:
		return sourceKept.broken("%s left neither a snapshot nor a guest: %v", e.name, e.reply.Error)
	case code == providers.ErrSourceLost && runs != no:
		a.runs = no
	}
	if code == providers.ErrSourceLost || code == providers.ErrCaptureFailed {
		a.doubtSnapshots()
	}
	// What removes or only records may have begun. A helper that was killed need not know that it had.
	if code == providers.ErrAttemptClosed && !e.faulted || !final(code) {
		return nil
	}
	switch req.Op {
	case providers.OpKill:
		a.ended, a.runs = max(a.ended, maybe), a.runs.doubted()
		a.doubtSnapshots()
	case providers.OpKillCompute:
		if runs == yes {
			a.runs = maybe
		}
	case providers.OpDeleteSnapshot:
		a.setSnapshot(req.Snapshot.ID, a.snapshots[req.Snapshot.ID].doubted())
	case providers.OpRenew:
		a.expires = time.Time{}
	}
	m.touchFrozen(a, e)
	return nil
}

// final reports whether a code is an attempt's outcome for good. The empty one is success.
func final(code providers.Code) bool {
	return slices.Contains([]providers.Code{
		"", providers.ErrAttemptClosed, providers.ErrCheckpointUnusable, providers.ErrRestoreFailed,
		providers.ErrCaptureFailed, providers.ErrSourceLost, providers.ErrAttemptFailed,
	}, code)
}

func (m model) look(a *allocation, e *event) *Violation {
	differs := func(format string, args ...any) *Violation {
		return oneAtATime.broken("by the outcomes, "+format, args...)
	}
	info := e.reply.Info
	if info == nil {
		if a.created && a.ended == no {
			return differs("the allocation exists, but get_info says %v", e.reply.Error)
		}
		return nil
	}
	listed := false
	for _, c := range info.Computes {
		switch {
		case c.State == providers.StateAbsent, m.freezes() && a.ended != yes && (c.State == providers.StatePaused || a.runs == maybe):
		case c.Generation != a.generation || a.runs == no:
			return differs("generation %d does not exist, but get_info lists it as %s", c.Generation, c.State)
		case c.State != providers.StateRunning && a.runs == yes:
			return differs("generation %d runs, but get_info lists it as %s", c.Generation, c.State)
		default:
			listed = true
		}
	}
	if a.runs == yes && !listed {
		return differs("generation %d runs, but get_info does not list it", a.generation)
	}
	for _, s := range info.Snapshots {
		if a.snapshots[s.ID] == no {
			return differs("the snapshot %s does not exist, but get_info lists it", s.ID)
		}
	}
	for id, exists := range a.snapshots {
		if exists == yes && !slices.ContainsFunc(info.Snapshots, func(s providers.Snapshot) bool { return s.ID == id }) {
			return differs("the snapshot %s exists, but get_info does not list it", id)
		}
	}
	switch {
	case a.ended == yes && !info.Ended:
		return differs("the allocation was killed, but get_info does not say that it has ended")
	case a.ended == no && info.Ended:
		return differs("the allocation was not killed, but get_info says that it has ended")
	case a.ended == no && !a.expires.IsZero() && !a.expires.Equal(info.ExpiresAt):
		return differs("the allocation expires at %s, but get_info says %s", a.expires, info.ExpiresAt)
	}
	return nil
}
