package race

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// progressBound is how long, on the virtual clock, sandboxes may take to come to rest once faults stop.
const progressBound = time.Hour

// end stops all faults, and then asks of each sandbox what its owner would: that it comes to rest,
// runs an input with its files and history intact, and can be deleted without a trace.
func (w *world) end() {
	w.note("", "%sfaults stop", endingPrefix)
	for _, sb := range w.sandboxes {
		sb.armed = nil
	}
	if !w.calm() {
		return
	}
	for _, sb := range w.sandboxes {
		if !w.attemptEnds(sb) {
			return
		}
	}
	// Those with an allocation go first, and make room for the others.
	for _, allocated := range []bool{true, false} {
		for _, sb := range w.sandboxes {
			if sb.exists() && (sb.record.Allocation != nil || !allocated) && !w.useUp(sb) {
				return
			}
		}
	}
	w.audit()
}

// calm lets everything run, and time pass, until all sandboxes are at rest or the bound is reached.
func (w *world) calm() bool {
	busy := func(sb *sandbox) bool {
		return sb.exists() && (!sb.record.Phase.Status().Settled() || sb.record.Pending() > 0)
	}
	defer w.rec.Record("", history.Settled{})
	for bound := w.now.Add(progressBound); w.now.Before(bound); {
		if !w.settle() {
			w.rec.Record("", history.Stuck{What: fmt.Sprintf("the control plane took %d steps without coming to rest", maxSteps)})
			return false
		}
		if len(w.tasks) == 0 && !slices.ContainsFunc(w.sandboxes, busy) {
			return true
		}
		wait, ok := w.untilNext()
		if !ok {
			break
		}
		w.advance(wait)
	}
	return false
}

// attemptEnds is for a sandbox in Error: no failure may leave an admission open for good.
func (w *world) attemptEnds(sb *sandbox) bool {
	a := sb.record.Attempt
	if !sb.exists() || a == nil || sb.record.Phase != api.PhaseError {
		return true
	}
	req, sent := w.lastRequest[a.ID]
	if !sent {
		return true
	}
	req.ObserveOnly, req.Deadline = true, w.now.Add(policy.Timeout)
	var reply providers.Reply
	var err error
	w.spawn(Orphan, sb.name, nil, func() { reply, err = w.exchange(req) })
	w.settle()
	if err != nil || reply.Error != nil && errors.Is(reply.Error, providers.ErrUnconfirmed) {
		w.rec.Record(sb.id, history.Stuck{What: fmt.Sprintf("%s %s of %s is left open for good", a.Op, a.ID, sb.id)})
		return false
	}
	return true
}

func (w *world) useUp(sb *sandbox) bool {
	do := func(verb Verb) bool {
		m := Move{Do: verb, Sandbox: sb.name}
		w.note("", "%s%s", endingPrefix, m)
		w.ask(sb, m)
		return w.calm()
	}
	stuck := func(what string) bool {
		w.rec.Record(sb.id, history.Stuck{What: fmt.Sprintf("%s %s, though faults have stopped (%s: %v)", sb.id, what, sb.record.Phase, sb.record.Cause)})
		return false
	}
	// Damage and crashes from before come to light only now, and each costs a try.
	const tries = 6
	for try, completed := 0, sb.completed; sb.completed == completed; try++ {
		record, verb := sb.record, Input
		if record.Doomed || record.InitSent && !record.Initialized && record.Phase != api.PhaseRunning {
			break
		}
		if record.Phase == api.PhaseError || record.Phase == api.PhaseStopped && !record.OnDemand {
			verb = Start
		} else if record.Explicit {
			verb = Resume
		}
		if try == tries {
			return stuck("cannot run an input")
		}
		if !do(verb) || !w.attemptEnds(sb) {
			return false
		}
	}
	w.probe(sb)
	turns, err := w.db.Queue(w.ctx, sb.id, 0)
	var listed history.Listed
	for _, turn := range turns {
		listed.Inputs = append(listed.Inputs, turn.Key)
	}
	w.rec.Record(sb.id, listed)
	w.trouble = errors.Join(w.trouble, err)
	return do(Delete) && (sb.deleted || stuck("cannot be deleted"))
}
