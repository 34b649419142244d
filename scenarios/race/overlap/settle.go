package overlap

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// errStuck ends a sandbox's life without a verdict: its helper needs an operator, and takes no orders from ours.
var errStuck = errors.New("an attempt waits for an operator")

// settle does what a caller does once faults stop, and judges what it finds.
func (s *Sandbox) settle(ctx context.Context) error {
	if err := runner.Sequence(ctx, s.finishCalls, s.observeAll, s.expectNoOperator, s.expectSourceKept); err != nil {
		return err
	}
	disturbed := s.attempts
	if err := s.closeRound(); err != nil {
		return err
	}
	// Whether a removal that failed has had any effect is not known until it has been repeated.
	outdated := false
	for _, a := range disturbed {
		op, code := a.req.Op, a.code()
		removes := op == providers.OpKill || op == providers.OpKillCompute || op == providers.OpDeleteSnapshot
		outdated = outdated || op == providers.OpSuspend && (code == providers.ErrCaptureFailed || code == providers.ErrSourceLost)
		if removes && code != "" && final(code) && (a.faulted || code != providers.ErrAttemptClosed) {
			if err := s.insist(ctx, op, func(req *providers.Request) { req.Generation, req.Snapshot = a.req.Generation, a.req.Snapshot }); err != nil {
				return err
			}
		}
	}
	if err := s.takeStock(ctx, outdated); err != nil {
		return err
	}
	if err := s.use(ctx); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.target.Own.Invariants)) {
		if _, err := s.own(ctx, name, s.target.Own.Invariants[name]); err != nil {
			return err
		}
	}
	return nil
}

// observeAll asks about each attempt until it has an outcome. Orphans move only after the first answers,
// since they can do the most harm then.
func (s *Sandbox) observeAll(ctx context.Context) error {
	var limit time.Time
	for pause := time.Duration(0); ; pause = min(2*pause+10*time.Millisecond, time.Second) {
		late := !limit.IsZero() && time.Now().After(limit)
		var open *attempt
		var last *call
		var answer providers.Reply
		for _, a := range s.attempts {
			for asked := false; !a.answered && (!asked || s.observation(a).AsOperator && !last.req.AsOperator); asked = true {
				var err error
				if last, err = s.ask(ctx, a, s.observation(a)); err != nil {
					return err
				}
			}
			if !a.answered && open == nil {
				open, answer = a, last.reply
			}
		}
		if err := s.finishOrphans(ctx); err != nil || open == nil {
			return err
		}
		switch {
		case s.target.model.Traits.NeedsOperator && (s.killed || s.failed) && (event{reply: answer}).code() == providers.ErrUnconfirmed && pause > 100*time.Millisecond:
			return errStuck
		case late:
			return settles.broken("%s never gets an outcome; the last answer was %s", open.name, outcome(answer))
		case limit.IsZero():
			limit = time.Now().Add(s.wait())
		}
		if err := runner.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (s *Sandbox) finishOrphans(ctx context.Context) error {
	for _, c := range s.calls {
		if c.goal = nil; c.live() {
			if err := s.advance(ctx, c); err != nil {
				return err
			}
		}
	}
	for _, c := range s.calls { // What still waits now is there to stay.
		c.release()
		c.state = points.Ended
	}
	return nil
}

// expectNoOperator holds a helper to its trait: an attempt may be left to an operator only if a helper
// has died, or if it or another has failed after dispatch.
func (s *Sandbox) expectNoOperator(context.Context) error {
	dispatchedInVain := func(a *attempt) bool {
		return final(a.code()) && !slices.Contains([]providers.Code{"", providers.ErrAttemptClosed, providers.ErrCheckpointUnusable}, a.code())
	}
	i := slices.IndexFunc(s.attempts, func(a *attempt) bool { return a.by.req.AsOperator })
	if i < 0 || s.killed || slices.ContainsFunc(s.attempts, dispatchedInVain) {
		return nil
	}
	return settles.broken("%s was left to an operator by a helper that lived, and ended as: %s", s.attempts[i].name, outcome(s.attempts[i].reply))
}

// expectSourceKept is for a helper that may lose a guest to its runtime's capture, which the model
// has to allow. It still must not be the one who ends the guest.
func (s *Sandbox) expectSourceKept(context.Context) error {
	if len(s.attempts) != 1 || s.failed {
		return nil
	}
	a := s.attempts[0]
	if lost := a.code() == providers.ErrSourceLost; !lost || len(a.sends) != 1 || !a.sends[0].killed {
		return nil
	}
	for _, p := range a.sends[0].traced.Passed() {
		if p.Ends != 0 && slices.Contains(s.pids, p.Ends) {
			return sourceKept.broken("%s ended a process of the guest with %s, and was left with no snapshot", a.name, p.Step)
		}
	}
	return nil
}

// closeRound gives the model the attempts, which all have their outcomes.
func (s *Sandbox) closeRound() error {
	// A helper that is to kill the allocation need not save its guest first.
	doomed := slices.ContainsFunc(s.attempts, func(a *attempt) bool { return a.req.Op == providers.OpKill })
	for _, a := range s.attempts {
		a.faulted = s.killed || s.failed
		a.mayLose = s.failed || s.killed && (doomed || s.target.model.CaptureEndsSource)
		s.events = append(s.events, &a.event)
	}
	s.round = round{}
	if v := s.target.model.judge(s.events); v != nil {
		return v
	}
	return nil
}

// tries is how often a caller asks for an operation before it gives up.
const tries = 3

// insist has an operation succeed, while nothing else is under way.
func (s *Sandbox) insist(ctx context.Context, op providers.Op, change func(*providers.Request)) error {
	var a *attempt
	for range tries {
		if a = s.newAttempt(op, ""); change != nil {
			change(&a.req)
		}
		if _, err := s.ask(ctx, a, a.req); err != nil {
			return err
		}
		if err := s.observeAll(ctx); err != nil {
			return err
		}
		if err := s.closeRound(); err != nil || a.code() == "" {
			return err
		}
	}
	return recovers.broken("%s fails %d times, with nothing in its way: %v", op, tries, a.reply.Error)
}
