package overlap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers"
)

// attempt is one operation ID. Its event is complete once it has an outcome.
type attempt struct {
	event
	label string
	// answered says that event has a reply. That is replaced only if it is not final.
	answered bool
	// refused is how a send of it was refused out of hand, if one was.
	refused providers.Code
	// by is the call that gave it.
	by *call
	// sends are the calls that asked for it to be carried out.
	sends []*call
	// stuck says that it was observed as unconfirmed while no helper was at work.
	stuck bool
}

// call is one run of the helper.
type call struct {
	name    string
	number  int
	req     providers.Request
	attempt *attempt
	// traced is nil for a call that runs by itself, and has ended already.
	traced *points.Call
	state  points.State
	// goal is where it is going, and move the index of the move that said so, or -1.
	goal func(points.Point) bool
	move int
	// shown counts its points that are on the timeline.
	shown         int
	killed, heard bool
	reply         providers.Reply
	err           error
}

func (c *call) live() bool { return c.state != points.Ended }

func (c *call) unanswered() bool { return c.live() && !c.killed }

func (c *call) release() {
	if c.traced != nil {
		c.traced.Release()
	}
}

// request is an operation as a caller would ask for it now.
func (s *Sandbox) request(op providers.Op) providers.Request {
	in := s.target.Install
	req := providers.Request{Op: op, Allocation: s.Allocation}
	switch op {
	case providers.OpCreate, providers.OpResume:
		if s.highest++; op == providers.OpCreate && s.target.model.Traits.GenerationsFromZero {
			req.Generation = 1 // Package bridge counts from the one that was created.
		} else {
			req.Generation = s.highest
		}
		req.Spec = in.Spec
	case providers.OpSuspend:
		req.Generation, req.Spec = s.current, in.Spec
	case providers.OpThaw, providers.OpKillCompute, providers.OpInspectCompute, providers.OpRunCommand:
		req.Generation = s.current
	case providers.OpRenew:
		req.ExpiresAt = time.Now().Add(24*time.Hour + time.Duration(s.clock)*time.Second).Truncate(time.Second)
	}
	if op == providers.OpResume || op == providers.OpDeleteSnapshot {
		req.Snapshot = s.snapshot
	}
	return req
}

// possible reports whether a caller knows enough to ask for an operation.
func (s *Sandbox) possible(op providers.Op) bool {
	switch {
	case op.NeedsSuspension() && !s.target.model.Suspension:
		return false
	case op == providers.OpResume || op == providers.OpDeleteSnapshot:
		return s.snapshot.ID != ""
	}
	return s.current > 0 || op == providers.OpCreate || op == providers.OpKill
}

func (s *Sandbox) newAttempt(op providers.Op, label string) *attempt {
	a := &attempt{label: label, event: event{name: strings.TrimSpace(string(op) + " " + label), from: s.tick(), req: s.request(op)}}
	// With a digit in it, another attempt's ID drops out of a point's name.
	a.req.OperationID = providers.OperationID("op0" + providers.NewID())
	if (op == providers.OpCreate || op == providers.OpResume) && s.state != Running && s.state != Restored {
		s.current = a.req.Generation
	}
	s.attempts = append(s.attempts, a)
	return a
}

func (s *Sandbox) observation(a *attempt) providers.Request {
	req := a.req
	req.ObserveOnly, req.AsOperator = true, s.target.model.Traits.NeedsOperator && a.stuck
	return req
}

// begin starts a call. Unless it has to be followed, it also runs it to its end.
func (s *Sandbox) begin(ctx context.Context, c *call, follow bool) {
	if a := c.attempt; a != nil && !c.req.ObserveOnly {
		a.sends, a.answered = append(a.sends, c), a.answered && final(a.code())
	}
	c.req.Deadline = time.Now().Add(s.target.patience)
	client := s.target.client
	if follow || s.detailed || s.othersLive(c) {
		client.Timeout = 24 * time.Hour // A call that is held is not late.
		c.traced = points.Start(s.target.context(ctx), providers.CallerFunc(client.Do), c.req, s.target.scope)
	} else {
		client.Timeout, c.state = s.wait(), points.Ended
		c.reply, c.err = client.Do(s.target.context(ctx), c.req)
	}
	s.calls = append(s.calls, c)
}

func (s *Sandbox) othersLive(c *call) bool {
	return slices.ContainsFunc(s.calls, func(other *call) bool { return other != c && other.live() })
}

// ask makes a call that no move names, and sees it to its reply.
func (s *Sandbox) ask(ctx context.Context, a *attempt, req providers.Request) (*call, error) {
	c := &call{name: string(req.Op), req: req, attempt: a, move: -1}
	if a != nil {
		c.name = a.name
	}
	if req.AsOperator {
		c.name = "an operator at " + c.name
	} else if req.ObserveOnly {
		c.name = "observing " + c.name
	}
	s.begin(ctx, c, false)
	if err := s.advance(ctx, c); err != nil || !c.live() {
		return c, err
	}
	return c, s.finishCalls(ctx)
}

// advance moves a call towards its goal. Calls that wait get a turn at each of its key points, so that
// they overtake it as soon as they can.
func (s *Sandbox) advance(ctx context.Context, c *call) error {
	for {
		waiters := slices.DeleteFunc(slices.Clone(s.calls), func(w *call) bool { return w == c || w.state != points.Waiting || w.killed })
		paused, err := s.step(ctx, c, len(waiters) > 0)
		for _, w := range waiters {
			if err == nil && w.state == points.Waiting {
				_, err = s.step(ctx, w, false)
			}
		}
		if err != nil || !paused {
			return err
		}
	}
}

// step runs a call to its goal or, with pause, to an earlier key point, which it then reports.
func (s *Sandbox) step(ctx context.Context, c *call, pause bool) (paused bool, _ error) {
	if !c.live() {
		return false, s.hear(ctx, c)
	}
	yield, goal, was := c.killed || s.othersLive(c), c.goal, c.state
	arrived := make(chan struct{}, 1)
	bounded, cancel := context.WithTimeout(ctx, s.wait())
	defer cancel()
	if goal == nil && !yield && !s.detailed {
		c.traced.Release()
	}
	c.state = c.traced.Run(bounded, func(p points.Point) bool {
		if goal != nil && goal(p) {
			arrived <- struct{}{}
			return true
		}
		return pause && p.Key
	}, yield)
	s.showSteps(c)
	at, _ := c.traced.At()
	switch {
	case c.state == points.Ended && c.killed:
		brief, cancel := context.WithTimeout(ctx, s.wait()/5)
		defer cancel()
		c.traced.AwaitRuntime(brief)
		s.say("%s has left no orphan that is still at work", c.name)
	case c.state == points.Ended:
		c.reply, c.err = c.traced.Reply()
		return false, s.hear(ctx, c)
	case c.state == points.Held && len(arrived) == 0:
		return true, nil
	case c.state == points.Held:
		if c.goal = nil; c.move >= 0 {
			s.moves[c.move].To = at.String()
		}
		s.say("%s is held %s", c.name, at)
	case bounded.Err() != nil && !yield:
		return false, unlessCutShort(ctx, answers.broken("%s hangs%s", c.name, lastStep(c)))
	case was != points.Waiting && at.Step != "":
		s.waited = true
		s.say("%s waits at %s", c.name, at.Step)
	}
	return false, context.Cause(ctx)
}

// unlessCutShort keeps the end of the run from counting as a violation.
func unlessCutShort(ctx context.Context, v *Violation) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return v
}

func lastStep(c *call) string {
	if passed := c.traced.Passed(); len(passed) > 0 {
		return ", at or after " + passed[len(passed)-1].Step
	}
	return ""
}

// finishCalls runs every call to its reply. Orphans move only if a call waits for them.
func (s *Sandbox) finishCalls(ctx context.Context) error {
	for orphans := false; slices.ContainsFunc(s.calls, (*call).unanswered); {
		progress := false
		for _, c := range s.calls {
			if c.live() && c.killed == orphans {
				c.goal = nil
				if err := s.advance(ctx, c); err != nil {
					return err
				}
				progress = progress || !c.live()
			}
		}
		if !progress && orphans {
			return s.releaseAll(ctx)
		}
		orphans = !progress
	}
	return nil
}

// releaseAll is for calls that all seem to wait: they may only be slow.
func (s *Sandbox) releaseAll(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, s.wait())
	defer cancel()
	for _, c := range s.calls {
		c.release()
	}
	for _, c := range s.calls {
		if c.live() && c.traced.Run(bounded, points.Nowhere, false) != points.Ended {
			return unlessCutShort(ctx, answers.broken("%s hangs%s", c.name, lastStep(c)))
		} else if _, err := s.step(ctx, c, false); err != nil {
			return err
		}
	}
	return nil
}

// hear takes in what an ended call has said, once.
func (s *Sandbox) hear(ctx context.Context, c *call) error {
	if c.heard || c.killed {
		return nil
	}
	c.heard = true
	_, silent := errors.AsType[*providers.NoReplyError](c.err)
	switch owner := providers.OwnerOf(c.err); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case owner != "" && !owner.IsTarget() && (!s.failed || c.reply.Error == nil): // A helper cannot know who failed its runtime.
		return c.err
	case silent && c.traced != nil && time.Now().After(c.req.Deadline):
		// It was held past its deadline, at which it may end itself or be ended.
		s.say("%s ends without a reply, past its deadline", c.name)
		s.lose(c)
		return nil
	case silent || c.err != nil && c.reply.Error == nil:
		return answers.broken("%s: %v", c.name, c.err)
	}
	s.failed = s.failed || time.Now().After(c.req.Deadline) // It may have given up half-way.
	s.say("%s replies: %s", c.name, outcome(c.reply))
	if c.attempt == nil {
		return nil
	}
	return s.record(c)
}

// lose notes that a call's helper has died.
func (s *Sandbox) lose(c *call) {
	c.killed, c.reply, s.killed = true, providers.Reply{}, true
}

// record takes a reply for its attempt's outcome, or compares it with that.
func (s *Sandbox) record(c *call) error {
	a, said := c.attempt, event{reply: c.reply}
	switch code := said.code(); {
	case code == providers.ErrUnconfirmed || code == providers.ErrRecoveryFailed:
		a.stuck = a.stuck || c.req.ObserveOnly && !slices.ContainsFunc(s.calls, (*call).unanswered)
		return nil
	case a.answered && final(a.code()):
		if final(code) && !sameOutcome(a.reply, c.reply) {
			return oneOutcome.broken("%s ended as %q for %s, and as %q for %s", a.name, outcome(a.reply), a.by.name, outcome(c.reply), c.name)
		}
		return nil
	case !final(code):
		// A refusal out of hand says nothing of what another call does, or has done.
		alone := !c.req.ObserveOnly && len(a.sends) == 1
		confirmed := c.req.ObserveOnly && (code == a.refused || code == providers.ErrNotFound && a.req.Op != providers.OpCreate)
		if !c.req.ObserveOnly {
			a.refused = code
		}
		if !alone && !confirmed || slices.ContainsFunc(a.sends, (*call).unanswered) {
			return nil
		}
	}
	a.reply, a.by, a.to, a.answered = c.reply, c, s.tick(), true
	if c.reply.Error == nil && c.reply.Snapshot != nil && a.req.Op == providers.OpSuspend {
		s.snapshot = *c.reply.Snapshot
	}
	if c.reply.Error == nil && c.reply.Compute != nil {
		s.pids = append(s.pids, c.reply.Compute.PIDs...)
	}
	return nil
}

func sameOutcome(a, b providers.Reply) bool {
	switch {
	case a.Error != nil || b.Error != nil:
		return a.Error != nil && b.Error != nil && a.Error.Code == b.Error.Code
	case a.Snapshot != nil && b.Snapshot != nil:
		return a.Snapshot.ID == b.Snapshot.ID && a.Snapshot.Seal == b.Snapshot.Seal
	}
	return true
}

func outcome(reply providers.Reply) string {
	switch {
	case reply.Error != nil:
		return reply.Error.Error()
	case reply.Snapshot != nil:
		return fmt.Sprintf("the snapshot %s, sealed %.12s", reply.Snapshot.ID, reply.Snapshot.Seal)
	case reply.Compute != nil:
		return fmt.Sprintf("generation %d is %s", reply.Compute.Generation, reply.Compute.State)
	case reply.Info != nil:
		return fmt.Sprintf("%d computes, %d snapshots", len(reply.Info.Computes), len(reply.Info.Snapshots))
	}
	return "done"
}
