package network

import (
	"context"
	"errors"
	"fmt"
	"time"

	traffic "github.com/wakeproof/wakeproof/fixtures/guest/network"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func (g *guest) answersAt(transport providers.Transport) error {
	at := g.published(transport)
	expected := fmt.Sprintf("the guest's process to answer at its published port %s", at)
	identity, err := traffic.Ask(at, providers.NewID(), g.patience)
	if err == nil && identity != g.process.Identity {
		return runner.Failf(expected, "another process answered")
	}
	return runner.Expect(expected, err)
}

func (g *guest) answers(context.Context) error {
	if err := g.answersAt(providers.TCP); err != nil {
		return err
	}
	return g.answersAt(providers.UDP)
}

func expectPublished(transport providers.Transport) func(context.Context, *runner.Result, *guest) error {
	return func(ctx context.Context, r *runner.Result, g *guest) error {
		r.Detailf("PID %d answered the first request", g.process.PID)
		return g.stillWorks(ctx, func(context.Context) error { return g.answersAt(transport) })
	}
}

// expectVacant starts a neighbour with the same guest port, which may get whatever the runtime took
// back from g. It looks at g's ports after the neighbour's boot, and again after its resume. With
// mayAnswer, g itself may answer: some runtimes wake a sandbox for a request.
func (g *guest) expectVacant(ctx context.Context, state string, mayAnswer bool) (neighbour *guest, err error) {
	if neighbour, err = g.boot(ctx); err != nil {
		return nil, err
	}
	look := func(ctx context.Context) error {
		// This is the control, and shows how long an answer would take.
		start := time.Now()
		if err := neighbour.beforehand(neighbour.answers(ctx)); err != nil {
			return fmt.Errorf("a second sandbox: %w", err)
		}
		patience := min(g.patience, time.Second+5*time.Since(start))
		for _, transport := range transports {
			at := g.published(transport)
			expected := fmt.Sprintf("no answer at %s, the port of a sandbox that is %s", at, state)
			switch identity, err := traffic.Ask(at, providers.NewID(), patience); {
			case errors.Is(err, traffic.ErrStranger):
				continue // A proxy may say that the sandbox is away.
			case err == nil && identity != g.process.Identity:
				return runner.Failf(expected, "another sandbox answered")
			case err == nil && !mayAnswer:
				return runner.Failf(expected, "that sandbox still answered")
			}
		}
		return nil
	}
	return neighbour, runner.Sequence(ctx, look, neighbour.quiet, neighbour.box.Sleep, neighbour.box.Wake, look, neighbour.box.Consume)
}

func expectPortsKept(ctx context.Context, r *runner.Result, g *guest) error {
	if err := g.beforehand(g.answers(ctx)); err != nil {
		return err
	}
	if err := runner.Sequence(ctx, g.quiet, g.box.Sleep); err != nil {
		return err
	}
	neighbour, err := g.expectVacant(ctx, "suspended", true)
	if neighbour != nil {
		defer neighbour.retire(ctx)
	}
	if err != nil {
		return err
	}
	r.Detailf("a second sandbox was booted and resumed meanwhile")
	return runner.Sequence(ctx, g.box.Wake, g.answers, neighbour.answers, g.box.Consume)
}

func expectPortsFreed(ctx context.Context, r *runner.Result, g *guest) error {
	// What a restore has set up must go too.
	if err := g.beforehand(g.answers(ctx)); err != nil {
		return err
	}
	kill := func(ctx context.Context) error {
		return runner.Deleting.Expect("kill to succeed", g.box.Client.Kill(ctx, g.box.Attempt()))
	}
	if err := runner.Sequence(ctx, g.quiet, g.box.Sleep, g.box.Wake, kill); err != nil {
		return err
	}
	r.Detailf("a second sandbox was booted and resumed afterwards")
	_, err := g.expectVacant(ctx, "deleted", false)
	return err
}
