package overlap

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"
)

// Options say how to explore. It ends at the first failure, or at either bound that is set.
type Options struct {
	Seed      uint64
	Duration  time.Duration
	Schedules int
	// Extension is how much longer than Duration it may go on while Coverage lacks something.
	Extension time.Duration
	// Workers is how many sandboxes are explored side by side.
	Workers int
	// Found, if set, is told of a failure before it is shrunk.
	Found func(Result)
	// Progress, if set, is told after each schedule how many have run.
	Progress func(schedules int)
}

// Summary is what an exploration did. Each round counts as a schedule.
type Summary struct {
	Schedules int
	// Elapsed does not include the shrinking of Failure.
	Elapsed  time.Duration
	Coverage Coverage
	// Failure is shrunk, or nil. Reproduced says that it has failed again.
	Failure    *Result
	Reproduced bool
	// Flukes are the failures that a slow host can explain, and that did not come again.
	Flukes []Result
	// Stuck counts the schedules that could not be judged, since they wait for an operator.
	Stuck int
}

// Doubt says why an exploration without a Failure is no pass, or is nil.
func (s Summary) Doubt() error {
	if len(s.Flukes) > maxFlukes {
		return fmt.Errorf("%d failures did not come again when they were replayed, such as %w", len(s.Flukes), s.Flukes[0].Violation)
	}
	if lacks := s.Coverage.Lacks(); len(lacks) > 0 && s.Stuck > 0 {
		return fmt.Errorf("%d schedules ended in an attempt that as_operator did not settle, so it did not reach: %s", s.Stuck, strings.Join(lacks, "; "))
	} else if len(lacks) > 0 {
		return fmt.Errorf("it did not reach: %s", strings.Join(lacks, "; "))
	}
	return nil
}

const (
	maxFlukes = 2
	// roundsPerSandbox bounds what has to be shrunk, and how long a leak can go unnoticed.
	roundsPerSandbox = 10
	// Rounds are chosen from those of so many runs of the machine, which are drawn anew from time to time.
	machineRuns  = 2500
	redrawEvery  = 400
	shrinkLimit  = 5 * time.Minute
	settlingCost = 4
)

// Search is an exploration under way.
type Search struct {
	target *Target
	start  time.Time

	mu    sync.Mutex
	guide *guide
	Summary
	pool    []*plan
	random  *rand.Rand
	started int
	// failedDraw is what Check drew last, or when it failed.
	failedDraw string
	// halted keeps workers from starting rounds while a failure is looked into.
	halted sync.RWMutex
}

// NewSearch begins an exploration.
func (t *Target) NewSearch() *Search {
	return &Search{target: t, start: time.Now(), guide: newGuide(t), Summary: Summary{Coverage: Coverage{t, map[cell]int{}}}}
}

// Explore runs the rounds that promise the most, of those that rapid draws from the seed.
func (t *Target) Explore(ctx context.Context, opts Options) (Summary, error) {
	s := t.NewSearch()
	s.random = rand.New(rand.NewPCG(opts.Seed, 0))
	group, ctx := errgroup.WithContext(ctx)
	for range max(opts.Workers, 1) {
		group.Go(func() error {
			for !s.over(opts) {
				if err := s.live(ctx, opts, shrinkLimit, func(b *Sandbox, rounds int) *plan { return s.choose(opts, b, rounds) }); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	if s.Failure != nil { // It is worth having even if shrinking was cut short.
		return s.Summary, nil
	}
	s.Elapsed = time.Since(s.start)
	return s.Summary, err
}

// Check is a property for rapid.Check. It draws rounds and runs those that add something, so that
// a check which is repeated alone runs at least what it ran before. A failure is left in Summary, and returned.
func (s *Search) Check(ctx context.Context, rt *rapid.T, shrinkFor time.Duration) (failure *Result, _ error) {
	drawn := s.target.drawForCheck(rt)
	// rapid goes on to try other draws, but the moves have been shrunk already.
	if key := fmt.Sprintf("%#v", drawn); s.Failure != nil && key != s.failedDraw {
		return nil, nil
	} else if s.failedDraw = key; s.Failure != nil {
		return s.Failure, nil
	}
	plans := s.guide.sift(drawn)
	next := func(b *Sandbox, rounds int) (p *plan) {
		if len(plans) > 0 && rounds < roundsPerSandbox && b.canReach(plans[0].moves[0].State) {
			p, plans = plans[0], plans[1:]
		}
		return p
	}
	for len(plans) > 0 && s.Failure == nil {
		if err := s.live(ctx, Options{}, shrinkFor, next); err != nil {
			return nil, err
		}
	}
	return s.Failure, nil
}

// drawForCheck draws enough that rapid's 100 checks reach what Coverage demands.
func (t *Target) drawForCheck(rt *rapid.T) (drawn [][]Move) {
	const runs = 6
	for range runs {
		drawn = append(drawn, t.draw(rt)...)
	}
	return drawn
}

func (s *Search) over(opts Options) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	overtime := time.Since(s.start) - opts.Duration
	return s.Failure != nil || len(s.Flukes) > maxFlukes || opts.Schedules > 0 && s.started >= opts.Schedules ||
		opts.Duration > 0 && s.started > 0 && overtime >= 0 && (overtime >= opts.Extension || len(s.Coverage.Lacks()) == 0)
}

// live gives a new sandbox rounds until next has none for it, and then ends it.
func (s *Search) live(ctx context.Context, opts Options, shrinkFor time.Duration, next func(b *Sandbox, rounds int) *plan) error {
	b, err := s.target.newSandbox(manner{})
	if err != nil {
		return err
	}
	for rounds := 0; err == nil; rounds++ {
		s.halted.RLock()
		p := next(b, rounds)
		s.halted.RUnlock()
		if p == nil {
			break
		}
		b.missed, b.waited = nil, false
		err = b.play(ctx, p.moves)
		s.count(opts, p, b, err)
	}
	result, err := b.conclude(ctx, err)
	if result.Violation == nil {
		return err
	}
	return errors.Join(err, s.investigate(ctx, opts, result, shrinkFor))
}

func (s *Search) count(opts Options, p *plan, b *Sandbox, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Schedules++
	s.guide.learn(p, b.missed, b.waited)
	if err == nil {
		s.Coverage.add(p, b.missed)
	} else if errors.Is(err, errStuck) {
		s.Stuck++
	}
	if opts.Progress != nil {
		opts.Progress(s.Schedules)
	}
}

// investigate shrinks a failure, and decides whether it counts.
func (s *Search) investigate(ctx context.Context, opts Options, found Result, shrinkFor time.Duration) error {
	elapsed := time.Since(s.start)
	s.halted.Lock()
	defer s.halted.Unlock()
	if s.Failure != nil {
		return nil
	}
	if opts.Found != nil {
		opts.Found(found)
	}
	shrunk, reproduced, err := s.target.shrink(ctx, found, shrinkFor)
	s.mu.Lock()
	defer s.mu.Unlock()
	if reproduced || !found.Violation.Rule.timed {
		s.Failure, s.Reproduced, s.Elapsed = &shrunk, reproduced, elapsed
	} else {
		s.Flukes = append(s.Flukes, found)
	}
	return err
}

// choose takes the round that promises the most for its cost. It is nil if that needs a new sandbox.
func (s *Search) choose(opts Options, b *Sandbox, rounds int) *plan {
	if s.over(opts) || b.state == spent || rounds == roundsPerSandbox {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pool == nil || s.started%redrawEvery == redrawEvery-1 && rounds > 0 {
		s.redraw()
	}
	costs := map[State]int{}
	for _, want := range states {
		if costs[want] = settlingCost; !b.canReach(want) {
			costs[want]++ // to end this one
			continue
		}
		for at := b.state; at != want; costs[want]++ {
			_, at = s.target.model.route(at, want)
		}
	}
	best, most := 0, -1.0
	for i, p := range s.pool {
		if value := p.value() / float64(costs[p.moves[0].State]+p.calls); value > most {
			best, most = i, value
		}
	}
	p := s.pool[best]
	if !b.canReach(p.moves[0].State) {
		return nil
	}
	s.pool = slices.Delete(s.pool, best, best+1)
	s.started++
	p.begin()
	return p
}

// redraw fills the pool with rounds, and with each beginning of them.
func (s *Search) redraw() {
	s.pool = nil
	type node struct {
		parent int
		Move
	}
	seen, rounds := map[node]int{}, rapid.Custom(s.target.draw)
	for range machineRuns {
		for _, round := range rounds.Example(int(s.random.Int32())) {
			parent := 0
			for i, m := range round {
				key := node{parent, m}
				if seen[key] == 0 {
					if seen[key] = len(seen) + 1; i >= 2 {
						s.pool = append(s.pool, s.guide.plan(round[:i+1]))
					}
				}
				parent = seen[key]
			}
		}
	}
}
