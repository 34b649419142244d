package runner

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/reports"
)

// maxBad is how many checks of a scenario may go wrong before it is not started again for the rest.
const maxBad = 8

// Play runs those of the planned scenarios that belong to this shard. The error says why it stopped
// before their end.
func (r *Runner) Play(ctx context.Context, chosen ...*Scenario) error {
	if r.described != nil {
		chosen = []*Scenario{TargetScenario}
	}
	for range max(r.Options.Repeat, 1) {
		for _, sc := range chosen {
			if r.described != nil || slices.ContainsFunc(r.Report.Plan, func(p reports.Planned) bool {
				return p.Scenario() == sc.Name && p.Shard == r.Options.Shard.Index
			}) {
				r.pass(ctx, sc)
			}
			switch replaced := r.Identify(); {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case replaced != nil:
				return replaced
			case r.described != nil:
				return errors.New("the helper could not describe itself")
			case r.hung:
				return errors.New("the helper hangs")
			}
		}
	}
	return nil
}

// pass makes each of a scenario's checks once. A scenario that gives up after a check starts again,
// with new guests, for the checks that are left: one failure takes no others out of the run.
func (r *Runner) pass(ctx context.Context, sc *Scenario) {
	l := newLedger(sc, r.Options.plan(sc))
	for {
		s, left := &Session{Runner: r, ledger: l, mark: r.calls.Mark(), started: time.Now()}, l.made
		err := s.run(ctx)
		ended, _ := errors.AsType[reported](err)
		if ctx.Err() != nil {
			return
		}
		unmade := slices.ContainsFunc(l.pending, func(p reports.Planned) bool { return p.Name != l.fullName(nothingLeft.Name) })
		if !unmade || r.hung || ended.check == nil || ended.check.Always || l.bad >= maxBad || l.made == left {
			s.explainPending(err)
			return
		}
	}
}

func (s *Session) run(ctx context.Context) error {
	err := s.Lacks(s.scenario.Needs...)
	if err != nil {
		return err
	}
	err = s.scenario.Run(secrets.With(ctx, s.Secrets), s)
	if err != nil && !Is[reported](err) && VerdictOf(err) != reports.NotApplicable {
		err = s.Check(ctx, setUp, ending(err))
	}
	s.hung = s.hung || errors.Is(err, providers.ErrTimeout)
	s.cleanUp(ctx)
	return err
}

// explainPending says why the scenario, which ended with err, has left checks unmade.
func (s *Session) explainPending(err error) {
	switch {
	case err != nil && !Is[reported](err):
	case s.lastBad != "":
		err = Undecidedf(providers.Owner(s.Report.Find(s.lastBad).Owner), "not run, because of %s", s.lastBad)
	default:
		err = Undecidedf(Wakeproof, "the scenario made no such check on this target")
	}
	for _, p := range slices.Clone(s.pending) {
		check, why := s.scenario.Find(strings.TrimPrefix(p.Name, s.scenario.Name+"/")), err
		if lack := s.Lacks(check.Needs...); Is[NotApplicable](lack) {
			why = lack
		}
		r := s.newResult(check, p.Name)
		s.describe(r, check, why)
		s.record(r)
	}
}

type held struct {
	dir     string
	release func(context.Context) error
}

// Hold has a sandbox released when the scenario ends, as the check "nothing-left". Under --keep, a
// scenario that failed leaves it in dir.
func (s *Session) Hold(dir string, release func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held = append(s.held, held{dir, release}); len(s.held) == 1 {
		s.extendPlan("", s.fullName(nothingLeft.Name))
	}
}

// Keeps reports whether the scenario's sandboxes are to stay. If so, it protects them, and says where they are.
func (s *Session) Keeps(dirs ...string) bool {
	if !s.failed || s.Options.Keep <= 0 {
		return false
	}
	until := time.Now().Add(s.Options.Keep)
	if err := s.Work.Keep(until); err != nil {
		s.Notef("The sandboxes of %s could not be kept: %v", s.scenario.Name, err)
		return false
	}
	for _, dir := range dirs {
		if _, err := os.Stat(dir); err == nil {
			s.Notef("A sandbox of %s is kept in %s until %s; `wakeproof clean --kept` removes it sooner.", s.scenario.Name, dir, until.Format(time.RFC3339))
		}
	}
	return true
}

// cleanUp releases the session's sandboxes, and judges what that leaves.
func (s *Session) cleanUp(ctx context.Context) {
	if len(s.held) == 0 {
		return
	}
	var dirs []string
	for _, h := range s.held {
		dirs = append(dirs, h.dir)
	}
	if s.Keeps(dirs...) || s.hung {
		return // The run's own sweep does not wait for a helper's lock.
	}
	_ = s.Check(ctx, nothingLeft, func(ctx context.Context, r *Result) (err error) {
		for _, h := range s.held {
			err = errors.Join(err, h.release(ctx))
		}
		r.Detailf("sandboxes killed and audited: %d", len(s.held))
		return err
	})
}
