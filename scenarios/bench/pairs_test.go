package bench

import (
	"github.com/wakeproof/wakeproof/scenarios/runner"

	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
)

// scriptedDuel has a candidate that takes twice as long to create, and notes the order of the samples.
func scriptedDuel(t *testing.T, waivers ...target.Waiver) (*duel, *[]reports.Side) {
	r, err := runner.Start(t.Context(), runner.Options{Out: t.TempDir(), WorkDir: t.TempDir(), Target: target.Target{Waivers: waivers}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = r.Finish(context.Background(), nil) })
	s, order := &runner.Session{Runner: r}, &[]reports.Side{}
	side := func(side reports.Side, took time.Duration) *sampler {
		m := newSampler(s, createWatch, Point{Concurrency: 1})
		m.side, m.round = side, func(ctx context.Context) error {
			*order = append(*order, side)
			return m.note(ctx, reports.Create, runner.Timing{Took: took}, nil)
		}
		return m
	}
	return &duel{baseline: side(reports.Baseline, time.Second), candidate: side(reports.Candidate, 2*time.Second)}, order
}

func TestTheSidesTakeTurnsInSeededRandomOrder(t *testing.T) {
	orderOf := func(seed uint64) []reports.Side {
		d, order := scriptedDuel(t)
		if err := d.extend(t.Context(), rand.New(rand.NewPCG(seed, 0)), 100); err != nil || len(*order) != 200 {
			t.Fatalf("%d samples, %v", len(*order), err)
		}
		return *order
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

func TestOnlyAWaiverInForceKeepsAFailedMetricFromEndingTheSampling(t *testing.T) {
	for days, want := range map[int]reports.Verdict{7: reports.Pass, -7: reports.Fail} {
		d, _ := scriptedDuel(t, target.Waiver{Check: "latency/no-slower/create", Expires: time.Now().AddDate(0, 0, days)})
		if err := d.extend(t.Context(), rand.New(rand.NewPCG(1, 0)), gates.FirstLook); err != nil {
			t.Fatal(err)
		}
		d.judge(gates.NewPlan(gates.FirstLook, gates.LastLook, gates.GatesPerMetric), gates.DefaultThreshold)
		if d.shifts[0].Verdict != reports.Fail || d.verdict() != want {
			t.Errorf("with a waiver of %d days: %+v, and %s", days, d.shifts[0], d.verdict())
		}
	}
}
