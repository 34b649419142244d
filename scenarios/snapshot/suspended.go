package snapshot

import (
	"context"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var standsStill = &runner.Check{
	Name: "stands-still", Owner: runner.Helper,
	Proves: "The guest does not run while it is suspended.",
	Hint:   "Suspend reports success and stops nothing, or stops only some of the guest's processes.",
}

// expectStandstill holds the time for which the guest says that it ran against the host's clock. The
// two readings take time themselves, so the suspension is lengthened until they cannot hide it.
func expectStandstill(ctx context.Context, r *runner.Result, b *sandbox.Sandbox) error {
	for shortest := 600 * time.Millisecond; shortest < time.Minute; shortest *= 4 {
		asked := time.Now()
		before, err := b.Challenge.Awake(ctx, b.Exec)
		if err != nil {
			return runner.Verifying.Expect("the guest to answer", err)
		}
		answered := time.Now()
		pause := shortest + 4*answered.Sub(asked)
		if _, err := b.Bounce(ctx, sandbox.Pause(pause)); err != nil {
			return err
		}
		atLeast := time.Since(answered)
		after, err := b.Challenge.Awake(ctx, b.Exec)
		if err != nil {
			return runner.Verifying.Expect("the guest to answer", err)
		}
		atMost, ran := time.Since(asked), after-before
		r.Detailf("it ran for %s of %s, with a suspension of %s", ran.Round(time.Millisecond), atLeast.Round(time.Millisecond), pause.Round(time.Millisecond))
		switch {
		case atLeast-ran >= pause/2:
			return nil
		case atMost-ran < pause/2:
			return runner.Failf("a guest that stands still", "it never stopped: %s", r.Detail)
		}
	}
	return runner.Undecidedf(runner.Host, "the guest answers too unevenly to tell: %s", r.Detail)
}

func expectReclaimed(r *runner.Result, b *sandbox.Sandbox, source audit.Process) error {
	held, largest, err := b.Held(source)
	if err != nil {
		return err
	}
	r.Measure("running", float64(source.Memory), reports.UnitBytes)
	r.Measure("suspended", float64(held), reports.UnitBytes)
	// Journals and logs stay cached; the guest's memory is at least the challenge.
	if limit := max(b.ChallengeBytes/4, 4<<20); held > limit {
		return runner.Failf("next to no host memory in use", "%d MiB are not reclaimed, most of it %s", held>>20, largest)
	}
	return nil
}

func expectPrivate(r *runner.Result, b *sandbox.Sandbox) error {
	files, err := b.SnapshotFiles()
	if err != nil {
		return err
	}
	r.Measure("snapshot", float64(audit.Disk(files)), reports.UnitBytes)
	for _, f := range files {
		if exposed, err := f.Exposed(); err != nil {
			return err
		} else if exposed {
			return runner.Failf("a snapshot that is private to its owner", "other users can reach %s", f.Path)
		}
	}
	return nil
}
