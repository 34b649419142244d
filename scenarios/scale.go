package scenarios

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var (
	largeGuest = &Check{
		Name: "large-guest", Judges: reports.JudgedRuntime, Long: true,
		Proves: "A guest with several vCPUs and more than 4 GiB of live memory survives.",
		Hint:   "A size or offset overflows at 2 or 4 GiB, or memory above the PCI hole is put in the wrong place.",
		Sources: []string{
			"https://github.com/cloud-hypervisor/cloud-hypervisor/pull/1896", "https://github.com/firecracker-microvm/firecracker/pull/5705",
		},
	}
	manySandboxes = &Check{
		Name: "many-sandboxes", Judges: reports.JudgedRuntime, Long: true,
		Proves: "Many sandboxes that cycle at once each get their own memory and files back.",
		Hint:   "Sandboxes share a path, a name or a lock in the helper or the runtime.",
	}
	longSuspension = &Check{
		Name: "long-suspension", Judges: reports.JudgedRuntime, Long: true,
		Proves:  "After a long suspension, a guest with several vCPUs answers, has its memory, and can be suspended again.",
		Hint:    "Something that the snapshot or the channel depends on expires, or the guest takes the pause for a lockup.",
		Sources: []string{"https://github.com/NVIDIA/OpenShell/issues/1603", "https://github.com/buildbuddy-io/buildbuddy/pull/10482"},
	}
)

var scale = &Scenario{
	Name: "scale", From: Nightly, Needs: []target.Capability{target.Suspension},
	Summary: "Large guests, many at once, and long suspensions",
	Checks:  []*Check{largeGuest, manySandboxes, longSuspension},
	Run: func(ctx context.Context, s *Session) error {
		_ = s.Check(ctx, largeGuest, s.cycleLargeGuest)
		_ = s.Check(ctx, manySandboxes, s.cycleMany)
		_ = s.Check(ctx, longSuspension, s.suspendForLong)
		return nil
	},
}

// exercise starts a sandbox, runs it through some cycles, and removes it.
func (b *Sandbox) exercise(ctx context.Context, cycles int) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	for i := 1; i <= cycles; i++ {
		b.session.Progressf("cycle %d of %d", i, cycles)
		if _, err := b.Cycle(ctx); err != nil {
			return fmt.Errorf("cycle %d of %d: %w", i, cycles, err)
		}
	}
	return b.Close(ctx)
}

func (s *Session) cycleLargeGuest(ctx context.Context, r *Result) error {
	const memory, live, cpus = 5 * target.GiB, 4*target.GiB + 256*target.MiB, 2
	if err := roomFor(audit.DescribeHost(s.Install.Run.Dir), memory, 1); err != nil {
		return err
	}
	b, err := s.NewSandbox()
	if err != nil {
		return err
	}
	b.Spec.MemoryMiB, b.Spec.CPUs, b.ChallengeBytes = memory.MiB(), max(b.Spec.CPUs, cpus), int64(live)
	r.Detailf("%s live in %s, on %d vCPUs", live, memory, b.Spec.CPUs)
	return b.exercise(ctx, 2)
}

func (s *Session) cycleMany(ctx context.Context, r *Result) error {
	const count, cycles = 8, 5
	if err := roomFor(audit.DescribeHost(s.Install.Run.Dir), s.Install.Target.Memory, count); err != nil {
		return err
	}
	r.Detailf("%d sandboxes, %d cycles each", count, cycles)
	var group errgroup.Group
	for range count {
		b, err := s.NewSandbox()
		group.Go(func() error {
			if err != nil {
				return err
			}
			return b.exercise(ctx, cycles)
		})
	}
	return group.Wait()
}

func (s *Session) suspendForLong(ctx context.Context, r *Result) error {
	b, err := s.NewSandbox()
	if err != nil {
		return err
	}
	b.Spec.CPUs = max(b.Spec.CPUs, 2)
	pause := s.Options.Profile.LongSuspension
	r.Detailf("suspended for %s", pause)
	if err := inTurn(ctx, b.Start, func(ctx context.Context) error { return b.Work(ctx, Writes) }); err != nil {
		return err
	}
	if _, err := b.Suspend(ctx); err != nil {
		return err
	}
	if err := Sleep(ctx, pause); err != nil {
		return err
	}
	if _, err := b.Resume(ctx); err != nil {
		return err
	}
	if err := inTurn(ctx, b.Verify, b.Consume); err != nil {
		return err
	}
	_, err = b.Cycle(ctx)
	return err
}
