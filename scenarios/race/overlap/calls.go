package overlap

import (
	"context"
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
