package snapshot

import (
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// minTrendCycles is the shortest chain that has a beginning and an end to compare.
const minTrendCycles = 3

// A chain with fewer cycles than fewSamples has the stretches that follow it timed too, so that the
// run still gives a distribution.
const fewSamples = 10

var (
	chain = &runner.Check{
		Name: "chain", Owner: runner.Runtime, Always: true, Long: true,
		About:  []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying, runner.Deleting},
		Proves: "A guest that was itself restored can be suspended again and again, with new writes and full verification each time.",
		Hint:   "State that a restore leaves different is saved wrongly the next time, or a chain of layers has reached its limit.",
		Sources: []string{
			"https://github.com/e2b-dev/E2B/issues/884", "https://github.com/beam-cloud/beta9/pull/1856",
			"https://github.com/firecracker-microvm/firecracker/issues/1942",
		},
	}
	chainCensus = sandbox.CensusCheck("No cycle of the chain changes anything that a program can observe.")
	backToBack  = &runner.Check{
		Name: "back-to-back", Owner: runner.Runtime, Long: true,
		About:  []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying},
		Proves: "Memory survives stretches of cycles with no delay and no reading in between.",
		Hint:   "Pages that a lazy restore had not yet loaded are missing from the next snapshot, or two wakes share a token.",
		Sources: []string{
			"https://github.com/cloud-hypervisor/cloud-hypervisor/issues/8525", "https://github.com/ejc3/fcvm/pull/719",
		},
	}
	latencyTrend = &runner.Check{
		Name: "no-slowdown", Owner: runner.Runtime, Only: hasTrend, Long: true,
		Proves:  "Suspend and resume take no longer for a sandbox with cycles behind it than for a new one.",
		Hint:    "Each cycle adds a layer, a record or a file that every later one has to read, or a snapshot of a restored guest takes a slower path.",
		Sources: []string{"https://github.com/ejc3/fcvm/issues/662"},
	}
	noGrowth = &runner.Check{
		Name: "no-growth", Owner: runner.Helper, Only: hasTrend, Family: true, Long: true,
		Proves:  "Disk, snapshot size, processes, descriptors, host memory, threads and mappings do not grow from cycle to cycle.",
		Hint:    "Each cycle leaves something behind: a consumed snapshot, a layer, a process or a handle.",
		Sources: []string{"https://github.com/e2b-dev/infra/issues/2029"},
	}
	idleCost = &runner.Check{
		Name: "idle-cpu", Owner: runner.Runtime, Long: true,
		Proves:  "An idle guest takes no more of the host's CPU after a resume than before.",
		Hint:    "A device's thread or a side process polls something that the restore did not reconnect.",
		Sources: []string{"https://github.com/cloud-hypervisor/cloud-hypervisor/issues/869"},
	}
	guestSpeed = &runner.Check{
		Name: "guest-speed", Owner: runner.Runtime, Long: true,
		Proves:  "A fixed task runs as fast in a guest after a resume as before.",
		Hint:    "Timers flood the restored guest, it has lost its share of the CPU, or each command waits for something.",
		Sources: []string{"https://github.com/ejc3/fcvm/pull/663"},
	}
)

func hasTrend(p runner.Profile) bool { return p.Cycles >= minTrendCycles }

// Cycles suspends one guest again and again.
var Cycles = &runner.Scenario{
	Name: "snapshot-cycles", From: runner.Quick, Needs: []target.Capability{target.Suspension},
	Takes:   runner.Seconds{8, 120, 1200},
	Summary: "Chained cycles lose nothing, and nothing grows or slows down",
	Checks:  []*runner.Check{chain, chainCensus, noGrowth, backToBack, idleCost, guestSpeed, latencyTrend},
	Run:     runSnapshotCycles,
}

func runSnapshotCycles(ctx context.Context, s *runner.Session) error {
	b, err := sandbox.NewPublished(s)
	if err != nil {
		return err
	}
	b.Timed = true
	b.TakeCensus(chainCensus, false)
	for _, res := range resources {
		s.Cases(noGrowth, res.name)
	}
	cycles := s.Options.Profile.Cycles
	c := &series{Sandbox: b}
	var before cost
	err = s.Check(ctx, chain, func(ctx context.Context, r *runner.Result) error {
		if err := c.start(ctx); err != nil {
			return err
		}
		if s.Wants(idleCost, "") || s.Wants(guestSpeed, "") {
			if before, err = measureCost(ctx, b); err != nil {
				return err
			}
		}
		r.Detailf("%d cycles of %d MiB", cycles, b.ChallengeBytes>>20)
		return c.run(ctx)
	})
	b.JudgeCensus(ctx, err != nil)
	if err != nil {
		return err
	}
	b.Timed = cycles < fewSamples

	for _, res := range resources {
		_ = s.Case(ctx, noGrowth, res.name, func(ctx context.Context, r *runner.Result) error { return c.judgeGrowth(ctx, r, res) })
	}
	err = s.Check(ctx, backToBack, func(ctx context.Context, r *runner.Result) error {
		length := min(max(cycles/10, 2), 25)
		r.Detailf("2 stretches of %d cycles", length)
		for _, writes := range []bool{false, true} {
			if err := stretch(ctx, b, length, writes); err != nil {
				return fmt.Errorf("in a stretch of %d unverified cycles: %w", length, err)
			}
		}
		return nil
	})
	if b.Timed = false; err != nil {
		return err
	}
	_ = s.Check(ctx, idleCost, func(ctx context.Context, r *runner.Result) error { return c.judgeIdling(ctx, r, before.idle) })
	_ = s.Check(ctx, guestSpeed, func(ctx context.Context, r *runner.Result) error { return c.judgeSpeed(ctx, r, before.task) })
	return s.Check(ctx, latencyTrend, c.judgeSlowdown)
}

// stretch verifies only at its end, because reading every page is what hides a lazy restore's losses.
func stretch(ctx context.Context, b *sandbox.Sandbox, length int, writes bool) error {
	for range length {
		if writes {
			if err := b.Write(ctx); err != nil {
				return err
			}
		}
		if _, err := b.Bounce(ctx); err != nil {
			return err
		}
	}
	return b.Verify(ctx)
}
