package scenarios

import (
	"context"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var (
	guestBoots = &Check{
		Name: "create", Judges: reports.JudgedRuntime, Always: true,
		Proves: "A guest boots, and holds the challenge and the workload before any suspension.",
		Hint:   "The runtime, firmware and image do not work together, or the guest is too small for its workload.",
	}
	guestSuspends = &Check{
		Name: "suspend", Judges: reports.JudgedRuntime, Always: true,
		Proves: "A guest that is writing to its memory can be suspended.",
		Hint:   "The runtime cannot capture this guest; the helper's message has its words.",
	}
	sourceGone = &Check{
		Name: "source-gone", Judges: reports.JudgedHelper,
		Proves: "While a sandbox is suspended, none of its host processes exists.",
		Hint:   "The source was paused but not removed, or a side process of the runtime outlives it.",
	}
	memoryReclaimed = &Check{
		Name: "memory-reclaimed", Judges: reports.JudgedHelper,
		Proves:  "While a sandbox is suspended, the host has its memory back, page cache and tmpfs included.",
		Hint:    "The snapshot was left in the page cache or lies on tmpfs, or a memory file outlives the source.",
		Sources: []string{"https://github.com/e2b-dev/infra/issues/2029"},
	}
	snapshotPrivate = &Check{
		Name: "snapshot-private", Judges: reports.JudgedHelper,
		Proves: "No other user can read or change a snapshot, which holds the guest's secrets.",
		Hint:   "The snapshot lies outside the private directory it was given, or that directory's mode was widened.",
	}
	guestResumes = &Check{
		Name: "resume", Judges: reports.JudgedRuntime, Always: true,
		Proves: "A snapshot restores as a guest that answers.",
		Hint:   "The runtime cannot load its own snapshot, or the guest dies or hangs on waking.",
	}
	memorySurvives = &Check{
		Name: "memory", Judges: reports.JudgedRuntime,
		Proves: "The same process comes back with every byte of its memory.",
		Hint:   "Zeroed pages were skipped, stale ones missed by dirty tracking, misplaced ones loaded at a wrong offset; a cold boot restored nothing.",
		Sources: []string{
			"https://github.com/moby/moby/issues/41639", "https://github.com/checkpoint-restore/criu/issues/244",
			"https://github.com/e2b-dev/infra/pull/2092",
		},
	}
	filesSurvive = &Check{
		Name: "files", Judges: reports.JudgedRuntime,
		Proves:  "Files on every writable mount come back unchanged.",
		Hint:    "A mount is left out of the snapshot, or the disk and the memory are from different moments.",
		Sources: []string{"https://github.com/podman-container-tools/podman/pull/12665"},
	}
	worksOn = &Check{
		Name: "works-on", Judges: reports.JudgedRuntime,
		Proves: "The restored guest passes the workload's verify, and takes and keeps new writes.",
		Hint:   "The workload lost something that the challenge does not cover, or restored memory or disks cannot be written.",
	}
	snapshotUnchanged = &Check{
		Name: "snapshot-unchanged", Judges: reports.JudgedRuntime,
		Proves:  "A restored guest's writes do not reach its snapshot.",
		Hint:    "The restore maps the memory file shared, or writes to the snapshot's disk without a layer of its own.",
		Sources: []string{"https://github.com/deeplethe/forkd/issues/317"},
	}
)

var ramChallenge = &Scenario{
	Name: "ram-challenge", From: Quick, Needs: []target.Capability{target.Suspension},
	Summary: "Memory, process identity and files survive, and the host gets its memory back meanwhile",
	Checks: []*Check{
		guestBoots, guestSuspends, sourceGone, memoryReclaimed, snapshotPrivate,
		guestResumes, memorySurvives, filesSurvive, worksOn, snapshotUnchanged,
	},
	Run: runRAMChallenge,
}

func runRAMChallenge(ctx context.Context, s *Session) error {
	b, err := s.NewSandbox()
	if err != nil {
		return err
	}
	b.Timed = true
	var source audit.Process
	err = s.Check(ctx, guestBoots, func(ctx context.Context, _ *Result) error {
		err := inTurn(ctx, b.Start, func(ctx context.Context) error { return b.Work(ctx, Writes) }, b.Verify)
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
	if err := s.Check(ctx, guestSuspends, untimed(b.Suspend)); err != nil {
		return err
	}

	_ = s.Check(ctx, sourceGone, s.onSnapshots(func(ctx context.Context, _ *Result) error {
		if source.Threads == 0 {
			return Undecidedf("the audit saw no process of the running guest; the helper must list its PIDs")
		}
		return b.ExpectNoCompute(ctx)
	}))
	_ = s.Check(ctx, memoryReclaimed, s.onSnapshots(func(_ context.Context, r *Result) error { return b.expectReclaimed(r, source) }))
	_ = s.Check(ctx, snapshotPrivate, s.onSnapshots(func(_ context.Context, r *Result) error { return b.expectPrivate(r) }))
	before, err := digestSnapshot(ctx, b)
	if err != nil {
		return err
	}

	if err := s.Check(ctx, guestResumes, untimed(b.Resume)); err != nil {
		return err
	}
	_ = s.Check(ctx, memorySurvives, func(ctx context.Context, r *Result) error {
		report, err := b.Challenge.VerifyMemory(ctx, b.Exec)
		r.Detailf("%d MiB verified in PID %d", report.Bytes>>20, b.Challenge.Process.PID)
		return Expect("memory as it was written", err)
	})
	_ = s.Check(ctx, filesSurvive, func(ctx context.Context, r *Result) error {
		r.Detailf("on %v", b.Challenge.Mounts())
		return Expect("files as they were written", b.Challenge.VerifyFiles(ctx, b.Exec, b.Challenge.Mounts()...))
	})
	everything := challenge.Step{Fraction: 1, Files: true}
	_ = s.Check(ctx, worksOn, func(ctx context.Context, _ *Result) error {
		if err := RunWorkload(ctx, b.Exec, "verify", s.Install.Target.Workload.Verify); err != nil {
			return err
		}
		return inTurn(ctx, func(ctx context.Context) error { return b.Work(ctx, everything) }, b.Verify)
	})
	_ = s.Check(ctx, snapshotUnchanged, s.onSnapshots(func(ctx context.Context, _ *Result) error {
		if !s.Wants(worksOn, "") {
			if err := b.Work(ctx, everything); err != nil {
				return err
			}
		}
		return expectUnchanged(ctx, b, before)
	}))
	return nil
}

// inTurn stops at the first step that fails.
func inTurn(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// untimed makes a check of one operation.
func untimed(op func(context.Context) (Timing, error)) CheckFunc {
	return func(ctx context.Context, _ *Result) error {
		_, err := op(ctx)
		return err
	}
}

// onSnapshots makes a check not applicable to a target that has none.
func (s *Session) onSnapshots(body CheckFunc) CheckFunc {
	if err := s.retainsMemory(); err != nil {
		return func(context.Context, *Result) error { return err }
	}
	return body
}
