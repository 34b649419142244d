package overlap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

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
