package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	idleAfterTurn = &runner.Check{
		Name: "after-a-turn", Owner: runner.Helper, Always: true,
		About:   []runner.Stage{runner.Requesting},
		Proves:  "A sandbox is suspended only after a Turn has ended and the idle time has passed, however long and silent the Turn.",
		Hint:    "The idle clock ran during the Turn, or the capture failed.",
		Sources: []string{"https://github.com/superradcompany/microsandbox/pull/934"},
	}
	idleReads = &runner.Check{
		Name: "reads-do-not-wake", Owner: runner.Wakeproof,
		Proves: "Reading status, events and history leaves a sandbox suspended.",
		Hint:   "A read was routed through the guest.",
	}
	idleWakes = &runner.Check{
		Name: "wake", Owner: runner.Helper, Family: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "Input, an upload and a listing each wake the sandbox with its memory, and restart the idle clock.",
		Hint:   "The restore or the handshake failed; the timeline has the cause.",
	}
	idleAfterResume = &runner.Check{
		Name: "after-a-resume", Owner: runner.Wakeproof,
		Proves:  "A sandbox that is resumed with no work to do stays up for a whole new idle time.",
		Hint:    "The idle clock counts from the creation or the last Turn, and not from the resume.",
		Sources: []string{"https://github.com/superserve-ai/sandbox/pull/123"},
	}
	idleCancelled = &runner.Check{
		Name: "work-cancels", Owner: runner.Helper,
		About:  []runner.Stage{runner.Requesting},
		Proves: "Input that arrives before the capture cancels the suspension, and runs in the same generation.",
		Hint:   "The capture was committed on an old revision, or the parked guest could not be woken in place.",
	}
	idleExpires = &runner.Check{
		Name: "retention", Owner: runner.Helper, Needs: []target.Capability{target.Workspace},
		About:  []runner.Stage{runner.Requesting},
		Proves: "When retention ends the snapshot goes and the loss is recorded; the next input finds the files on a fresh boot.",
		Hint:   "The allocation could not be released, or the workspace went with it.",
	}
	idleCapacity = &runner.Check{
		Name: "capacity", Owner: runner.Helper, Needs: []target.Capability{target.Workspace},
		About:  []runner.Stage{runner.Requesting},
		Proves: "At capacity, an idle sandbox gives up its snapshot to a new one, and the loss is recorded.",
		Hint:   "The idle sandbox's workspace did not look intact, so it did not qualify for cold replacement.",
	}
)

// Idle lets a sandbox suspend itself.
var Idle = &runner.Scenario{
	Name: "idle-suspension", From: runner.Release, Needs: []target.Capability{target.Suspension},
	Beside: runner.Others, Takes: runner.Seconds{20, 25, 60},
	Summary: "An idle sandbox suspends itself, and work wakes it",
	Checks:  []*runner.Check{idleAfterTurn, idleReads, idleWakes, idleAfterResume, idleCancelled, idleExpires, idleCapacity, sandbox.InvariantsHold},
	Run: func(ctx context.Context, s *runner.Session) error {
		return sandbox.WithControlPlane(ctx, s, func(c *sandbox.ControlPlane) error {
			c.Server.Settings.Policy.IdleAfter = idleTime
			i := idleSandbox{c.NewSandbox()}
			return c.Play(ctx,
				sandbox.Step{Check: idleAfterTurn, Body: i.afterTurn},
				sandbox.Step{Check: idleReads, Body: i.reads},
				sandbox.Step{Check: idleWakes, Case: "input", Body: i.wakeByInput},
				sandbox.Step{Check: idleWakes, Case: "upload", Body: i.wakeBy(func(ctx context.Context) error { return i.Upload(ctx, "kept.txt", []byte(i.ID)) })},
				sandbox.Step{Check: idleWakes, Case: "listing", Body: i.wakeBy(func(ctx context.Context) error { _, err := i.Files(ctx); return err })},
				sandbox.Step{Check: idleAfterResume, Body: i.afterResume},
				sandbox.Step{Check: idleCancelled, Body: i.cancelled},
				sandbox.Step{Check: idleExpires, Body: i.expires},
				sandbox.Step{Check: idleCapacity, Body: i.capacity},
			)
		})
	},
}

// idleTime is only ever checked as a lower bound: on a busy host the sandbox is suspended between
// two Turns as well, which does no harm.
const idleTime = 250 * time.Millisecond

// idleSandbox is a sandbox that each check leaves at rest.
type idleSandbox struct{ *sandbox.Managed }

// rest waits for the next suspension, and checks that it began no sooner than idleTime after the
// last Turn or, if that came later, the last wake.
func (i idleSandbox) rest(ctx context.Context, last api.Turn) error {
	if err := sandbox.AwaitIdleSuspension(ctx, i.Sandbox); err != nil {
		return err
	}
	events, err := i.Observe(ctx)
	active, activity := last.FinishedAt, "the Turn's end"
	for _, e := range events {
		if e.Kind == api.EventPhase && e.Phase == api.PhaseRunning && e.At.After(active) {
			active, activity = e.At, "the resume"
		}
		if e.Phase == api.PhaseQuiescing && e.At.After(last.StartedAt) && e.At.Sub(active) < idleTime {
			return runner.Failf(fmt.Sprintf("%s of inactivity before a suspension", idleTime), "one began %s after %s", e.At.Sub(active), activity)
		}
	}
	return err
}

// afterResume finds a sandbox whose idle time has run out, since that is why it is suspended.
func (i idleSandbox) afterResume(ctx context.Context, _ *runner.Result) error {
	if err := i.Resume(ctx); err != nil {
		return err
	}
	if err := i.rest(ctx, i.LastTurn); err != nil {
		return err
	}
	return runner.Sequence(ctx, i.VerifyRestored, i.readBackAndRest)
}

func (i idleSandbox) readBackAndRest(ctx context.Context) error {
	if err := i.ReadBack(ctx); err != nil {
		return err
	}
	return i.rest(ctx, i.LastTurn)
}

func (i idleSandbox) afterTurn(ctx context.Context, _ *runner.Result) (err error) {
	if err := i.ControlPlane.Server.Start(ctx); err != nil {
		return err
	}
	if i.Sandbox, err = i.ControlPlane.Server.Create(ctx, api.Configuration{}); err != nil {
		return err
	}
	if err := runner.Sleep(ctx, 2*idleTime); err != nil {
		return err
	}
	if err := sandbox.ExpectStatus(ctx, i.Sandbox, api.Ready, ""); err != nil {
		return err
	}
	if err := i.Load(ctx); err != nil {
		return err
	}
	if _, err := i.Shell(ctx, "sleep 1"); err != nil {
		return err
	}
	if err := i.rest(ctx, i.LastTurn); err != nil {
		return err
	}
	return i.ControlPlane.Server.Settle(ctx)
}

func (i idleSandbox) reads(ctx context.Context, _ *runner.Result) error {
	p, revision := i.ControlPlane.Server, i.Revision
	mark := p.Interposer.Mark()
	if _, err := i.Observe(ctx); err != nil {
		return err
	}
	if err := runner.Sequence(ctx, func(ctx context.Context) error { return runner.Sleep(ctx, idleTime) }, i.Refresh); err != nil {
		return err
	}
	if calls := p.Interposer.Since(mark); i.Revision != revision || len(calls) > 0 {
		return runner.Failf("no change and no helper call", "the sandbox is %s, after these calls: %v", i.Status, calls)
	}
	return nil
}

// wakeByInput measures what the control plane adds to the helper's own time.
func (i idleSandbox) wakeByInput(ctx context.Context, r *runner.Result) error {
	var starts, overheads stats.Float64Data
	for range max(i.ControlPlane.Options.Profile.Cycles/20, 1) {
		if err := i.VerifyRestored(ctx); err != nil {
			return err
		}
		start := i.LastTurn.StartedAt.Sub(i.LastTurn.AcceptedAt)
		starts = append(starts, float64(reports.MillisOf(start)))
		overheads = append(overheads, float64(reports.MillisOf(start-i.ControlPlane.Server.HelperTime(i.LastTurn))))
		if err := i.Write(ctx); err != nil {
			return err
		}
		if err := i.rest(ctx, i.LastTurn); err != nil {
			return err
		}
	}
	start, _ := starts.Median()
	overhead, _ := overheads.Median()
	r.Measure("turn-start, median", start, reports.UnitMillis)
	r.Measure("turn-start minus helper calls, median", overhead, reports.UnitMillis)
	r.Detailf("%d wakes; the control plane adds %.1f ms to the helper's calls at the median", len(starts), overhead)
	return nil
}

func (i idleSandbox) wakeBy(operation func(context.Context) error) runner.CheckFunc {
	return func(ctx context.Context, _ *runner.Result) error {
		suspended := i.Generation
		if err := operation(ctx); err != nil {
			return err
		}
		if woken := i.LastTurn.Generation; woken <= suspended {
			return runner.Failf("a new generation", "generation %d did the work", woken)
		}
		if err := i.rest(ctx, i.LastTurn); err != nil {
			return err
		}
		return runner.Sequence(ctx, i.VerifyRestored, i.readBackAndRest)
	}
}

// holdAgent holds back the reply to the next agent request of a kind, until release is called.
func holdAgent(ctx context.Context, p *controlplane.Server, op agent.Op) (held *interposer.Injection, release func()) {
	holding, release := context.WithCancel(ctx)
	return p.Interposer.Inject(
		func(req providers.Request) bool { return controlplane.AgentRequest(req).Op == op },
		interposer.Fault{Name: "slow-reply", Apply: func(ctx context.Context, req providers.Request, next providers.Caller) (providers.Reply, error) {
			defer func() { <-holding.Done() }()
			return next.Call(ctx, req)
		}},
	), release
}

func (i idleSandbox) cancelled(ctx context.Context, _ *runner.Result) error {
	parking, release := holdAgent(ctx, i.ControlPlane.Server, agent.OpPark)
	defer release()
	if err := i.Write(ctx); err != nil {
		return err
	}
	awake := i.LastTurn.Generation
	if err := parking.Await(ctx); err != nil {
		return err
	}
	turn, err := i.Submit(ctx, providers.Command{})
	if release(); err == nil {
		turn, err = i.Finish(ctx, turn)
	}
	if err != nil {
		return err
	}
	if turn.Generation != awake {
		return runner.Failf(fmt.Sprintf("generation %d to run the input", awake), "generation %d ran it", turn.Generation)
	}
	return runner.Sequence(ctx, i.Verify, i.readBackAndRest)
}

func (i idleSandbox) expires(ctx context.Context, _ *runner.Result) error {
	p := i.ControlPlane.Server
	usual := p.Settings.Policy.Retention
	p.Settings.Policy.Retention = idleTime
	if err := runner.Sequence(ctx, p.Restart, i.VerifyRestored); err != nil {
		return err
	}
	if err := i.Await(ctx, func(now api.Sandbox) bool { return now.Allocation == nil }); err != nil {
		return runner.Expect("retention to end", err)
	}
	if err := i.ExpectMemoryLost(ctx, api.CauseExpired); err != nil {
		return err
	}
	p.Settings.Policy.Retention = usual
	return runner.Sequence(ctx, p.Settle, p.Restart, i.ExpectFreshBoot, i.readBackAndRest, p.Settle)
}

func (i idleSandbox) capacity(ctx context.Context, _ *runner.Result) error {
	p := i.ControlPlane.Server
	p.Settings.Policy.Capacity = 1
	if err := p.Restart(ctx); err != nil {
		return err
	}
	if _, err := p.Create(ctx, api.Configuration{}); err != nil {
		return runner.Expect("room for a new sandbox", err)
	}
	return i.ExpectMemoryLost(ctx, api.CauseCapacity)
}
