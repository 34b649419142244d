package overlap

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Replay runs a schedule on a new sandbox.
func (t *Target) Replay(ctx context.Context, s Schedule) (Result, error) {
	return t.run(ctx, s.Moves, manner{detailed: true})
}

func (t *Target) run(ctx context.Context, moves []Move, m manner) (Result, error) {
	s, err := t.newSandbox(m)
	if err != nil {
		return Result{}, err
	}
	return s.conclude(ctx, s.play(ctx, moves))
}

// conclude ends the life of a sandbox whose last moves came to err.
func (s *Sandbox) conclude(ctx context.Context, err error) (Result, error) {
	if err == nil {
		err = s.end(ctx)
	}
	result, trouble := s.result(err)
	if err != nil {
		trouble = errors.Join(trouble, s.discard(ctx))
	}
	return result, trouble
}

// rounds splits moves after each Settle.
func rounds(moves []Move) (all [][]Move) {
	for len(moves) > 0 {
		end := slices.IndexFunc(moves, func(m Move) bool { return m.Do == Settle }) + 1
		if end == 0 {
			end = len(moves)
		}
		all, moves = append(all, moves[:end]), moves[end:]
	}
	return all
}

// shrinker looks for fewer moves that break the same rule.
type shrinker struct {
	ctx    context.Context
	target *Target
	until  time.Time
	best   Result
	err    error
}

// shrink returns the smallest form of a failure that it finds in time, and whether that was seen to
// fail again with full patience. It works on moves, as package race does.
func (t *Target) shrink(ctx context.Context, failure Result, limit time.Duration) (_ Result, reproduced bool, _ error) {
	s := &shrinker{ctx: ctx, target: t, until: time.Now().Add(limit), best: failure}
	// The guest has served many rounds, of which one is usually to blame.
	all := rounds(failure.Schedule.Moves)
	for i := len(all) - 1; i >= 0 && len(all) > 1 && !s.try(all[i]); i-- {
	}
	for i := range slices.Backward(rounds(s.moves())) {
		if all := rounds(s.moves()); len(all) > 1 && i < len(all) {
			s.try(slices.Concat(slices.Delete(all, i, i+1)...))
		}
	}
	for i := range slices.Backward(s.moves()) {
		if moves := s.moves(); i < len(moves) && (moves[i].Do != Settle || i < len(moves)-1) && !s.try(slices.Delete(moves, i, i+1)) {
			s.simplify(i)
		}
	}
	for _, candidate := range []Result{s.best, s.best, failure} {
		if s.err != nil {
			break
		}
		var again Result
		if again, s.err = t.Replay(ctx, candidate.Schedule); again.Violation != nil {
			return again, true, s.err
		}
	}
	return failure, false, s.err
}

func (s *shrinker) moves() []Move { return slices.Clone(s.best.Schedule.Moves) }

func (s *shrinker) try(moves []Move) bool {
	if s.err != nil || time.Now().After(s.until) {
		return false
	}
	var result Result
	result, s.err = s.target.run(s.ctx, moves, manner{hasty: true})
	better := s.err == nil && result.Violation != nil && result.Violation.Rule == s.best.Violation.Rule
	if better {
		s.best = result
	}
	return better
}

// simplify lets a call run through, if it need not be held.
func (s *shrinker) simplify(i int) {
	moves := s.moves()
	m := moves[i]
	if m.To != "" && !slices.ContainsFunc(moves[i+1:], func(later Move) bool { return later.Call == m.Call && later.Do != Run }) {
		moves[i].To = ""
		s.try(moves)
	}
}
