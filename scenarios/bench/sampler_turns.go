package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// The stopwatches that go through the control plane.
var (
	wakeWatch      = &stopwatch{name: reports.TurnStart, latencies: []string{reports.TurnStart}, suspends: true, start: startWakes}
	firstTurnWatch = &stopwatch{name: reports.TurnStartCreate, latencies: []string{reports.TurnStartCreate}, start: startFirstTurns}
)

// startControlPlane uses a database that syncs its commits, as a deployment's does: they are part of the latency.
func (m *sampler) startControlPlane(ctx context.Context, idleAfter time.Duration) (*controlplane.Server, error) {
	server, stop, err := m.StartDatabase(ctx, postgres.Options{Durable: true})
	if err != nil {
		return nil, runner.Undecidedf(runner.Host, "%s needs PostgreSQL (--metric can leave it out): %w", m.watch.name, err)
	}
	m.closers = append(m.closers, func(context.Context) error {
		stop()
		return nil
	})
	c, err := sandbox.NewControlPlane(ctx, m.Session, controlplane.Options{Server: server})
	if err != nil {
		return nil, err
	}
	m.closers = append(m.closers, func(ctx context.Context) error {
		c.Close(ctx)
		return nil
	})
	c.Server.Settings.Spec.MemoryMiB, c.Server.Settings.Policy.IdleAfter = m.point.Memory.MiB(), idleAfter
	return c.Server, c.Server.Start(ctx)
}

// patiently bounds work that waits for the control plane, which itself would go on retrying for ever.
func (m *sampler) patiently(ctx context.Context, steps ...func(ctx context.Context, i int) error) error {
	limit := 4 * m.Install.Target.Timeout
	for _, step := range steps {
		bounded, cancel := context.WithTimeout(ctx, limit)
		err := m.together(func(i int) error { return step(bounded, i) })
		cancel()
		if err != nil {
			return runner.Requesting.Expect(fmt.Sprintf("each request to the control plane to succeed within %s", limit), err)
		}
	}
	return nil
}

func startWakes(ctx context.Context, m *sampler) (*rig, error) {
	// Long enough that, as a rule, no sandbox dozes off again while its neighbours are still timed.
	p, err := m.startControlPlane(ctx, time.Duration(m.point.Concurrency)*300*time.Millisecond)
	if err != nil {
		return nil, err
	}
	ids, held := make([]providers.SandboxID, m.point.Concurrency), make([]*challenge.Challenge, m.point.Concurrency)
	workloads := make([]*sandbox.Workload, m.point.Concurrency)
	round := func(ctx context.Context) error {
		return m.patiently(ctx,
			func(ctx context.Context, i int) error {
				if err := held[i].Advance(ctx, p.Client.Exec(ids[i]), m.writes()); err != nil {
					return err
				}
				return workloads[i].Turn(ctx)
			},
			func(ctx context.Context, i int) error {
				sb, err := p.Client.Watch(ctx, ids[i], func(sb api.Sandbox) bool { return sb.Status == api.Suspended || sb.Cause != nil })
				if err != nil {
					return err
				} else if sb.Status != api.Suspended || sb.Snapshot == nil {
					return runner.Suspending.Failf("an idle sandbox to be suspended", "it is %s, with the cause %v", sb.Status, sb.Cause)
				}
				sandbox.SetCache(ctx, sb.Snapshot.Paths, m.point.Cache == reports.Warm)
				return nil
			},
			func(ctx context.Context, i int) error { return m.timeTurn(ctx, p, ids[i], time.Time{}) },
			func(ctx context.Context, i int) error {
				_, err := held[i].VerifyMemory(ctx, p.Client.Exec(ids[i]))
				return runner.Verifying.Expect("memory as it was written", err)
			},
			func(ctx context.Context, i int) error { return workloads[i].Verify(ctx) },
		)
	}
	replace := func(ctx context.Context, i int) error {
		if ids[i] != "" {
			if err := p.Client.Delete(ctx, ids[i]); err != nil {
				return err
			}
		}
		sb, err := p.Client.Create(ctx, api.Create{})
		if err != nil {
			return err
		}
		ids[i] = sb.ID
		held[i], err = challenge.Start(ctx, p.Client.Exec(sb.ID), challenge.Options{Seed: m.Seed(fmt.Sprint("sandbox-", i, "-", m.rounds)), Bytes: int64(m.point.Live)})
		if err != nil {
			return err
		}
		workloads[i], err = sandbox.StartWorkload(ctx, m.Session, m.Install.Target, sandbox.GuestOf(p, sb.ID, p.Client.Exec(sb.ID)))
		return err
	}
	return &rig{round: round, renew: func(ctx context.Context) error { return m.patiently(ctx, replace) }}, nil
}

func startFirstTurns(ctx context.Context, m *sampler) (*rig, error) {
	p, err := m.startControlPlane(ctx, 0)
	ids := make([]providers.SandboxID, m.point.Concurrency)
	return &rig{round: func(ctx context.Context) error {
		return m.patiently(ctx,
			func(ctx context.Context, i int) error {
				sb, err := p.Client.Provision(ctx, api.Create{})
				if err != nil {
					return err
				}
				// The boot begins with the sandbox, a moment before its input can be accepted.
				ids[i] = sb.ID
				return m.timeTurn(ctx, p, sb.ID, sb.CreatedAt)
			},
			func(ctx context.Context, i int) error { return p.Client.Delete(ctx, ids[i]) },
		)
	}}, err
}

// timeTurn runs an empty Turn, and times its start from since, or else from its acceptance.
func (m *sampler) timeTurn(ctx context.Context, p *controlplane.Server, id providers.SandboxID, since time.Time) error {
	turn, err := p.Client.Run(ctx, id, api.Input{Argv: []string{"true"}})
	if since.IsZero() {
		since = turn.AcceptedAt
	}
	t := runner.Timing{Took: turn.StartedAt.Sub(since)}
	var handshake time.Duration
	for _, e := range p.Interposer.Since(0) {
		switch {
		case e.Sandbox != id || e.Start.Before(since) || e.End.After(turn.StartedAt):
		case e.Op == providers.OpRunCommand:
			handshake += e.Duration()
		default:
			for _, step := range e.Steps {
				t.Steps = append(t.Steps, reports.Step{Name: step.Name, MS: reports.MillisOf(step.Duration)})
			}
		}
	}
	t.Steps = append(t.Steps, reports.Step{Name: "wake", MS: reports.MillisOf(handshake)})
	return m.note(ctx, m.watch.name, t, err)
}
