package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wakeproof/wakeproof/reports"
)

// Result is the record of a check that is under way. Detail, Cell, Events and Measurements are the
// check's to fill in.
type Result struct {
	reports.Check
	// Rand is seeded from the run's seed and the check's name.
	Rand    *rand.Rand
	started time.Time
}

// Detailf says what a check that passes has covered.
func (r *Result) Detailf(format string, args ...any) { r.Detail = fmt.Sprintf(format, args...) }

// Measure records a figure.
func (r *Result) Measure(name string, value float64, unit reports.Unit) {
	r.Measurements = append(r.Measurements, reports.Measurement{Name: name, Value: value, Unit: unit})
}

// Eventf adds to the check's timeline, which a failure merges with the helper's exchanges.
func (r *Result) Eventf(actor, format string, args ...any) {
	r.Events = append(r.Events, reports.Event{AtMS: reports.MillisOf(time.Since(r.started)), Actor: actor, Name: fmt.Sprintf(format, args...)})
}

// CheckFunc is a check's body. See VerdictOf for what its error means.
type CheckFunc func(ctx context.Context, r *Result) error

// AtMS places a time on the check's timeline.
func (r *Result) AtMS(at time.Time) reports.Millis { return reports.MillisOf(at.Sub(r.started)) }

// Body makes a CheckFunc of steps that need no Result.
func Body(steps ...func(context.Context) error) CheckFunc {
	return func(ctx context.Context, _ *Result) error { return Sequence(ctx, steps...) }
}

// Sequence runs steps in order, and stops at the first that fails.
func Sequence(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Sleep lets time pass, for checks whose subject is time.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// With makes a CheckFunc of a function that needs the session.
func (s *Session) With(body func(context.Context, *Session, *Result) error) CheckFunc {
	return func(ctx context.Context, r *Result) error { return body(ctx, s, r) }
}
