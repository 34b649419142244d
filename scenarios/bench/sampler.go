package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// Point is one set of conditions under which latencies are sampled.
type Point struct {
	Memory, Live target.Size
	// RewritePercent is the share of live pages that are rewritten before each suspension.
	RewritePercent float64
	Concurrency    int
	Cache          reports.Cache
}

// StandardPoint is the target's own size, one sandbox at a time, with a cold cache.
func StandardPoint(t target.Target) Point {
	return Point{Memory: t.Memory, Live: t.Challenge, RewritePercent: 100 * sandbox.Writes.Fraction, Concurrency: 1, Cache: reports.Cold}
}

// stopwatch is a way to take samples of some latencies.
type stopwatch struct {
	name      string
	latencies []string
	// suspends says that it needs suspension, and that live memory and the cache bear on it.
	suspends bool
	// start prepares all but the guests.
	start func(ctx context.Context, m *sampler) (*rig, error)
}

// rig is a stopwatch at work.
type rig struct {
	// renew replaces the guests that last from round to round, if there are such, or starts the first.
	renew func(context.Context) error
	// round takes one sample for each concurrent sandbox.
	round func(context.Context) error
}

// lifetime is how many timed cycles a sandbox gets. Some runtimes slow down with each, and that is for
// snapshot-cycles to find: here it would make a latency depend on the number of samples.
const lifetime = 10

var stopwatches = []*stopwatch{cycleWatch, createWatch, wakeWatch, firstTurnWatch}

// Latencies lists what can be measured.
func Latencies() []string { return latenciesOf(stopwatches) }

func latenciesOf(watches []*stopwatch) (names []string) {
	for _, w := range watches {
		names = append(names, w.latencies...)
	}
	return names
}

func stopwatchOf(latency string) (*stopwatch, error) {
	i := slices.IndexFunc(stopwatches, func(w *stopwatch) bool { return slices.Contains(w.latencies, latency) })
	if i < 0 {
		return nil, fmt.Errorf("unknown latency %q; there are: %s", latency, strings.Join(Latencies(), ", "))
	}
	return stopwatches[i], nil
}

// sampler runs one stopwatch on one target at one point, and records into the session's report.
// Its guests do nothing between rounds, so several samplers can take turns.
type sampler struct {
	*runner.Session
	watch *stopwatch
	point Point
	// on is the target that is timed. side is set in a comparison.
	on   *install.Installation
	side reports.Side

	rig *rig
	// rounds counts all that were timed, and age those of the present guests.
	rounds, age int
	// warming says that the round under way is not timed.
	warming bool
	broken  bool
	closers []func(context.Context) error
}

func newSampler(s *runner.Session, watch *stopwatch, point Point) *sampler {
	return &sampler{Session: s, watch: watch, point: point, on: s.Install}
}

// series leaves out the conditions that do not bear on a latency, so that points share its samples.
func (m *sampler) series(latency string) reports.Series {
	series := reports.Series{Name: latency, Side: m.side}
	if m.watch.suspends && latency != reports.Suspend {
		series.Cache = m.point.Cache
	}
	// The two sides of a comparison may differ in size, and still make one chart.
	if m.side == "" {
		series.Sweep = reports.Sweep{MemoryMiB: m.point.Memory.MiB(), Concurrency: m.point.Concurrency}
		if m.watch.suspends {
			series.Sweep.LiveMiB, series.Sweep.RewritePercent = m.point.Live.MiB(), m.point.RewritePercent
		}
	}
	return series
}

// taken returns the samples so far, whichever sampler took them.
func (m *sampler) taken(latency string) reports.Latency {
	i := slices.IndexFunc(m.Report.Latencies, func(l reports.Latency) bool { return l.Series == m.series(latency) })
	if i < 0 {
		return reports.Latency{}
	}
	return m.Report.Latencies[i]
}

func (m *sampler) count() int {
	return len(m.taken(m.watch.latencies[len(m.watch.latencies)-1]).SamplesMS)
}

// extend samples until there are n.
func (m *sampler) extend(ctx context.Context, n int) error {
	for m.count() < n {
		m.Reached(m.watch.name+" sample", m.count()+1, n)
		if err := runner.Sequence(ctx, m.ready, m.takeRound); err != nil {
			return err
		}
	}
	return nil
}

// ready sees to it that there are guests, and that they are young.
func (m *sampler) ready(ctx context.Context) (err error) {
	defer func() { m.broken = m.broken || err != nil }()
	first := m.rig == nil
	if first {
		if err := m.RoomFor(m.point.Memory, m.point.Concurrency); err != nil {
			return err
		}
		if m.rig, err = m.watch.start(ctx, m); err != nil {
			return err
		}
	}
	if m.rig.renew == nil || !first && m.age < lifetime {
		return nil
	}
	m.age = 0
	// A sandbox's first suspend may have much more to write. One in every lifetime would be a tail of
	// our own making, unless it is set against the same of another side.
	if err := m.rig.renew(ctx); err != nil || first || m.side != "" {
		return err
	}
	m.warming = true
	defer func() { m.warming = false }()
	return m.rig.round(ctx)
}

func (m *sampler) takeRound(ctx context.Context) error {
	m.rounds, m.age = m.rounds+1, m.age+1
	if err := m.rig.round(ctx); err != nil {
		m.broken = true
		return fmt.Errorf("%s, round %d: %w", m.watch.name, m.rounds, err)
	}
	return nil
}

// stop removes the sampler's guests, so that they weigh on no later samples.
func (m *sampler) stop(ctx context.Context) error {
	closers := m.closers
	m.rig, m.closers = nil, nil
	var err error
	for _, stop := range slices.Backward(closers) {
		err = errors.Join(err, stop(ctx))
	}
	return err
}

// note records a timed operation, unless the run itself was ended under it, and passes its error on.
func (m *sampler) note(ctx context.Context, latency string, t runner.Timing, err error) error {
	if t.Cycle = m.rounds; ctx.Err() == nil && (err != nil || !m.warming) {
		m.Sample(m.series(latency), accounted(t), err)
	}
	return err
}

// accounted adds the time that no step claims, such as the start of the helper's process.
func accounted(t runner.Timing) runner.Timing {
	rest := reports.MillisOf(t.Took)
	for _, step := range t.Steps {
		rest -= step.MS
	}
	t.Steps = append(slices.Clip(t.Steps), reports.Step{Name: reports.OtherStep, MS: reports.Millis(int64(max(rest, 0)*1000)) / 1000})
	return t
}

// together runs each step for all concurrent sandboxes at once, and the next only when all are
// through: an operation is timed beside its like, and never beside the harness's own work.
func (m *sampler) together(steps ...func(i int) error) error {
	for _, step := range steps {
		var group errgroup.Group
		for i := range m.point.Concurrency {
			group.Go(func() error { return step(i) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
