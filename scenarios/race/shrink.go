package race

import (
	"context"
	"slices"
)

// A schedule with more than shortEnough actions and faults is worth the cost of trying long stretches.
const (
	shortEnough  = 7
	shortStretch = 4
	longStretch  = 40
)

// shrinker looks for a smaller schedule that breaks the same invariant. It works on the moves, and
// not on rapid's bits: there, dropping one choice changes the meaning of all that follow.
type shrinker struct {
	ctx   context.Context
	model *Model
	best  Result
	err   error
}

// Shrink returns the smallest failure that it finds. On an error, that is the best so far.
func (m *Model) Shrink(ctx context.Context, failure Result) (Result, error) {
	s := &shrinker{ctx: ctx, model: m, best: failure}
	// A replay also puts the turns of actors on the timeline.
	if !s.try(failure.Schedule) {
		return failure, s.err
	}
	for _, name := range sandboxNames {
		s.tryMoves(slices.DeleteFunc(s.moves(), func(m Move) bool { return m.Sandbox == name }))
	}
	for progress := true; progress; {
		progress = s.dropStretches(shortStretch)
		progress = s.mergeWaits() || progress
		progress = s.simplify() || progress
		if !progress && s.best.Schedule.Length() > shortEnough {
			progress = s.dropStretches(longStretch)
		}
	}
	return s.best, s.err
}

func (s *shrinker) moves() []Move { return slices.Clone(s.best.Schedule.Moves) }

func (s *shrinker) try(candidate Schedule) bool {
	if s.err != nil || len(candidate.Moves) == 0 {
		return false
	}
	var result Result
	result, s.err = s.model.replay(s.ctx, candidate, !s.best.early)
	better := s.err == nil && result.Violation != nil && result.Violation.Invariant.Number == s.best.Violation.Invariant.Number
	if better {
		s.best = result
	}
	return better
}

func (s *shrinker) tryMoves(moves []Move) bool {
	candidate := s.best.Schedule
	candidate.Moves = moves
	return !slices.Equal(moves, s.best.Schedule.Moves) && s.try(candidate)
}

// dropStretches removes stretches of moves, long ones first and from the end. Those up to short are
// tried at every place, because a fault often goes only together with all that recovers from it.
func (s *shrinker) dropStretches(short int) (progress bool) {
	for size := max(len(s.moves())/2, short); size > 0; {
		stride := 1
		if size > short {
			stride = size / 2
		}
		for end := len(s.moves()); end >= size; {
			if s.tryMoves(slices.Delete(s.moves(), end-size, end)) {
				progress, end = true, end-size
			} else {
				end -= stride
			}
		}
		size = min(size-1, max(size/2, short))
	}
	return progress
}

// mergeWaits adds each wait to the one before it.
func (s *shrinker) mergeWaits() (progress bool) {
	later := -1
	for i := len(s.moves()) - 1; i >= 0; i-- {
		if moves := s.moves(); moves[i].Do == Wait {
			if later >= 0 {
				moves[i].For += moves[later].For
				progress = s.tryMoves(slices.Delete(moves, later, later+1)) || progress
			}
			later = i
		}
	}
	return progress
}

// simpler lists ways to make a move plainer. Each leads one way only, so shrinking ends.
var simpler = []func(*Move){
	func(m *Move) { m.Hold, m.Slow = false, false },
	func(m *Move) { m.Hold = false },
	func(m *Move) { m.To, m.Skip = Point{}, 0 },
	func(m *Move) { m.Skip = 0 },
	func(m *Move) { m.Nth = 0 },
	func(m *Move) {
		if m.Do == LoseLease || m.Do == Switch {
			m.Do = Restart
		}
	},
}

func (s *shrinker) simplify() (progress bool) {
	for i := range s.moves() {
		for _, change := range simpler {
			moves := s.moves()
			change(&moves[i])
			progress = s.tryMoves(moves) || progress
		}
	}
	if candidate := s.best.Schedule; candidate.Capacity != 0 {
		candidate.Capacity = 0
		progress = s.try(candidate) || progress
	}
	if candidate := s.best.Schedule; candidate.Backend != "" {
		candidate.Backend = ""
		progress = s.try(candidate) || progress
	}
	return progress
}
