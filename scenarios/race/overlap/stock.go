package overlap

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// takeStock compares what the helper lists with the model and the host, and keeps one snapshot at most.
func (s *Sandbox) takeStock(ctx context.Context, snapshotOutdated bool) error {
	e := &event{name: "get_info", from: s.tick(), req: s.request(providers.OpGetInfo)}
	c, err := s.ask(ctx, nil, e.req)
	if err != nil {
		return err
	}
	if e.reply, e.to = c.reply, s.tick(); e.reply.Info == nil && e.code() != providers.ErrNotFound {
		return recovers.broken("get_info fails, with nothing in its way: %v", e.reply.Error)
	}
	s.events = append(s.events, e)
	if err := s.closeRound(); err != nil {
		return err
	}
	var info providers.Info
	if e.reply.Info != nil {
		info = *e.reply.Info
	}
	if len(info.Computes) == 0 {
		if left, err := s.target.Install.Run.Audit(s.Allocation.ID).Lingering(ctx, s.grace()); err != nil || ctx.Err() != nil {
			return errors.Join(providers.OwnerHost.Own(err), context.Cause(ctx))
		} else if len(left) > 0 {
			return noLeak.broken("get_info lists no compute, but the host still has %v", left)
		}
	}

	kept := false
	for _, snapshot := range info.Snapshots {
		if snapshot.ID == s.snapshot.ID && !snapshotOutdated {
			kept = true
		} else if err := s.insist(ctx, providers.OpDeleteSnapshot, func(req *providers.Request) { req.Snapshot = snapshot }); err != nil {
			return err
		}
	}
	running := slices.IndexFunc(info.Computes, func(c providers.Compute) bool { return c.State == providers.StateRunning })
	if running >= 0 {
		s.current, s.pids = info.Computes[running].Generation, info.Computes[running].PIDs
	}
	succeeded := func(op providers.Op) bool {
		return slices.ContainsFunc(s.events, func(e *event) bool { return e.req.Op == op && e.code() == "" })
	}
	switch {
	case succeeded(providers.OpKill):
		s.state = spent
	case running >= 0 && kept:
		s.state = Restored
	case running >= 0:
		s.state = Running
	case kept:
		s.state = Suspended
	case succeeded(providers.OpCreate):
		s.state = spent
	default:
		s.state = Nothing
	}
	return nil
}

func (s *Sandbox) grace() time.Duration {
	if s.hasty {
		return proc.ExitGrace / 4
	}
	return proc.ExitGrace
}

// use shows that what the sandbox holds is good: it ends with a guest that answers, unless it is spent.
func (s *Sandbox) use(ctx context.Context) error {
	var err error
	switch s.state {
	case spent:
		return nil
	case Nothing:
		err = s.reach(ctx, Running)
	case Suspended:
		err = s.reach(ctx, Restored)
		if v := violationIn(err); v != nil && v.Rule == recovers && s.target.model.freezes() {
			s.state = spent // Its snapshot was the compute, which the round may have removed.
			return nil
		}
	}
	if err != nil {
		return err
	}
	return s.expectSameGuest(ctx)
}

func (s *Sandbox) expectSameGuest(ctx context.Context) error {
	if s.target.Mute {
		return nil
	}
	status, err := agent.Client{Exec: s.exec}.Ping(ctx)
	switch owner := providers.OwnerOf(err); {
	case violationIn(err) != nil || ctx.Err() != nil || owner != "" && !owner.IsTarget():
		return errors.Join(err, context.Cause(ctx))
	case err != nil:
		return recovers.broken("generation %d should run, but its guest does not answer: %v", s.current, err)
	case s.boot != "" && s.boot != status.Boot:
		return sameGuest.broken("generation %d is a guest that was booted anew, and has lost its memory", s.current)
	}
	s.boot = status.Boot
	return nil
}

// end kills a sandbox that has been settled, and audits the host.
func (s *Sandbox) end(ctx context.Context) error {
	s.timeline = append(s.timeline, endMark)
	if !slices.ContainsFunc(s.events, func(e *event) bool { return e.req.Op == providers.OpKill && e.code() == "" }) {
		if err := s.insist(ctx, providers.OpKill, nil); err != nil {
			return err
		}
	}
	held, err := s.target.Install.Run.Audit(s.Allocation.ID).Holdings(ctx, s.Allocation, s.grace())
	held.Killed = nil // A helper may have to end what a fault has left.
	switch {
	case err != nil || ctx.Err() != nil:
		return errors.Join(err, context.Cause(ctx))
	case held.Leak() != "":
		return noLeak.broken("kill succeeded, and left %s", held.Leak())
	}
	return install.RemoveAllocation(s.Allocation)
}
