package snapshot

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

func TestGrowthSeesALeakThroughNoiseAndNoneInIt(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		steady, leaking := make([]int64, 100), make([]int64, 100)
		for i := range steady {
			spike := rng.Int64N(2) * rng.Int64N(50)
			steady[i], leaking[i] = 10+spike, 10+spike+int64(i/5)
		}
		if growth(steady) != 0 || growth(leaking) < 10 {
			t.Fatalf("steady grew by %d, and leaking by %d", growth(steady), growth(leaking))
		}
	}
}

func TestNoGrowthInWhatCannotBeSeenIsNoPass(t *testing.T) {
	seen, hidden := footprint{processes: 1}, footprint{processes: 1, hidden: make([]audit.Process, 1)}
	for _, c := range []struct {
		each  footprint
		blind []string
	}{{seen, nil}, {hidden, []string{"descriptors"}}, {footprint{}, []string{"processes", "descriptors", "memory"}}} {
		var blind []string
		for _, res := range resources {
			if runner.VerdictOf(res.judge(new(runner.Result), new(sandbox.Sandbox), []footprint{c.each, c.each, c.each})) == reports.Inconclusive {
				blind = append(blind, res.name)
			}
		}
		if !slices.Equal(blind, c.blind) {
			t.Errorf("%+v: inconclusive are %q, want %q", c.each, blind, c.blind)
		}
	}
}

func TestLosingMostTurnsIsNoPass(t *testing.T) {
	for _, c := range []struct {
		lost, turns int
		want        reports.Verdict
	}{
		{0, 12, reports.Pass}, {3, 12, reports.Pass}, {6, 12, reports.Inconclusive}, {10, 12, reports.Inconclusive},
		{11, 12, reports.Fail}, {20, 24, reports.Fail}, {16, 48, reports.Pass},
	} {
		if got := judgeTurns(c.lost, c.turns); got != c.want {
			t.Errorf("losing %d of %d: %s, want %s", c.lost, c.turns, got, c.want)
		}
	}
}
