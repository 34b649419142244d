package runner

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/reports"
)

// maxBad is how many checks of a scenario may go wrong before it is not started again for the rest.
const maxBad = 8

// work is one job's part in making each of a scenario's checks once. A scenario that gives up after a
// check starts again, with new guests, for the checks that are left: one failure takes no others out of the run.
func (r *Runner) work(ctx context.Context, l *ledger, part int) {
	for {
		s := r.newSession(l, part)
		err := s.run(ctx)
		if ctx.Err() != nil {
			return
		}
		if again, last := s.end(err); !again {
			if last {
				s.explainPending(err)
			}
			return
		}
	}
}

// newSession gives a scenario that has company an interposer of its own, so that it meets only its own faults.
func (r *Runner) newSession(l *ledger, part int) *Session {
	s := &Session{Runner: r, ledger: l, Install: r.Install, calls: interposer.New(nil), part: part, started: time.Now()}
	if r.Install != nil {
		if l.scenario.Beside != Alone {
			s.Install = r.Install.Fork()
		}
		s.calls = s.Install.Interposer
	}
	s.mark = s.calls.Mark()
	return s
}

// end says whether the job is to start another session, and if not, whether it was the scenario's last.
func (s *Session) end(err error) (again, last bool) {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	maps.DeleteFunc(s.taken, func(_ string, by *Session) bool { return by == s })
	cause, _ := errors.AsType[reported](err)
	if len(s.open()) > 0 && !s.hung.Load() && cause.check != nil && !cause.check.Always && s.bad < maxBad && s.made > 0 {
		return true, false
	}
	s.ended++
	return false, s.ended >= s.joined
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
	if errors.Is(err, providers.ErrTimeout) {
		s.hung.Store(true)
	}
	s.cleanUp(ctx)
	return err
}

// explainPending says why the scenario, which ended with err, has left checks unmade.
func (s *Session) explainPending(err error) {
	switch {
	case err != nil && !Is[reported](err):
	case s.lastBad != "":
		err = Undecidedf(s.lastBadOwner, "not run, because of %s", s.lastBad)
	default:
		err = Undecidedf(Wakeproof, "the scenario made no such check on this target")
	}
	for _, p := range slices.Clone(s.pending) {
		check, why := s.scenario.checkOf(p.Name), err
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
		s.reportMu.Lock()
		defer s.reportMu.Unlock()
		s.extendPlan(s.scenario.Name, reports.Planned{Name: s.fullName(nothingLeft.Name), Shard: s.Options.Shard.Index})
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
	if s.Keeps(dirs...) || s.hung.Load() {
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
