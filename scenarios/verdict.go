package scenarios

import (
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/reports"
)

// Failure says that the target broke a guarantee.
type Failure struct {
	Expected string
	Observed error
}

func (f *Failure) Error() string {
	return fmt.Sprintf("expected %s; observed %v", f.Expected, f.Observed)
}
func (f *Failure) Unwrap() error { return f.Observed }

// Failf makes a Failure. The format, which may use %w, says what was observed.
func Failf(expected, format string, args ...any) error {
	return &Failure{Expected: expected, Observed: fmt.Errorf(format, args...)}
}

// Expect blames the target for an error, unless it is nil or has its own account of what was expected.
func Expect(expected string, err error) error {
	if _, explained := errors.AsType[*Failure](err); err == nil || explained {
		return err
	}
	return &Failure{Expected: expected, Observed: err}
}

// NotApplicable is the error for a check that a declared lack of a capability leaves without a subject.
type NotApplicable string

func (n NotApplicable) Error() string { return string(n) }

// Undecided is the error for a check that the host or the harness could not finish. It outweighs
// any failure that it wraps.
type Undecided struct{ Cause error }

func (u Undecided) Error() string { return u.Cause.Error() }
func (u Undecided) Unwrap() error { return u.Cause }

// Undecidedf makes an Undecided.
func Undecidedf(format string, args ...any) error { return Undecided{fmt.Errorf(format, args...)} }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// verdictOf blames the target only for what came from it: a Failure, or a refusal or silence of its
// helper or guest. Any other error is the harness's own, and decides nothing.
func verdictOf(err error) reports.Verdict {
	switch {
	case err == nil:
		return reports.Pass
	case is[NotApplicable](err):
		return reports.NotApplicable
	case is[Undecided](err) || errors.Is(err, providers.ErrHost):
		return reports.Inconclusive
	case is[*Failure](err) || is[*challenge.Failure](err) || is[providers.Code](err) || is[agent.Code](err):
		return reports.Fail
	default:
		return reports.Inconclusive
	}
}

// describe puts an error into the typed fields of a check's record.
func (r *Result) describe(err error) {
	r.Verdict = verdictOf(err)
	if err == nil {
		return
	}
	r.Detail = err.Error()
	if failure, ok := errors.AsType[*Failure](err); ok && r.Verdict == reports.Fail {
		r.Expected, r.Observed = failure.Expected, failure.Observed.Error()
	} else if r.Verdict == reports.Fail {
		r.Expected, r.Observed = "no error", err.Error()
	}
	if failure, ok := errors.AsType[*challenge.Failure](err); ok && len(failure.Ranges) > 0 {
		first := failure.Ranges[0]
		r.Memory = &reports.BadMemory{Address: first.Address - uint64(first.Page)*challenge.PageSize, Bytes: uint64(failure.Pages) * challenge.PageSize}
		for _, bad := range failure.Ranges {
			r.Memory.Ranges = append(r.Memory.Ranges, reports.BadRange{
				Kind: string(bad.Kind), Address: bad.Address, Bytes: uint64(bad.Pages) * challenge.PageSize, Detail: bad.String(),
			})
		}
	}
}
