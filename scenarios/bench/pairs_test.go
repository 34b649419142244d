package bench

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// inSession runs a test as the one check of a run without a target.
func inSession(t *testing.T, waivers []target.Waiver, test func(s *runner.Session)) {
	check := &runner.Check{Name: "c"}
	opts := runner.Options{Out: t.TempDir(), WorkDir: t.TempDir(), Target: target.Target{Waivers: waivers}}
	report, err := runner.Run(t.Context(), opts, &runner.Scenario{Name: "s", Checks: []*runner.Check{check}, Run: func(ctx context.Context, s *runner.Session) error {
		return s.Check(ctx, check, runner.Body(func(context.Context) error {
			test(s)
			return nil
		}))
	}})
	if err != nil || report.Verdict != reports.Pass {
		t.Fatal("the test did not run: ", err)
	}
}

// aging is a stopwatch whose guest takes ten times as long in its first round, and then a millisecond
// longer in each. It notes each round's side.
func aging(s *runner.Session, latency string, side reports.Side, took time.Duration, order *[]reports.Side) *sampler {
	m := newSampler(s, &stopwatch{name: latency, latencies: []string{latency}, start: func(_ context.Context, m *sampler) (*rig, error) {
		var age time.Duration
		return &rig{
			renew: func(context.Context) error {
				age = 0
				return nil
			},
			round: func(ctx context.Context) error {
				t := runner.Timing{Took: took + age}
				if *order = append(*order, side); age == 0 {
					t.Took *= 10
				}
				age += time.Millisecond
				return m.note(ctx, latency, t, nil)
			},
		}, nil
	}}, Point{Concurrency: 1})
	m.side = side
	return m
}

var rules = gates.Rules{Threshold: gates.DefaultThreshold, Metrics: 2, Limit: gates.LastLook}

// scriptedDuel has a baseline that takes a second.
func scriptedDuel(s *runner.Session, latency string, candidate time.Duration) (*duel, *[]reports.Side) {
	order := &[]reports.Side{}
	d := &duel{
		baseline: aging(s, latency, reports.Baseline, time.Second, order), candidate: aging(s, latency, reports.Candidate, candidate, order),
		metrics: []string{latency},
	}
	d.start(rules)
	return d, order
}

func TestTheSidesTakeTurnsInSeededRandomOrder(t *testing.T) {
	orderOf := func(seed uint64) (sides []reports.Side) {
		inSession(t, nil, func(s *runner.Session) {
			d, order := scriptedDuel(s, reports.Create, time.Second)
			for random := rand.New(rand.NewPCG(seed, 0)); d.pairs < 100; {
				if err := d.takePair(t.Context(), random); err != nil {
					t.Error(err)
					return
				}
			}
			sides = *order
		})
		return sides
	}
	baselineFirst := 0
	for pair := range slices.Chunk(orderOf(1), 2) {
		if pair[0] == pair[1] {
			t.Fatalf("a pair of %v", pair)
		}
		if pair[0] == reports.Baseline {
			baselineFirst++
		}
	}
	if baselineFirst < 35 || baselineFirst > 65 || !slices.Equal(orderOf(1), orderOf(1)) || slices.Equal(orderOf(1), orderOf(2)) {
		t.Errorf("the baseline went first in %d of 100 pairs, or the seed does not fix the order", baselineFirst)
	}
}

func TestSamplingEndsWithTheVerdict(t *testing.T) {
	waiver := func(days int) []target.Waiver {
		return []target.Waiver{{Check: "latency/no-slower/resume", Expires: time.Now().AddDate(0, 0, days)}}
	}
	const plainSlowdown = 12
	equal := rules.PairsToPass()
	for name, test := range map[string]struct {
		resume, create time.Duration
		waivers        []target.Waiver
		pairs          [2]int
	}{
		"equal sides":            {time.Second, time.Second, nil, [2]int{equal, equal}},
		"the first is slower":    {1200 * time.Millisecond, time.Second, waiver(-7), [2]int{plainSlowdown, 0}},
		"the second is slower":   {time.Second, 1200 * time.Millisecond, nil, [2]int{openingPairs, plainSlowdown}},
		"the slowdown is waived": {1200 * time.Millisecond, time.Second, waiver(7), [2]int{plainSlowdown, equal}},
	} {
		inSession(t, test.waivers, func(s *runner.Session) {
			resume, _ := scriptedDuel(s, reports.Resume, test.resume)
			create, _ := scriptedDuel(s, reports.Create, test.create)
			if err := sample(t.Context(), s, rand.New(rand.NewPCG(1, 0)), []*duel{resume, create}, rules); err != nil || test.pairs != [2]int{resume.pairs, create.pairs} {
				t.Errorf("%s: %d and %d pairs, want %v: %v", name, resume.pairs, create.pairs, test.pairs, err)
			}
		})
	}
}

func TestASandboxsAgeStaysOutOfTheSamples(t *testing.T) {
	// A benchmark keeps only the very first of the first rounds, and a comparison keeps all.
	for side, firstRounds := range map[reports.Side]int{"": 1, reports.Candidate: 10} {
		inSession(t, nil, func(s *runner.Session) {
			m := aging(s, reports.Suspend, side, time.Second, new([]reports.Side))
			err := m.extend(t.Context(), 10*lifetime)
			d := reports.NewDistribution(m.taken(reports.Suspend).SamplesMS)
			if err != nil || len(d) != 10*lifetime || d[len(d)-firstRounds] != 10_000 || d[len(d)-firstRounds-1] > 1000+lifetime {
				t.Errorf("side %q: %v, %v", side, d, err)
			}
		})
	}
}
