package overlap

import (
	"context"

	"github.com/wakeproof/wakeproof/providers"
)

func (s *Sandbox) canReach(want State) bool {
	return s.state != spent && (want != Nothing || s.state == Nothing) && (s.target.model.Suspension || want == Nothing || want == Running)
}

// route is the operation that leads from one state towards another, and where it leads.
func (m model) route(from, to State) (providers.Op, State) {
	switch {
	case from == Nothing:
		return providers.OpCreate, Running
	case from == Running:
		return providers.OpSuspend, Suspended
	case from == Suspended:
		return providers.OpResume, Restored
	case to == Suspended && !m.freezes():
		return providers.OpKillCompute, Suspended
	}
	return providers.OpDeleteSnapshot, Running
}

func (s *Sandbox) reach(ctx context.Context, want State) error {
	for s.state != want {
		op, next := s.target.model.route(s.state, want)
		// The guest says who it is before anything can have happened to it.
		if op == providers.OpSuspend && s.boot == "" {
			if err := s.expectSameGuest(ctx); err != nil {
				return err
			}
		}
		if err := s.insist(ctx, op, nil); err != nil {
			return err
		}
		s.state = next
	}
	return nil
}
