package overlap

import (
	"context"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
)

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
