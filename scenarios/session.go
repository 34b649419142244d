package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Session is one run of one scenario. Checks are made from one goroutine; sandboxes may be used from many.
type Session struct {
	*Runner
	scenario *Scenario
	made     map[*Check]bool
	// mark is where the scenario begins among the interposer's exchanges.
	mark int
	// firstBad is the first check that neither passed nor was inapplicable.
	firstBad string
	failed   bool

	mu        sync.Mutex
	sandboxes []*Sandbox
	// EvidenceDirs are searched for *.log files when a check fails, as sandboxes' state directories are.
	EvidenceDirs []string
}

// Result is the record of a check that is under way. Detail, Cell, Events and Measurements are the
// check's to fill in.
type Result struct {
	reports.Check
	// Rand is seeded from the run's seed and the check's name.
	Rand    *rand.Rand
	started time.Time
}

// Detailf says what a check that passes has covered.
func (r *Result) Detailf(format string, args ...any) { r.Detail = fmt.Sprintf(format, args...) }

// Measure records a figure.
func (r *Result) Measure(name string, value float64, unit reports.Unit) {
	r.Measurements = append(r.Measurements, reports.Measurement{Name: name, Value: value, Unit: unit})
}

// Eventf adds to the check's timeline, which a failure merges with the helper's exchanges.
func (r *Result) Eventf(actor, format string, args ...any) {
	r.Events = append(r.Events, reports.Event{AtMS: reports.MillisOf(time.Since(r.started)), Actor: actor, Name: fmt.Sprintf(format, args...)})
}

// CheckFunc is a check's body. See verdictOf for what its error means.
type CheckFunc func(ctx context.Context, r *Result) error

// reported is an error that a check has on record already.
type reported struct{ error }

func (r reported) Unwrap() error { return r.error }

// Seed derives a seed for something in this scenario from the run's. It fits a JSON number.
func (s *Session) Seed(name string) uint64 {
	return xxh3.HashStringSeed(s.scenario.Name+"/"+name, s.Options.Seed) >> 11
}

// Check makes a check, if it is wanted and applies. The error is nil unless it failed or was
// inconclusive; a scenario that cannot go on then returns it.
func (s *Session) Check(ctx context.Context, check *Check, body CheckFunc) error {
	return s.Case(ctx, check, "", body)
}

// Case makes one check of a family.
func (s *Session) Case(ctx context.Context, check *Check, name string, body CheckFunc) error {
	if !s.Wants(check, name) {
		return nil
	}
	if ctx.Err() != nil {
		return reported{context.Cause(ctx)}
	}
	if err := s.lacks(check.Needs); err != nil {
		body = func(context.Context, *Result) error { return err }
	}
	r := s.newResult(check, name)
	mark := s.Install.Interposer.Mark()
	s.progress.begin(r.Name)

	err := s.bounded(ctx, check, r, body)
	if verdictOf(err) == reports.Fail && audit.FreeDisk(s.Install.Run.Dir) < minFreeDisk {
		err = Undecidedf("the work directory's disk is full: %w", err)
	}
	r.describe(err)
	r.DurationMS = reports.MillisOf(time.Since(r.started))
	s.made[check] = true
	if r.Verdict == reports.Pass || r.Verdict == reports.NotApplicable {
		s.record(s.scenario, r.Check)
		return nil
	}
	if s.firstBad == "" {
		s.firstBad = r.Name
	}
	s.failed = s.failed || r.Verdict == reports.Fail
	if errors.Is(err, providers.ErrTimeout) && s.Report.Environment.Virtualization == reports.KVMOnEmulatedCPU {
		s.Notef("%s timed out on an emulated CPU, which can itself hang a nested guest. Confirm it on hardware KVM.", r.Name)
	}
	s.keepEvidence(r, check, mark)
	s.record(s.scenario, r.Check)
	return reported{err}
}

// checkTimeouts is a check's deadline, in timeouts of one operation.
const checkTimeouts = 20

// bounded runs a check's body. Whatever went wrong after the harness itself pulled the plug is not the target's fault.
func (s *Session) bounded(ctx context.Context, check *Check, r *Result, body CheckFunc) error {
	if limit := max(checkTimeouts*s.Install.Target.Timeout, 10*time.Minute); !check.Long {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the check did not finish within %s", limit))
		defer cancel()
	}
	err := body(ctx, r)
	if err != nil && ctx.Err() != nil {
		return Undecided{context.Cause(ctx)}
	}
	return err
}

func (s *Session) newResult(check *Check, caseName string) *Result {
	name := strings.TrimSuffix(check.Name+"/"+caseName, "/")
	r := &Result{started: time.Now()}
	r.Name, r.Guarantee, r.Judged, r.Seed = s.scenario.Name+"/"+name, check.Proves, check.Judges, s.Seed(name)
	r.Rand = rand.New(rand.NewPCG(r.Seed, 0))
	if r.Judged == reports.JudgedHelper && s.Install.Target.Helper == "" {
		r.Judged = reports.JudgedBundled
	}
	return r
}

// Wants reports whether a check, or one case of a family, is part of this run. With an empty name
// it reports whether any case of the family is.
func (s *Session) Wants(check *Check, name string) bool {
	included := check.Only == nil || check.Only(s.Options.Profile)
	asked, alone := strings.CutPrefix(s.Options.Check, s.scenario.Name+"/")
	if !alone || slices.Contains(CommonChecks(), s.scenario.find(asked)) {
		return included
	}
	if s.scenario.find(asked) != check {
		return check.Always && included
	}
	return name == "" || strings.HasPrefix(check.Name+"/"+name+"/", asked+"/")
}

// AskedFor reports whether the user named this very case, which then runs whatever the profile.
func (s *Session) AskedFor(check *Check, name string) bool {
	return s.Options.Check == s.scenario.Name+"/"+check.Name+"/"+name
}

// lacks returns the error for the first capability that the helper does not declare.
func (s *Session) lacks(needs []target.Capability) error {
	for _, need := range needs {
		switch {
		case need.In(s.Install.Description.Capabilities):
		case s.Install.Target.Expects(need):
			return Undecidedf("not run: the helper lacks the expected capability %s", need)
		default:
			return NotApplicable(fmt.Sprintf("the helper does not declare the capability %s", need))
		}
	}
	return nil
}

// run plays the scenario, cleans up after it, and accounts for every check that it should have made.
func (s *Session) run(ctx context.Context) error {
	err := s.lacks(s.scenario.Needs)
	if err == nil {
		err = s.scenario.Run(ctx, s)
		if err != nil && !is[reported](err) && !is[NotApplicable](err) {
			cause := err
			err = s.Check(ctx, setUp, func(context.Context, *Result) error { return cause })
		}
	}
	s.hung = s.hung || errors.Is(err, providers.ErrTimeout)
	s.cleanUp(ctx)

	why := err
	switch {
	case ctx.Err() != nil:
		why = Undecidedf("not run: %w", context.Cause(ctx))
	case is[NotApplicable](err):
	case s.firstBad != "":
		why = Undecidedf("not run, because of %s", s.firstBad)
	case err == nil:
		why = Undecidedf("the scenario never made this check")
	}
	for _, check := range s.scenario.Checks {
		if !s.made[check] && s.Wants(check, "") {
			r := s.newResult(check, "")
			r.describe(why)
			if lack := s.lacks(check.Needs); is[NotApplicable](lack) {
				r.describe(lack)
			}
			s.record(s.scenario, r.Check)
		}
	}
	if s.Options.Check != "" && ctx.Err() == nil {
		s.requireAsked()
	}
	return err
}

// requireAsked keeps the checks that a named case builds on from passing the run, when there is no such case.
func (s *Session) requireAsked() {
	asked := s.Options.Check
	if !strings.HasPrefix(asked, s.scenario.Name+"/") {
		return
	}
	for _, check := range s.Report.Checks() {
		if strings.HasPrefix(check.Name+"/", asked+"/") {
			return
		}
	}
	if asked != s.scenario.Name+"/"+setUp.Name {
		s.record(s.scenario, reports.Check{Name: asked, Verdict: reports.Inconclusive, Detail: "the scenario made no such check on this target"})
	}
}

// cleanUp kills the session's sandboxes, even after Ctrl-C, and judges what that leaves.
func (s *Session) cleanUp(ctx context.Context) {
	if len(s.sandboxes) == 0 {
		return
	}
	if s.failed && s.Options.Keep > 0 {
		s.keep()
		return
	}
	if ctx.Err() != nil || s.hung {
		return // The run's directory is swept next, which does not wait for a helper's lock.
	}
	_ = s.Check(ctx, nothingLeft, func(ctx context.Context, r *Result) error {
		var err error
		for _, b := range s.sandboxes {
			err = errors.Join(err, b.Close(ctx))
		}
		r.Detailf("sandboxes killed and audited: %d", len(s.sandboxes))
		return err
	})
}

// Progressf says what a long check is doing.
func (s *Session) Progressf(format string, args ...any) {
	s.progress.update(fmt.Sprintf(format, args...))
}

// Sleep lets time pass, for checks whose subject is time.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
