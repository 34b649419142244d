package guest

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/probes"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

var (
	idleTimers = stateCheck("idle-timers",
		"A sleeper on each idle vCPU wakes by its timer alone, in every cycle.",
		"The local timer is restored before what it depends on, or a second snapshot saves default CPU state.",
		"https://github.com/kata-containers/kata-containers/pull/13798", "https://github.com/firecracker-microvm/firecracker/issues/1942")
	wallClock = stateCheck("wall-clock",
		"The wall clock is right after the agent's wake; with `expect: clock`, from the first sample after the restore.",
		"The runtime leaves the clock at the time of the capture, or corrects it late, or does not let the guest set it.",
		"https://github.com/e2b-dev/infra/pull/638")
	monotonicClock = stateCheck("monotonic-clock",
		"The monotonic and boot clocks never go back or leap past the suspension, and they and the guest keep their speed.",
		"The counter's offset or frequency is not restored, or overdue timers flood the guest.",
		"https://github.com/ejc3/fcvm/pull/663")
)

func checkIdleTimers(ctx context.Context, s *runner.Session, r *runner.Result) error {
	p, err := startProbe(ctx, s, probes.Sleepers)
	if err != nil {
		return err
	}
	cycles, decisions := s.Options.Profile.Sized(3, 3, 100), 0
	reading := p.First[probes.Sleepers]
	err = s.Cycles(cycles, func(int) error {
		resumed, err := p.sleepFor(ctx, 0)
		if err != nil {
			return err
		}
		if err := runner.Sleep(ctx, reading.QuietNeeded()); err != nil {
			return err
		}
		if reading, err = p.read(ctx, p.Exec, probes.Sleepers); err != nil {
			return err
		}
		decided, err := reading.JudgeSleepers(resumed)
		if decided {
			decisions++
		}
		return runner.Expect("every sleeper to wake", err)
	})
	if err != nil {
		return err
	}
	if decisions == 0 {
		return runner.Undecidedf(runner.Host, "the host was too slow to tell when the sleepers woke")
	}
	r.Detailf("%d cycles: %s", decisions, reading.Observed)
	return p.finish(ctx)
}

// clockRun is three readings around one long suspension.
type clockRun struct {
	before, unaided, woken probes.Reading
	resumed                time.Time
	// waking is how long the request that set the clock took.
	waking time.Duration
}

func (c *clockRun) play(ctx context.Context, s *runner.Session) error {
	p, err := startProbe(ctx, s, probes.Clocks)
	if err != nil {
		return err
	}
	c.before = p.First[probes.Clocks]
	if c.resumed, err = p.sleepFor(ctx, s.Options.Profile.LongSuspension); err != nil {
		return err
	}
	if c.unaided, err = p.read(ctx, p.Exec, probes.Clocks); err != nil {
		return err
	}
	if c.waking, err = p.wake(ctx); err != nil {
		return err
	}
	if err := runner.Sleep(ctx, time.Second); err != nil { // long enough to show a clock's pace
		return err
	}
	if c.woken, err = p.read(ctx, p.Exec, probes.Clocks); err != nil {
		return err
	}
	return p.finish(ctx)
}

func checkClocks(ctx context.Context, s *runner.Session) {
	var c *clockRun
	var err error
	s.Take(wallClock, monotonicClock)
	played := func(judge func(*clockRun, *runner.Session, *runner.Result) error) runner.CheckFunc {
		return func(ctx context.Context, r *runner.Result) error {
			if c == nil {
				c = new(clockRun)
				err = c.play(ctx, s)
			}
			if err != nil {
				return err
			}
			return judge(c, s, r)
		}
	}
	_ = s.Check(ctx, wallClock, played((*clockRun).judgeWall))
	_ = s.Check(ctx, monotonicClock, played((*clockRun).judgeMonotonic))
}

func (c *clockRun) judgeWall(s *runner.Session, r *runner.Result) error {
	r.Measure("error unaided", float64(reports.MillisOf(c.unaided.WallError())), reports.UnitMillis)
	r.Measure("error after the wake", float64(reports.MillisOf(c.woken.WallError())), reports.UnitMillis)
	unaided := c.unaided.JudgeFirstWall(c.resumed)
	if unaided != nil && s.Traits().OrdinaryUser {
		return withoutRepair(s, "the runtime to set the clock before the guest runs", unaided, target.Clock)
	}
	if err := c.woken.JudgeWall(c.waking); err != nil {
		return runner.Expect("the right time after the agent's wake", err)
	}
	if unaided != nil && s.Install.Target.Expects(target.Clock) {
		return runner.Expect("the runtime to set the clock before the guest runs", unaided)
	}
	r.Detail = describeUnaided(s, unaided, "right from the first sample", "right", target.Clock)
	return nil
}

// withoutRepair judges a runtime's own fault where the agent is not root, and so cannot make up for it.
func withoutRepair(s *runner.Session, expected string, fault error, strict target.Capability) error {
	if s.Install.Target.Expects(strict) {
		return runner.Expect(expected, fault)
	}
	s.Notef("After a resume, %v, and an ordinary user cannot repair that. To make it a failure, add %s to the target's expect.", fault, strict)
	return runner.NotApplicable(fmt.Sprintf("the helper declares the trait ordinary_user, so the agent's wake repairs nothing; the runtime alone: %v", fault))
}

// describeUnaided reports a runtime's own behaviour beside the result of the agent's repair.
func describeUnaided(s *runner.Session, fault error, ifNone, afterWake string, strict target.Capability) string {
	if fault == nil {
		return fmt.Sprintf("the runtime alone: %s; after the agent's wake: %s", ifNone, afterWake)
	}
	s.Notef("Without the agent's wake, %v. To make that a failure, add %s to the target's expect.", fault, strict)
	return fmt.Sprintf("the runtime alone: %v; after the agent's wake: %s", fault, afterWake)
}

func (c *clockRun) judgeMonotonic(_ *runner.Session, r *runner.Result) error {
	suspended, passed := c.resumed.Sub(c.before.Received), c.unaided.Clocks.Monotonic-c.before.Clocks.Monotonic
	r.Measure("suspended", float64(reports.MillisOf(suspended)), reports.UnitMillis)
	r.Measure("advanced", float64(reports.MillisOf(passed)), reports.UnitMillis)
	r.Detailf("advanced by %s across a suspension of %s", passed.Round(time.Millisecond), suspended.Round(time.Millisecond))
	return runner.Expect("clocks that keep pace with the host's",
		cmp.Or(c.unaided.JudgeMonotonic(c.before, suspended), c.woken.JudgeMonotonic(c.unaided, 0), probes.JudgeSpeed(c.before, c.unaided, c.woken)))
}
