package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

// Session is one call of a scenario's Run. Checks are made from one goroutine; sandboxes may be used from many.
type Session struct {
	*Runner
	*ledger
	// Install is the run's installation, as this session calls it.
	Install *install.Installation
	calls   *interposer.Interposer
	// part numbers the jobs that work on one scenario.
	part int
	// made counts the pending checks that it has given a result.
	made int
	// mark is where the session begins among the interposer's exchanges.
	mark    int
	started time.Time
	// hostFault is why no later failure of this session can be put down to the target.
	hostFault    string
	dependencies []func() error
	// failed says that a check has failed without a waiver.
	failed bool

	mu    sync.Mutex
	held  []held
	logs  []string
	seeds int
}

// reported is an error that a check has on record already.
type reported struct {
	error
	check  *Check
	waived bool
}

func (r reported) Unwrap() error { return r.error }

// Waived reports whether the error of a check is a failure that a waiver excuses.
func Waived(err error) bool {
	r, _ := errors.AsType[reported](err)
	return r.waived
}

// Seed derives a seed for something in this scenario from the run's. It fits a JSON number.
func (s *Session) Seed(name string) uint64 {
	return xxh3.HashStringSeed(s.fullName(name), s.Options.Seed) >> 11
}

// NextSeed gives each of the session's sandboxes a seed of its own.
func (s *Session) NextSeed() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seeds++
	return s.Seed(fmt.Sprint("sandbox-", s.seeds-1))
}

// Check makes a check, if it is wanted and applies. The error is nil unless it failed or was
// inconclusive; a scenario that cannot go on then returns it.
func (s *Session) Check(ctx context.Context, check *Check, body CheckFunc) error {
	return s.Case(ctx, check, "", body)
}

// Case makes one check of a family, among those that were given to Cases.
func (s *Session) Case(ctx context.Context, check *Check, name string, body CheckFunc) error {
	if !s.declared(check, name) {
		body = ending(Wakeproof.Errorf("the scenario makes this check, and did not list it"))
	} else if len(s.take(name, check)) == 0 {
		return nil
	} else if err := s.Lacks(check.Needs...); err != nil {
		body = ending(err)
	}
	if ctx.Err() != nil {
		return reported{error: context.Cause(ctx), check: check}
	}
	r, mark := s.newResult(check, s.fullName(check.Name, name)), s.calls.Mark()
	s.progress.begin(s, r.Name)
	err := s.excuse(s.bounded(ctx, check, r, body))
	s.describe(r, check, err)
	r.DurationMS = reports.MillisOf(time.Since(r.started))
	if r.Verdict == reports.Pass || r.Verdict == reports.NotApplicable {
		s.record(r)
		return nil
	}
	if errors.Is(err, providers.ErrTimeout) && s.Report.Environment.Virtualization == reports.KVMOnEmulatedCPU {
		s.Notef("%s timed out on an emulated CPU, which can itself hang a nested guest. Confirm it on hardware KVM.", r.Name)
	}
	s.keepEvidence(r, check, mark)
	s.record(r)
	waived := s.Report.Waived(&r.Check)
	s.failed = s.failed || r.Verdict == reports.Fail && !waived
	if check != nothingLeft { // It comes last, and so keeps no other check from running.
		s.reportMu.Lock()
		defer s.reportMu.Unlock()
		if s.lastBad, s.lastBadOwner = r.Name, providers.Owner(r.Owner); !waived {
			s.bad++
		}
	}
	return reported{err, check, waived}
}

func ending(err error) CheckFunc { return func(context.Context, *Result) error { return err } }

// CheckTimeouts is a check's deadline, in timeouts of one operation.
const CheckTimeouts = 20

// bounded runs a check's body. Whatever went wrong after the harness itself pulled the plug is not the target's fault.
func (s *Session) bounded(ctx context.Context, check *Check, r *Result, body CheckFunc) error {
	if limit := max(CheckTimeouts*s.Options.Target.Timeout, 10*time.Minute); !check.Long {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the check did not finish within %s", limit))
		defer cancel()
	}
	err := AllFired(s.calls, body(ctx, r))
	if err != nil && ctx.Err() != nil {
		return Undecidedf(Host, "%w", context.Cause(ctx))
	}
	return err
}

// AllFired returns a check's error, unless the check would pass although one of its faults met no request.
func AllFired(calls *interposer.Interposer, err error) error {
	if unfired := calls.Unfired(); len(unfired) > 0 && err == nil {
		return Undecidedf(Wakeproof, "the fault %s never fired", unfired[0])
	}
	return err
}

func (s *Session) newResult(check *Check, name string) *Result {
	r := &Result{started: time.Now()}
	r.Name, r.Guarantee, r.Seed = name, check.Proves, s.Seed(strings.TrimPrefix(name, s.scenario.Name+"/"))
	r.Rand = rand.New(rand.NewPCG(r.Seed, 0))
	return r
}

// Cycles calls cycle n times, counting from 1. It shows the progress, and says which one failed.
func (s *Session) Cycles(n int, cycle func(i int) error) error {
	for i := 1; i <= n; i++ {
		s.Reached("cycle", i, n)
		if err := cycle(i); err != nil {
			return fmt.Errorf("cycle %d of %d: %w", i, n, err)
		}
	}
	return nil
}
