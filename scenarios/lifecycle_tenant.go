package scenarios

import (
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// smallChallenge is for scenarios whose subject is the lifecycle, and which verify many times.
const smallChallenge = 4 << 20

// tenant is a sandbox of the control plane that holds a RAM challenge.
type tenant struct {
	*controlplane.Sandbox
	control   *Control
	bytes     int64
	boots     int
	challenge *challenge.Challenge
	// generation is the one whose memory was last found to be right.
	generation providers.Generation
}

// newTenant prepares a tenant. Nothing runs until create.
func (c *Control) newTenant() *tenant { return &tenant{control: c, bytes: smallChallenge} }

func (t *tenant) create(ctx context.Context, config api.Configuration) (err error) {
	if t.Sandbox, err = t.control.Plane.Create(ctx, config); err != nil {
		return Expect("a sandbox that becomes Ready", err)
	}
	return t.load(ctx)
}

// open starts the control plane, and creates the sandbox with a file in its workspace.
func (t *tenant) open(ctx context.Context) error {
	if err := t.control.Plane.Start(ctx); err != nil {
		return err
	}
	if err := t.create(ctx, api.Configuration{}); err != nil {
		return err
	}
	return t.Upload(ctx, "kept.txt", []byte(t.ID))
}

// load starts a new challenge, as each boot needs.
func (t *tenant) load(ctx context.Context) (err error) {
	t.boots++
	opts := challenge.Options{Seed: t.control.Seed(fmt.Sprint("boot-", t.boots)), Bytes: t.bytes}
	if t.challenge, err = challenge.Start(ctx, t.Exec, opts); err != nil {
		return Expect("the RAM challenge to start", err)
	}
	return t.noteGeneration(ctx)
}

func (t *tenant) noteGeneration(ctx context.Context) error {
	err := t.Refresh(ctx)
	t.generation = t.Generation
	return err
}

// write changes memory, so that a return to any earlier snapshot would show.
func (t *tenant) write(ctx context.Context) error {
	return Expect("the guest to take new writes", t.challenge.Advance(ctx, t.Exec, challenge.Step{Fraction: Writes.Fraction}))
}

// verify is one Turn, and so wakes an idle sandbox.
func (t *tenant) verify(ctx context.Context) error {
	if _, err := t.challenge.Verify(ctx, t.Exec); err != nil {
		return Expect("memory and files as they were written", err)
	}
	return t.noteGeneration(ctx)
}

// verifyRestored is verify, for a guest that must have become a new generation since the last time.
func (t *tenant) verifyRestored(ctx context.Context) error {
	before := t.generation
	if err := t.verify(ctx); err != nil {
		return err
	}
	if t.generation <= before {
		return Failf("a new generation", "generation %d followed generation %d", t.generation, before)
	}
	return nil
}

// audit has the guest account for its Turns and files, and judges the history so far.
func (t *tenant) audit(ctx context.Context) error {
	return inTurn(ctx, t.ReadBack, t.control.Plane.Settle)
}

// expectMemoryLost checks that the loss of the last verified generation is on record.
func (t *tenant) expectMemoryLost(ctx context.Context, cause api.Code) error {
	if err := t.Refresh(ctx); err != nil {
		return err
	}
	if lost := t.MemoryLost; lost == nil || lost.Generation < t.generation || lost.Cause == nil || lost.Cause.Code != cause {
		return Failf(fmt.Sprintf("a record that generation %d lost its memory for %s", t.generation, cause), "the latest record is %+v", lost)
	}
	return nil
}

// expectFreshBoot checks that the old memory is gone and the workspace is not, and loads the guest again.
func (t *tenant) expectFreshBoot(ctx context.Context) error {
	_, err := t.challenge.VerifyMemory(ctx, t.Exec)
	if !is[*challenge.Failure](err) {
		return Failf("a fresh boot, without the old memory", "verifying the old challenge gave: %v", err)
	}
	return inTurn(ctx, t.load, t.ReadBack)
}
