// Package snapshot holds the scenarios about what a snapshot keeps: the RAM challenge, chains of cycles,
// damage, disturbed captures, size and power loss. They drive the helper directly.
package snapshot

import (
	"context"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	guestBoots = &runner.Check{
		Name: "create", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Booting, runner.Verifying},
		Proves: "A guest boots, and holds the challenge and the workload before any suspension.",
		Hint:   "The runtime, firmware and image do not work together, or the guest is too small for its workload.",
	}
	guestSuspends = &runner.Check{
		Name: "suspend", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Suspending},
		Proves: "A guest that is writing to its memory can be suspended.",
		Hint:   "The runtime cannot capture this guest; the helper's message has its words.",
	}
	sourceGone = &runner.Check{
		Name: "source-gone", Owner: runner.Helper,
		About:  []runner.Stage{runner.Deleting},
		Proves: "While a sandbox is suspended, none of its host processes exists.",
		Hint:   "The source was paused but not removed, or a side process of the runtime outlives it.",
	}
	memoryReclaimed = &runner.Check{
		Name: "memory-reclaimed", Owner: runner.Helper,
		Proves:  "While a sandbox is suspended, the host has its memory back, page cache and tmpfs included.",
		Hint:    "The snapshot was left in the page cache or lies on tmpfs, or a memory file outlives the source.",
		Sources: []string{"https://github.com/e2b-dev/infra/issues/2029"},
	}
	snapshotPrivate = &runner.Check{
		Name: "snapshot-private", Owner: runner.Helper,
		Proves: "No other user can read or change a snapshot, which holds the guest's secrets.",
		Hint:   "The snapshot lies outside the private directory it was given, or that directory's mode was widened.",
	}
	guestResumes = &runner.Check{
		Name: "resume", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Resuming},
		Proves: "A snapshot restores as a guest that answers.",
		Hint:   "The runtime cannot load its own snapshot, or the guest dies or hangs on waking.",
	}
	memorySurvives = &runner.Check{
		Name: "memory", Owner: runner.Runtime,
		About:  []runner.Stage{runner.Verifying},
		Proves: "The same process comes back with every byte of its memory.",
		Hint:   "Zeroed pages were skipped, stale ones missed by dirty tracking, misplaced ones loaded at a wrong offset; a cold boot restored nothing.",
		Sources: []string{
			"https://github.com/moby/moby/issues/41639", "https://github.com/checkpoint-restore/criu/issues/244",
			"https://github.com/e2b-dev/infra/pull/2092",
		},
	}
	filesSurvive = &runner.Check{
		Name: "files", Owner: runner.Runtime,
		About:   []runner.Stage{runner.Verifying},
		Proves:  "Files on every writable mount come back unchanged.",
		Hint:    "A mount is left out of the snapshot, or the disk and the memory are from different moments.",
		Sources: []string{"https://github.com/podman-container-tools/podman/pull/12665"},
	}
	allSurvives = sandbox.CensusCheck("Everything else that a program can observe is unchanged: files and their metadata, processes, mounts, settings, and what a new command gets.")
	worksOn     = &runner.Check{
		Name: "works-on", Owner: runner.Runtime,
		About:  []runner.Stage{runner.Verifying},
		Proves: "The restored guest passes the workload's verify, and takes and keeps new writes.",
		Hint:   "The workload lost something that the challenge does not cover, or restored memory or disks cannot be written.",
	}
	snapshotUnchanged = &runner.Check{
		Name: "snapshot-unchanged", Owner: runner.Runtime,
		Proves:  "A restored guest's writes do not reach its snapshot.",
		Hint:    "The restore maps the memory file shared, or writes to the snapshot's disk without a layer of its own.",
		Sources: []string{"https://github.com/deeplethe/forkd/issues/317"},
	}
)

// RAMChallenge is one suspension, looked at from all sides.
var RAMChallenge = &runner.Scenario{
	Name: "ram-challenge", From: runner.Quick, Needs: []target.Capability{target.Suspension},
	Takes:   runner.Seconds{6, 10, 10},
	Summary: "Memory, process identity and files survive, and the host gets its memory back meanwhile",
	Checks: []*runner.Check{
		guestBoots, guestSuspends, sourceGone, memoryReclaimed, snapshotPrivate,
		guestResumes, memorySurvives, filesSurvive, allSurvives, worksOn, snapshotUnchanged, standsStill, execProcessSurvives,
	},
	Run: runRAMChallenge,
}

func runRAMChallenge(ctx context.Context, s *runner.Session) error {
	b, err := sandbox.NewPublished(s)
	if err != nil {
		return err
	}
	b.Timed = true
	b.TakeCensus(allSurvives, true)
	var source audit.Process
	err = s.Check(ctx, guestBoots, func(ctx context.Context, _ *runner.Result) error {
		err := runner.Sequence(ctx, b.Start, b.Write, b.VerifyChallenge)
		if err != nil {
			return err
		}
		processes, err := b.Processes(ctx)
		source = audit.Total(processes)
		return err
	})
	if err != nil {
		return err
	}
	b.CountBefore(ctx)
	if err := s.Check(ctx, guestSuspends, runner.Body(b.Sleep)); err != nil {
		return err
	}

	_ = s.Check(ctx, sourceGone, s.OnSnapshots(func(ctx context.Context, _ *runner.Result) error {
		if source.Threads == 0 {
			return runner.Undecidedf(runner.Helper, "the audit saw no process of the running guest; the helper must list its PIDs")
		}
		return b.ExpectNoCompute(ctx)
	}))
	_ = s.Check(ctx, memoryReclaimed, s.OnSnapshots(func(_ context.Context, r *runner.Result) error { return expectReclaimed(r, b, source) }))
	_ = s.Check(ctx, snapshotPrivate, s.OnSnapshots(func(_ context.Context, r *runner.Result) error { return expectPrivate(r, b) }))
	before, err := b.DigestSnapshot(ctx)
	if err != nil {
		return err
	}

	if err := s.Check(ctx, guestResumes, runner.Body(b.Wake)); err != nil {
		return err
	}
	_ = s.Check(ctx, memorySurvives, func(ctx context.Context, r *runner.Result) error {
		report, err := b.Challenge.VerifyMemory(ctx, b.Exec)
		r.Detailf("%d MiB verified in PID %d", report.Bytes>>20, b.Challenge.Process.PID)
		return runner.Expect("memory as it was written", err)
	})
	_ = s.Check(ctx, filesSurvive, func(ctx context.Context, r *runner.Result) error {
		r.Detailf("on %v", b.Challenge.Mounts())
		if len(b.Challenge.Mounts()) == 0 {
			return runner.Undecidedf(runner.Helper, "the guest's user can write to no mount, not even /tmp")
		} else if s.Traits().OrdinaryUser {
			r.Detail += ", which are all that an ordinary user can write to"
		}
		return runner.Expect("files as they were written", b.Challenge.VerifyFiles(ctx, b.Exec, b.Challenge.Mounts()...))
	})
	b.CountAfter(ctx)
	b.JudgeCensus(ctx, false)
	everything := challenge.Step{Fraction: 1, Files: true}
	_ = s.Check(ctx, worksOn, func(ctx context.Context, _ *runner.Result) error {
		if err := b.Workload.Verify(ctx); err != nil {
			return err
		}
		return runner.Sequence(ctx, func(ctx context.Context) error { return b.Work(ctx, everything) }, b.Verify)
	})
	_ = s.Check(ctx, snapshotUnchanged, s.OnSnapshots(func(ctx context.Context, _ *runner.Result) error {
		if !s.Wants(worksOn, "") {
			if err := b.Work(ctx, everything); err != nil {
				return err
			}
		}
		return b.ExpectUnchanged(ctx, before)
	}))
	err = s.Check(ctx, standsStill, func(ctx context.Context, r *runner.Result) error {
		if err := b.Consume(ctx); err != nil {
			return err
		}
		return expectStandstill(ctx, r, b)
	})
	if err != nil {
		return err
	}
	return s.Check(ctx, execProcessSurvives, func(ctx context.Context, r *runner.Result) error {
		if err := b.Consume(ctx); err != nil {
			return err
		}
		return expectExecProcess(ctx, r, b)
	})
}
