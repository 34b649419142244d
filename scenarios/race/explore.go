package race

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
)

// Options say how to explore. It ends at the first failure, or at either bound that is set.
type Options struct {
	Seed      uint64
	Duration  time.Duration
	Schedules int
	Plant     string
	// Found, if set, is told of a failure before it is shrunk.
	Found func(Result)
	// Progress, if set, is told after each schedule how many have run.
	Progress func(schedules int)
}

// Summary is what an exploration did.
type Summary struct {
	Schedules, Steps int
	// Elapsed does not include shrinking.
	Elapsed  time.Duration
	Coverage Coverage
	// Failure is shrunk, or nil.
	Failure *Result
}

// Explore runs schedules on every core. A seed always gives the same series of schedules, and
// the failure that is reported is the first of that series.
func Explore(ctx context.Context, server *postgres.Server, opts Options) (summary Summary, err error) {
	if _, err := FindPlant(opts.Plant); err != nil {
		return summary, err
	}
	models := make([]*Model, min(runtime.GOMAXPROCS(0), maxModels))
	for i := range models {
		if models[i], err = NewModel(ctx, server, nil); err != nil {
			return summary, err
		}
		defer func() { err = errors.Join(err, models[i].Close(ctx)) }()
	}

	search := &search{Options: opts, start: time.Now(), Summary: Summary{Coverage: Coverage{}}}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, model := range models {
		group.Go(func() error { return search.work(groupCtx, model) })
	}
	err = group.Wait()
	summary = search.Summary
	if summary.Elapsed = time.Since(search.start); summary.Failure == nil {
		return summary, err
	}
	if opts.Found != nil {
		opts.Found(*summary.Failure)
	}
	// A failure is worth having even if shrinking is cut short.
	shrunk, _ := models[0].Shrink(ctx, *summary.Failure)
	summary.Failure = &shrunk
	return summary, nil
}

// maxModels stays well inside PostgreSQL's default of 100 connections.
const maxModels = 32

type search struct {
	Options Options
	start   time.Time

	mu sync.Mutex
	Summary
	started, failedAt int
}

func (s *search) work(ctx context.Context, model *Model) error {
	for {
		s.mu.Lock()
		n, opts := s.started, s.Options
		over := s.Failure != nil || opts.Schedules > 0 && n >= opts.Schedules || opts.Duration > 0 && n > 0 && time.Since(s.start) >= opts.Duration
		s.started++
		s.mu.Unlock()
		if over {
			return nil
		}
		result, err := model.generate(ctx, rand.NewPCG(opts.Seed, uint64(n)).Uint64(), opts.Plant)
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.Schedules, s.Steps = s.Schedules+1, s.Steps+result.Steps
		s.Coverage.merge(result.Coverage)
		if result.Violation != nil && (s.Failure == nil || n < s.failedAt) {
			s.Failure, s.failedAt = &result, n
		}
		if opts.Progress != nil {
			opts.Progress(s.Schedules)
		}
		s.mu.Unlock()
	}
}
