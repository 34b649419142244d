package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// smallChallenge is for scenarios whose subject is the lifecycle, and which verify many times.
const smallChallenge = 4 << 20

// Managed is a sandbox of the control plane that holds a RAM challenge.
type Managed struct {
	*controlplane.Sandbox
	ControlPlane   *ControlPlane
	ChallengeBytes int64
	Challenge      *challenge.Challenge
	boots          int
	// generation is the one whose memory was last found to be right.
	generation providers.Generation
}

// NewSandbox prepares a sandbox. Nothing runs until Create.
func (c *ControlPlane) NewSandbox() *Managed {
	return &Managed{ControlPlane: c, ChallengeBytes: smallChallenge}
}

// Create waits until the sandbox is Ready, and loads it.
func (m *Managed) Create(ctx context.Context, config api.Configuration) (err error) {
	if m.Sandbox, err = m.ControlPlane.Server.Create(ctx, config); err != nil {
		return runner.Booting.Expect("a sandbox that becomes Ready", err)
	}
	return m.Load(ctx)
}

// Open starts the control plane, and creates the sandbox with a file in its workspace.
func (m *Managed) Open(ctx context.Context) error {
	if err := m.ControlPlane.Server.Start(ctx); err != nil {
		return err
	}
	if err := m.Create(ctx, api.Configuration{}); err != nil {
		return err
	}
	return m.Upload(ctx, "kept.txt", []byte(m.ID))
}

// Load starts a new challenge, as each boot needs.
func (m *Managed) Load(ctx context.Context) (err error) {
	m.boots++
	opts := challenge.Options{Seed: m.ControlPlane.Seed(fmt.Sprint("boot-", m.boots)), Bytes: m.ChallengeBytes}
	if m.Challenge, err = challenge.Start(ctx, m.Exec, opts); err != nil {
		return runner.Booting.Expect("the RAM challenge to start", err)
	}
	return m.noteGeneration(ctx)
}

func (m *Managed) noteGeneration(ctx context.Context) error {
	err := m.Refresh(ctx)
	m.generation = m.Generation
	return err
}

// Write changes memory, so that a return to any earlier snapshot would show.
func (m *Managed) Write(ctx context.Context) error {
	return runner.Verifying.Expect("the guest to take new writes", m.Challenge.Advance(ctx, m.Exec, challenge.Step{Fraction: Writes.Fraction}))
}

// Verify is one Turn, and so wakes an idle sandbox.
func (m *Managed) Verify(ctx context.Context) error {
	if _, err := m.Challenge.Verify(ctx, m.Exec); err != nil {
		return runner.Verifying.Expect("memory and files as they were written", err)
	}
	return m.noteGeneration(ctx)
}

// VerifyRestored is verify, for a guest that must have become a new generation since the last time.
func (m *Managed) VerifyRestored(ctx context.Context) error {
	before := m.generation
	if err := m.Verify(ctx); err != nil {
		return err
	}
	if m.generation <= before {
		return runner.Failf("a new generation", "generation %d followed generation %d", m.generation, before)
	}
	return nil
}

// Audit has the guest account for its Turns and files, and judges the history so far.
func (m *Managed) Audit(ctx context.Context) error {
	return runner.Sequence(ctx, m.ReadBack, m.ControlPlane.Server.Settle)
}

// ExpectMemoryLost checks that the loss of the last verified generation is on record.
func (m *Managed) ExpectMemoryLost(ctx context.Context, cause api.Code) error {
	if err := m.Refresh(ctx); err != nil {
		return err
	}
	if lost := m.MemoryLost; lost == nil || lost.Generation < m.generation || lost.Cause == nil || lost.Cause.Code != cause {
		return runner.Failf(fmt.Sprintf("a record that generation %d lost its memory for %s", m.generation, cause), "the latest record is %+v", lost)
	}
	return nil
}

// ExpectFreshBoot checks that the old memory is gone and the workspace is not, and loads the guest again.
func (m *Managed) ExpectFreshBoot(ctx context.Context) error {
	_, err := m.Challenge.VerifyMemory(ctx, m.Exec)
	switch failure, answered := errors.AsType[*challenge.Failure](err); {
	case err == nil:
		return runner.Failf("a fresh boot, without the old memory", "the old challenge is still there")
	case !answered || failure.Kind != challenge.ColdBoot:
		return runner.Verifying.Expect("a fresh boot, without the old memory", err)
	}
	return runner.Sequence(ctx, m.Load, m.ReadBack)
}
