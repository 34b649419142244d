package scenarios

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
)

var (
	idleAfterTurn = &Check{
		Name: "after-a-turn", Judges: reports.JudgedHelper, Always: true,
		Proves:  "A sandbox is suspended only after a Turn has ended and the idle time has passed, however long and silent the Turn.",
		Hint:    "The idle clock ran during the Turn, or the capture failed.",
		Sources: []string{"https://github.com/superradcompany/microsandbox/pull/934"},
	}
	idleReads = &Check{
		Name: "reads-do-not-wake", Judges: reports.JudgedBundled,
		Proves: "Reading status, events and history leaves a sandbox suspended.",
		Hint:   "A read was routed through the guest.",
	}
	idleWakes = &Check{
		Name: "wake", Judges: reports.JudgedHelper, Family: true,
		Proves: "Input, an upload and a listing each wake the sandbox with its memory, and restart the idle clock.",
		Hint:   "The restore or the handshake failed; the timeline has the cause.",
	}
	idleAfterResume = &Check{
		Name: "after-a-resume", Judges: reports.JudgedBundled,
		Proves:  "A sandbox that is resumed with no work to do stays up for a whole new idle time.",
		Hint:    "The idle clock counts from the creation or the last Turn, and not from the resume.",
		Sources: []string{"https://github.com/superserve-ai/sandbox/pull/123"},
	}
	idleCancelled = &Check{
		Name: "work-cancels", Judges: reports.JudgedHelper,
		Proves: "Input that arrives before the capture cancels the suspension, and runs in the same generation.",
		Hint:   "The capture was committed on an old revision, or the parked guest could not be woken in place.",
	}
	idleExpires = &Check{
		Name: "retention", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Workspace},
		Proves: "When retention ends the snapshot goes and the loss is recorded; the next input finds the files on a fresh boot.",
		Hint:   "The allocation could not be released, or the workspace went with it.",
	}
	idleCapacity = &Check{
		Name: "capacity", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Workspace},
		Proves: "At capacity, an idle sandbox gives up its snapshot to a new one, and the loss is recorded.",
		Hint:   "The idle sandbox's workspace did not look intact, so it did not qualify for cold replacement.",
	}
)

var idleSuspension = &Scenario{
	Name: "idle-suspension", From: Release, Needs: []target.Capability{target.Suspension},
	Summary: "An idle sandbox suspends itself, and work wakes it",
	Checks:  []*Check{idleAfterTurn, idleReads, idleWakes, idleAfterResume, idleCancelled, idleExpires, idleCapacity, invariantsHold},
	Run: func(ctx context.Context, s *Session) error {
		return s.WithControl(ctx, func(c *Control) error {
			c.Plane.Settings.Policy.IdleAfter = idleTime
			i := idler{c.newTenant()}
			return c.play(ctx,
				controlStep{check: idleAfterTurn, body: i.afterTurn},
				controlStep{check: idleReads, body: i.reads},
				controlStep{idleWakes, "input", i.wakeByInput},
				controlStep{idleWakes, "upload", i.wakeBy(func(ctx context.Context) error { return i.Upload(ctx, "kept.txt", []byte(i.ID)) })},
				controlStep{idleWakes, "listing", i.wakeBy(func(ctx context.Context) error { _, err := i.Files(ctx); return err })},
				controlStep{check: idleAfterResume, body: i.afterResume},
				controlStep{check: idleCancelled, body: i.cancelled},
				controlStep{check: idleExpires, body: i.expires},
				controlStep{check: idleCapacity, body: i.capacity},
			)
		})
	},
}

// idleTime is only ever checked as a lower bound: on a busy host the sandbox is suspended between
// two Turns as well, which does no harm.
const idleTime = 250 * time.Millisecond

// idler is a tenant that each check leaves at rest.
type idler struct{ *tenant }

// rest waits for the next suspension, and checks that it began no sooner than idleTime after the
// last Turn or, if that came later, the last wake.
func (i idler) rest(ctx context.Context, last api.Turn) error {
	if err := awaitIdleSuspension(ctx, i.Sandbox); err != nil {
		return err
	}
	events, err := i.Observe(ctx)
	active, activity := last.FinishedAt, "the Turn's end"
	for _, e := range events {
		if e.Kind == api.EventPhase && e.Phase == api.PhaseRunning && e.At.After(active) {
			active, activity = e.At, "the resume"
		}
		if e.Phase == api.PhaseQuiescing && e.At.After(last.StartedAt) && e.At.Sub(active) < idleTime {
			return Failf(fmt.Sprintf("%s of inactivity before a suspension", idleTime), "one began %s after %s", e.At.Sub(active), activity)
		}
	}
	return err
}

// afterResume finds a sandbox whose idle time has run out, since that is why it is suspended.
func (i idler) afterResume(ctx context.Context, _ *Result) error {
	if err := i.Resume(ctx); err != nil {
		return err
	}
	if err := i.rest(ctx, i.LastTurn); err != nil {
		return err
	}
	return inTurn(ctx, i.verifyRestored, i.readBackAndRest)
}

func (i idler) readBackAndRest(ctx context.Context) error {
	if err := i.ReadBack(ctx); err != nil {
		return err
	}
	return i.rest(ctx, i.LastTurn)
}

func (i idler) afterTurn(ctx context.Context, _ *Result) (err error) {
	if err := i.control.Plane.Start(ctx); err != nil {
		return err
	}
	if i.Sandbox, err = i.control.Plane.Create(ctx, api.Configuration{}); err != nil {
		return err
	}
	if err := Sleep(ctx, 2*idleTime); err != nil {
		return err
	}
	if err := expectStatus(ctx, i.Sandbox, api.Ready, ""); err != nil {
		return err
	}
	if err := i.load(ctx); err != nil {
		return err
	}
	if _, err := i.Shell(ctx, "sleep 1"); err != nil {
		return err
	}
	if err := i.rest(ctx, i.LastTurn); err != nil {
		return err
	}
	return i.control.Plane.Settle(ctx)
}

func (i idler) reads(ctx context.Context, _ *Result) error {
	p, revision := i.control.Plane, i.Revision
	mark := p.Interposer.Mark()
	if _, err := i.Observe(ctx); err != nil {
		return err
	}
	if err := inTurn(ctx, func(ctx context.Context) error { return Sleep(ctx, idleTime) }, i.Refresh); err != nil {
		return err
	}
	if calls := p.Interposer.Since(mark); i.Revision != revision || len(calls) > 0 {
		return Failf("no change and no helper call", "the sandbox is %s, after these calls: %v", i.Status, calls)
	}
	return nil
}

// wakeByInput measures what the control plane adds to the helper's own time.
func (i idler) wakeByInput(ctx context.Context, r *Result) error {
	var starts, overheads stats.Float64Data
	for range max(i.control.Options.Profile.Cycles/20, 1) {
		if err := i.verifyRestored(ctx); err != nil {
			return err
		}
		start := i.LastTurn.StartedAt.Sub(i.LastTurn.AcceptedAt)
		starts = append(starts, float64(reports.MillisOf(start)))
		overheads = append(overheads, float64(reports.MillisOf(start-i.control.Plane.HelperTime(i.LastTurn))))
		if err := i.write(ctx); err != nil {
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

func (i idler) wakeBy(operation func(context.Context) error) CheckFunc {
	return func(ctx context.Context, _ *Result) error {
		suspended := i.Generation
		if err := operation(ctx); err != nil {
			return err
		}
		if woken := i.LastTurn.Generation; woken <= suspended {
			return Failf("a new generation", "generation %d did the work", woken)
		}
		if err := i.rest(ctx, i.LastTurn); err != nil {
			return err
		}
		return inTurn(ctx, i.verifyRestored, i.readBackAndRest)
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

func (i idler) cancelled(ctx context.Context, _ *Result) error {
	parking, release := holdAgent(ctx, i.control.Plane, agent.OpPark)
	defer release()
	if err := i.write(ctx); err != nil {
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
		return Failf(fmt.Sprintf("generation %d to run the input", awake), "generation %d ran it", turn.Generation)
	}
	return inTurn(ctx, i.verify, i.readBackAndRest)
}

func (i idler) expires(ctx context.Context, _ *Result) error {
	p := i.control.Plane
	usual := p.Settings.Policy.Retention
	p.Settings.Policy.Retention = idleTime
	if err := inTurn(ctx, p.Restart, i.verifyRestored); err != nil {
		return err
	}
	if err := i.Await(ctx, func(now api.Sandbox) bool { return now.Allocation == nil }); err != nil {
		return Expect("retention to end", err)
	}
	if err := i.expectMemoryLost(ctx, api.CauseExpired); err != nil {
		return err
	}
	p.Settings.Policy.Retention = usual
	return inTurn(ctx, p.Settle, p.Restart, i.expectFreshBoot, i.readBackAndRest, p.Settle)
}

func (i idler) capacity(ctx context.Context, _ *Result) error {
	p := i.control.Plane
	p.Settings.Policy.Capacity = 1
	if err := p.Restart(ctx); err != nil {
		return err
	}
	if _, err := p.Create(ctx, api.Configuration{}); err != nil {
		return Expect("room for a new sandbox", err)
	}
	return i.expectMemoryLost(ctx, api.CauseCapacity)
}
