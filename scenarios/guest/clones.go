package guest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/guest/probes"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

var (
	freshRandomness = stateCheck("randomness",
		"Two restores of one snapshot share no random values after the agent's wake; with `expect: entropy`, none from the first draw.",
		"The guest has no VM generation ID device, and nothing else can reseed its kernel.",
		"https://github.com/agent-substrate/substrate/pull/1524")
	clonesIsolated = &runner.Check{
		Name: "clone-disks", Owner: runner.Runtime, Needs: []target.Capability{target.Clones},
		Proves:  "Two live restores of one snapshot see none of each other's writes, and leave the snapshot as it was.",
		Hint:    "The path of a writable disk is fixed in the saved state, so every restore opens the same file.",
		Sources: []string{"https://github.com/deeplethe/forkd/issues/317"},
	}
)

// randomSnapshots is how many must repeat nothing. One can by luck: Linux reseeds on a timer, which
// in a young guest falls due every few seconds, and may do so just as the guest is restored.
const randomSnapshots = 3

func checkRandomness(ctx context.Context, s *runner.Session, r *runner.Result) (err error) {
	var alone, after int
	for i := 0; i < randomSnapshots && alone+after == 0; i++ {
		if alone, after, err = countRepeatedDraws(ctx, s); err != nil {
			return err
		}
	}
	repeats := func(count int) error {
		if count == 0 {
			return nil
		}
		return fmt.Errorf("two restores of one snapshot drew %d of the same random values", count)
	}
	r.Measure("repeated unaided", float64(alone), "")
	r.Measure("repeated after the wake", float64(after), "")
	if alone+after > 0 && s.Traits().OrdinaryUser {
		return withoutRepair(s, "the runtime to reseed the guest before it runs", repeats(max(alone, after)), target.Entropy)
	}
	if after > 0 {
		return runner.Expect("fresh randomness after the agent's wake", repeats(after))
	}
	if alone > 0 && s.Install.Target.Expects(target.Entropy) {
		return runner.Expect("the runtime to reseed the guest before it runs", repeats(alone))
	}
	r.Detail = describeUnaided(s, repeats(alone), "no value repeats", "no value repeats", target.Entropy)
	return nil
}

// countRepeatedDraws restores a new guest's snapshot twice in turn, which every runtime with snapshots
// allows. It counts the values that both drew, before the agent's wake and after it.
func countRepeatedDraws(ctx context.Context, s *runner.Session) (alone, after int, err error) {
	p, err := startProbe(ctx, s, probes.Random)
	if err != nil {
		return 0, 0, err
	}
	if _, err := p.Suspend(ctx); err != nil {
		return 0, 0, err
	}
	var unaided, woken [2]probes.Reading
	for i := range 2 {
		if err := p.restore(ctx, p.Attempt()); err != nil {
			return 0, 0, err
		}
		if unaided[i], err = p.read(ctx, p.Exec, probes.Random); err != nil {
			return 0, 0, err
		}
		if _, err := p.wake(ctx); err != nil {
			return 0, 0, err
		}
		if woken[i], err = p.read(ctx, p.Exec, probes.Random); err != nil {
			return 0, 0, err
		}
		if err := runner.Sequence(ctx, p.Verify, p.Discard); err != nil {
			return 0, 0, err
		}
	}
	// One may be further along the same sequence than the other, so each is held against all of the other's.
	alone = unaided[0].Draws.Repeats(unaided[1].Draws)
	after = woken[0].Draws.Fresh().Repeats(unaided[1].Draws, woken[1].Draws) + woken[1].Draws.Fresh().Repeats(unaided[0].Draws, woken[0].Draws)
	return alone, after, p.Close(ctx)
}

func checkCloneDisks(ctx context.Context, s *runner.Session, r *runner.Result) error {
	p, opts, err := bootForProbes(ctx, s, probes.DiskOwner)
	if err != nil {
		return err
	}
	if s.Install.Description.Capabilities.Workspace == providers.WorkspaceDirectory { // shared by design
		opts.Mounts = slices.DeleteFunc(opts.Mounts, func(mount string) bool { return mount == providers.GuestWorkspace })
	}
	if err := cmp.Or(p.start(ctx, opts, probes.DiskOwner), p.usable(probes.DiskOwner)); err != nil {
		return err
	}
	if _, err := p.Suspend(ctx); err != nil {
		return err
	}
	before, err := p.DigestSnapshot(ctx)
	if err != nil {
		return err
	}
	var clones []providers.Exec
	for range 2 {
		attempt := p.Attempt()
		attempt.Clone = true
		if err := p.restore(ctx, attempt); err != nil {
			return err
		}
		clones = append(clones, p.Client.Exec(p.Allocation, p.Generation))
	}
	for _, clone := range slices.Repeat(clones, 2) {
		reading, err := p.read(ctx, clone, probes.DiskOwner)
		if reading.Fault != "" && reading.Instance != "" {
			return runner.Failf("each restore to have disks of its own", "the restores share a disk: %s", reading.Fault)
		} else if err != nil {
			return err
		}
		r.Detail = reading.Observed
	}
	if err := p.ExpectUnchanged(ctx, before); err != nil {
		return err
	}
	return p.finish(ctx)
}
