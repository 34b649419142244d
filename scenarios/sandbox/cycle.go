package sandbox

import (
	"context"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Writes is what a guest ordinarily does between two suspensions.
var Writes = challenge.Step{Fraction: 0.1, Churn: true, Busy: true, Files: true}

// Start is Create and Load.
func (b *Sandbox) Start(ctx context.Context) error {
	if _, err := b.Create(ctx); err != nil {
		return err
	}
	return b.Load(ctx)
}

// Load starts the RAM challenge and the user's workload.
func (b *Sandbox) Load(ctx context.Context) (err error) {
	b.Challenge, err = challenge.Start(ctx, b.Exec, challenge.Options{Seed: b.Seed, Bytes: b.ChallengeBytes})
	if err != nil {
		return runner.Booting.Expect("the RAM challenge to start", err)
	}
	b.startCensus(ctx)
	guest := Guest{Exec: b.Exec, Env: b.Spec.Env, Port: b.port, Suspended: func(context.Context) bool { return b.Cycles > 0 }}
	b.Workload, err = StartWorkload(ctx, b.Session, b.Install.Target, guest)
	return err
}

// Work makes new writes, and runs the user's turn.
func (b *Sandbox) Work(ctx context.Context, step challenge.Step) error {
	if err := b.Challenge.Advance(ctx, b.Exec, step); err != nil {
		return runner.Verifying.Expect("the guest to take new writes", err)
	}
	return b.Workload.Turn(ctx)
}

// Verify checks the challenge and the user's workload.
func (b *Sandbox) Verify(ctx context.Context) error {
	return runner.Sequence(ctx, b.VerifyChallenge, b.Workload.Verify)
}

// VerifyChallenge checks every page and every marker file.
func (b *Sandbox) VerifyChallenge(ctx context.Context) error {
	_, err := b.Challenge.Verify(ctx, b.Exec)
	return runner.Verifying.Expect("memory and files as they were written", err)
}

// Write is Work with the ordinary Writes.
func (b *Sandbox) Write(ctx context.Context) error { return b.Work(ctx, Writes) }

// Sleep is Suspend as a step, for a caller that has no use for its timing.
func (b *Sandbox) Sleep(ctx context.Context) error {
	_, err := b.Suspend(ctx)
	return err
}

// Wake is the same for Resume.
func (b *Sandbox) Wake(ctx context.Context) error {
	_, err := b.Resume(ctx)
	return err
}

// Bounce suspends, takes any steps, resumes, and consumes the snapshot. It returns how long the
// suspend and the resume took.
func (b *Sandbox) Bounce(ctx context.Context, whileSuspended ...func(context.Context) error) (time.Duration, error) {
	suspend, err := b.Suspend(ctx)
	if err != nil {
		return 0, err
	}
	if err := runner.Sequence(ctx, whileSuspended...); err != nil {
		return 0, err
	}
	resume, err := b.Resume(ctx)
	if err != nil {
		return 0, err
	}
	return suspend.Took + resume.Took, b.Consume(ctx)
}

// Cycle is Write, Bounce and Verify, with the census, if one is taken, around the Bounce.
func (b *Sandbox) Cycle(ctx context.Context, whileSuspended ...func(context.Context) error) (took time.Duration, err error) {
	if err = b.Write(ctx); err != nil {
		return 0, err
	}
	b.CountBefore(ctx)
	if took, err = b.Bounce(ctx, whileSuspended...); err != nil {
		return 0, err
	}
	b.CountAfter(ctx)
	return took, b.Verify(ctx)
}

// Pause is a step that lets time pass.
func Pause(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return runner.Sleep(ctx, d) }
}
