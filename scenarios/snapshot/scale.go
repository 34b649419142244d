package snapshot

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	largeGuest = &runner.Check{
		Name: "large-guest", Owner: runner.Runtime, Long: true,
		About:  []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying},
		Proves: "A guest with several vCPUs and more than 4 GiB of live memory survives.",
		Hint:   "A size or offset overflows at 2 or 4 GiB, or memory above the PCI hole is put in the wrong place.",
		Sources: []string{
			"https://github.com/cloud-hypervisor/cloud-hypervisor/pull/1896", "https://github.com/firecracker-microvm/firecracker/pull/5705",
		},
	}
	manySandboxes = &runner.Check{
		Name: "many-sandboxes", Owner: runner.Runtime, Long: true,
		About:  []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying},
		Proves: "Many sandboxes that cycle at once each get their own memory and files back.",
		Hint:   "Sandboxes share a path, a name or a lock in the helper or the runtime.",
	}
	longSuspension = &runner.Check{
		Name: "long-suspension", Owner: runner.Runtime, Long: true,
		About:   []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying},
		Proves:  "After a long suspension, a guest with several vCPUs answers, has its memory, and can be suspended again.",
		Hint:    "Something that the snapshot or the channel depends on expires, or the guest takes the pause for a lockup.",
		Sources: []string{"https://github.com/NVIDIA/OpenShell/issues/1603", "https://github.com/buildbuddy-io/buildbuddy/pull/10482"},
	}
)

// Scale tries what only size or time brings out.
var Scale = &runner.Scenario{
	Name: "scale", From: runner.Nightly, Needs: []target.Capability{target.Suspension},
	Takes:   runner.Seconds{200, 200, 260},
	Summary: "Large guests, many at once, and long suspensions",
	Checks:  []*runner.Check{largeGuest, manySandboxes, longSuspension},
	Run: func(ctx context.Context, s *runner.Session) error {
		_ = s.Check(ctx, largeGuest, s.With(cycleLargeGuest))
		_ = s.Check(ctx, manySandboxes, s.With(cycleMany))
		_ = s.Check(ctx, longSuspension, s.With(suspendForLong))
		return nil
	},
}

// exercise starts a sandbox, runs it through some cycles, and removes it.
func exercise(ctx context.Context, b *sandbox.Sandbox, cycles int) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	err := b.Session.Cycles(cycles, func(int) error {
		_, err := b.Cycle(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return b.Close(ctx)
}

func cycleLargeGuest(ctx context.Context, s *runner.Session, r *runner.Result) error {
	const memory, live, cpus = 5 * target.GiB, 4*target.GiB + 256*target.MiB, 2
	if err := s.RoomFor(memory, 1); err != nil {
		return err
	}
	b, err := sandbox.New(s)
	if err != nil {
		return err
	}
	b.Spec.MemoryMiB, b.Spec.CPUs, b.ChallengeBytes = memory.MiB(), max(b.Spec.CPUs, cpus), int64(live)
	r.Detailf("%s live in %s, on %d vCPUs", live, memory, b.Spec.CPUs)
	return exercise(ctx, b, 2)
}

func cycleMany(ctx context.Context, s *runner.Session, r *runner.Result) error {
	const count, cycles = 8, 5
	if err := s.RoomFor(s.Install.Target.Memory, count); err != nil {
		return err
	}
	r.Detailf("%d sandboxes, %d cycles each", count, cycles)
	var group errgroup.Group
	for range count {
		b, err := sandbox.New(s)
		group.Go(func() error {
			if err != nil {
				return err
			}
			return exercise(ctx, b, cycles)
		})
	}
	return group.Wait()
}

func suspendForLong(ctx context.Context, s *runner.Session, r *runner.Result) error {
	b, err := sandbox.New(s)
	if err != nil {
		return err
	}
	b.Spec.CPUs = max(b.Spec.CPUs, 2)
	pause := s.Options.Profile.LongSuspension
	r.Detailf("suspended for %s", pause)
	if err := b.Start(ctx); err != nil {
		return err
	}
	if _, err := b.Cycle(ctx, sandbox.Pause(pause)); err != nil {
		return err
	}
	_, err = b.Cycle(ctx)
	return err
}
