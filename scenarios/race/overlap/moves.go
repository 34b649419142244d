package overlap

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
)

// play makes moves, and then settles the sandbox. The error is a *Violation, or trouble.
func (s *Sandbox) play(ctx context.Context, moves []Move) error {
	for _, m := range moves {
		if err := s.apply(ctx, m); err != nil {
			return err
		}
	}
	return s.apply(ctx, Move{Do: Settle})
}

func (s *Sandbox) apply(ctx context.Context, m Move) error {
	if m.Do == Reach {
		if err := s.apply(ctx, Move{Do: Settle}); err != nil {
			return err
		}
	}
	c := s.call(m.Call)
	if !s.applies(m, c) {
		if m.Do != Settle {
			s.missed = append(s.missed, m)
		}
		return nil
	}
	// A move is saved with the point that it came to, if it comes to one.
	saved := m
	saved.To, saved.keys, saved.others = "", 0, 0
	s.moves = append(s.moves, saved)
	s.timeline = append(s.timeline, moveMark)
	switch s.open = s.open || m.Do != Reach; m.Do {
	case Reach:
		return s.reach(ctx, m.State)
	case Settle:
		return s.settle(ctx)
	case Send, Observe:
		return s.start(ctx, m)
	case Run:
		return s.direct(ctx, c, m)
	case Kill:
		c.traced.Kill(ctx, m.Alone)
		s.lose(c)
		c.goal, c.state = nil, points.Held
		if !c.traced.Orphans() {
			c.state = points.Ended
		}
		return nil
	case Fail:
		return s.fail(ctx, c)
	}
	s.Rand = rand.New(rand.NewPCG(m.Seed, 0))
	_, err := s.own(ctx, m.Action, s.target.Own.Actions[m.Action])
	return err
}

func (s *Sandbox) call(number int) *call {
	if i := slices.IndexFunc(s.calls, func(c *call) bool { return c.number == number }); i >= 0 && number > 0 {
		return s.calls[i]
	}
	return nil
}

func (s *Sandbox) attempt(label string) *attempt {
	if i := slices.IndexFunc(s.attempts, func(a *attempt) bool { return a.label == label }); i >= 0 && label != "" {
		return s.attempts[i]
	}
	return nil
}

func (s *Sandbox) applies(m Move, c *call) bool {
	switch m.Do {
	case Reach:
		return s.canReach(m.State)
	case Settle:
		return s.open
	case Send, Observe:
		a := s.attempt(m.Attempt)
		return c == nil && s.possible(m.Op) && (a == nil || a.req.Op == m.Op)
	case Run:
		return c != nil && c.live()
	case Kill, Fail:
		return c != nil && c.live() && !c.killed
	}
	return s.target.Own.Actions[m.Action] != nil
}

func (s *Sandbox) start(ctx context.Context, m Move) error {
	c := &call{name: fmt.Sprint("call ", m.Call), number: m.Call}
	if m.Op.Mutates() {
		if c.attempt = s.attempt(m.Attempt); c.attempt == nil {
			c.attempt = s.newAttempt(m.Op, m.Attempt)
		}
		if c.req = c.attempt.req; m.Do == Observe {
			c.req = s.observation(c.attempt)
		}
	} else if c.req = s.request(m.Op); m.Op == providers.OpRunCommand {
		c.req.Command = ping
	}
	s.begin(ctx, c, m.holds())
	if err := s.direct(ctx, c, m); err != nil {
		return err
	}
	return s.expectNoWaiting(ctx, c)
}

// ping is the cheapest command that a guest answers.
var ping = providers.Command{
	Argv:  []string{providers.GuestBinary, "call"},
	Stdin: fmt.Appendf(nil, `{"wire_version": %d, "op": %q}`, agent.WireVersion, agent.OpPing),
}

// direct gives a call the goal of the latest move, and moves it there.
func (s *Sandbox) direct(ctx context.Context, c *call, m Move) error {
	c.goal, c.move = nil, len(s.moves)-1
	if m.To != "" {
		c.goal = func(p points.Point) bool { return p.String() == m.To }
	} else if keys, others := m.keys, m.others; keys > 0 {
		c.goal = func(p points.Point) bool {
			if keys == 0 {
				others--
			} else if p.Key {
				keys--
			}
			return keys == 0 && (others == 0 || p.Kind == points.Reply)
		}
	}
	err := s.advance(ctx, c)
	if c.goal != nil && !c.live() {
		s.missed = append(s.missed, m)
	}
	return err
}

func (s *Sandbox) fail(ctx context.Context, c *call) error {
	if at, _ := c.traced.At(); c.state != points.Held || at.Kind != points.Runtime {
		c.goal, c.move = func(p points.Point) bool { return p.Kind == points.Runtime }, -1
		if err := s.advance(ctx, c); err != nil {
			return err
		}
	}
	if c.state != points.Held || !c.traced.FailRuntime(ctx) {
		s.missed = append(s.missed, Move{Do: Fail, Call: c.number})
		return nil
	}
	s.failed = true
	return s.advance(ctx, c)
}

// expectNoWaiting lets a read or an observation go on by itself, if it waits while all that holds it
// up is an attempt's runtime. A helper may well lock its records for a moment, and so it is not judged elsewhere.
func (s *Sandbox) expectNoWaiting(ctx context.Context, c *call) error {
	others := slices.DeleteFunc(slices.Clone(s.calls), func(other *call) bool { return other == c || !other.live() })
	if c.state != points.Waiting || c.attempt != nil && !c.req.ObserveOnly || s.target.model.Traits.WaitsForLock || len(others) != 1 || s.killed {
		return nil
	}
	holder := others[0]
	if at, _ := holder.traced.At(); at.Kind != points.Runtime || holder.attempt == nil || holder.req.ObserveOnly {
		return nil
	}
	c.traced.Release()
	bounded, cancel := context.WithTimeout(ctx, s.wait()/2)
	defer cancel()
	if c.traced.Run(bounded, points.Nowhere, false) != points.Ended {
		return unlessCutShort(ctx, noWaiting.broken("%s waits for %s, and the helper does not declare waits_for_lock", c.name, holder.name))
	}
	_, err := s.step(ctx, c, false)
	return err
}
