package snapshot

import (
	"context"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/fixtures/lab"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/host/daemon"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	powerLossFirst = &runner.Check{
		Name: "first-suspension", Owner: runner.Helper, Always: true,
		About:  []runner.Stage{runner.Resuming, runner.Verifying},
		Proves: "Once a suspend is acknowledged, the guest comes back whole even if the host loses power.",
		Hint:   "Something that a restore needs was not fsynced before the reply: the snapshot, the workspace, the journal, or the runtime's own store.",
	}
	powerLossLater = &runner.Check{
		Name: "later-suspension", Owner: runner.Helper,
		About:  []runner.Stage{runner.Resuming, runner.Verifying},
		Proves: "So does a guest that was itself restored, with its newer writes, after its earlier snapshot was deleted.",
		Hint:   "Files that are changed in place, or taken over from the earlier snapshot, are not fsynced as new ones are.",
	}
)

// PowerLoss cuts the power of the host under a suspended guest.
var PowerLoss = &runner.Scenario{
	Name: "host-power-loss", From: runner.Nightly, Needs: []target.Capability{target.Suspension},
	Beside: runner.Others, Takes: runner.Seconds{120, 120, 120},
	Summary: "An acknowledged suspension survives the loss of the host's page cache",
	Checks:  []*runner.Check{powerLossFirst, powerLossLater},
	Run:     runHostPowerLoss,
}

// runHostPowerLoss runs helper and guest in a lab. The expected values stay out here, where the
// power stays on.
func runHostPowerLoss(ctx context.Context, s *runner.Session) error {
	if err := s.RetainsMemory(); err != nil {
		return err
	}
	s.Progressf("booting a lab")
	host, err := lab.OpenVictim(daemon.Marked(ctx, s.Work.Marker()), func() (lab.Options, error) { return powerLossLab(ctx, s) })
	if err != nil {
		return runner.Wakeproof.Own(err)
	}
	defer host.Close()
	s.Install.Interposer.Next = lab.Helper(host, s.Install.Helper)

	b, err := startInLab(ctx, s, host)
	if err != nil {
		// Other scenarios judge ordinary operations, without the doubt that the lab lacks something.
		return runner.Undecidedf(runner.Wakeproof, "the target does not run in the lab: %w", err)
	}
	s.Notef("host-power-loss ran in the lab, on an emulated CPU.")
	err = s.Check(ctx, powerLossFirst, func(ctx context.Context, r *runner.Result) error { return outlivePowerLoss(ctx, r, b, host) })
	if err != nil {
		return err
	}
	return s.Check(ctx, powerLossLater, func(ctx context.Context, r *runner.Result) error {
		if err := b.Consume(ctx); err != nil {
			return err
		}
		return outlivePowerLoss(ctx, r, b, host)
	})
}

func outlivePowerLoss(ctx context.Context, r *runner.Result, b *sandbox.Sandbox, host lab.Victim) error {
	if err := runner.Sequence(ctx, b.Write, b.Sleep); err != nil {
		return err
	}
	r.Eventf("host", "loses power")
	if err := cutPower(ctx, host, filepath.Dir(b.Allocation.StateDir)); err != nil {
		return runner.Wakeproof.Own(err)
	}
	r.Eventf("host", "has booted again")
	if err := runner.Sequence(ctx, b.Wake, b.Verify); err != nil {
		fetchLabLogs(ctx, host, b.Allocation.StateDir)
		return err
	}
	r.Detailf("memory and files intact; a file written without fsync at the same moment was lost")
	return nil
}

// cutPower also proves that the cut loses what was not synced, without which a pass would mean nothing.
func cutPower(ctx context.Context, host lab.Victim, dir string) error {
	canary := filepath.Join(dir, "canary")
	if _, err := lab.Shell(ctx, host, `echo unsynced >"$1"`, canary); err != nil {
		return err
	}
	if err := host.PowerCycle(ctx); err != nil {
		return err
	}
	_, err := lab.Shell(ctx, host, `! grep unsynced "$1" || { echo "a file that was never synced outlived the power loss" >&2; exit 1; }`, canary)
	return err
}

func powerLossLab(ctx context.Context, s *runner.Session) (options lab.Options, err error) {
	// Room for the guest, and for its snapshot to stay dirty in the page cache.
	options.MemoryMiB, options.Dir = max(lab.DefaultMemoryMiB, 3*s.Install.Spec.MemoryMiB), s.Work.Dir
	if options.Wakeproof, err = cache.Self(); err != nil {
		return options, err
	}
	err = options.AddTarget(ctx, s.Install.Resolved)
	return options, err
}

// labSlowdown is how much longer an operation may take on the lab's CPU.
const labSlowdown = 4

func startInLab(ctx context.Context, s *runner.Session, host lab.Victim) (*sandbox.Sandbox, error) {
	b, err := sandbox.NewElsewhere(s, s.Install)
	if err != nil {
		return nil, err
	}
	b.Warm = true // Its snapshot is not on this host, for us to drop from the cache.
	b.Client.Timeout *= labSlowdown
	if b.Client.Config.Accel != "" {
		b.Client.Config.Accel = providers.AccelKVM
	}
	// The directories are the caller's to make durable.
	a := b.Allocation
	_, err = lab.Shell(ctx, host, `mkdir -p -m 700 "$@" && sync`, b.Client.Config.Home, a.StateDir, a.SnapshotDir, a.WorkspaceDir)
	if err != nil {
		return nil, err
	}
	return b, b.Start(ctx)
}

// fetchLabLogs puts the ends of a sandbox's logs where evidence is gathered from.
func fetchLabLogs(ctx context.Context, host lab.Victim, stateDir string) {
	if logs, err := lab.Shell(ctx, host, `find "$1" -name '*.log' -type f -exec tail -v -n 200 {} +`, stateDir); err == nil {
		_ = os.WriteFile(filepath.Join(stateDir, "lab.log"), logs, 0o600) // The verdict stands without them.
	}
}
