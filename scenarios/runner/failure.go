package runner

import (
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/providers"
)

// The owners of checks and errors.
const (
	Runtime   = providers.OwnerRuntime
	Helper    = providers.OwnerHelper
	Workload  = providers.OwnerWorkload
	Host      = providers.OwnerHost
	Wakeproof = providers.OwnerWakeproof
)

// Failure says that a guarantee was broken.
type Failure struct {
	Expected string
	Observed error
	// Stage is empty if it is the check's own guarantee.
	Stage Stage
}

func (f *Failure) Error() string {
	return fmt.Sprintf("expected %s; observed %v", f.Expected, f.Observed)
}

func (f *Failure) Unwrap() error { return f.Observed }

// Is matches the failure's stage.
func (f *Failure) Is(target error) bool { return target == f.Stage }

// Failf says that the check's own guarantee was broken. The format, which may use %w, says what was observed.
func Failf(expected, format string, args ...any) error {
	return Stage("").Failf(expected, format, args...)
}

// Expect makes a Failure of an error, unless it is nil or has its own account of what was expected.
func Expect(expected string, err error) error { return Stage("").Expect(expected, err) }

// Observed returns what a Failure observed, for a check that has its own account of what was expected.
func Observed(err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Observed
	}
	return err
}

// Stage is an ordinary part of a sandbox's life, which checks of any subject go through.
type Stage string

// The stages.
const (
	Booting    Stage = "booting"
	Suspending Stage = "suspending"
	Resuming   Stage = "resuming"
	// Verifying is any use of the guest's memory, files and workload.
	Verifying Stage = "verifying"
	Deleting  Stage = "deleting"
	// Requesting is any other request to the helper or the control plane that should have succeeded.
	Requesting Stage = "requesting"
)

// AllStages is the About of a check whose subject is that a whole cycle works.
var AllStages = []Stage{Booting, Suspending, Resuming, Verifying, Deleting, Requesting}

func (st Stage) Error() string { return string(st) }

// Failf is the function Failf, for a failure of this stage.
func (st Stage) Failf(expected, format string, args ...any) error {
	return &Failure{Expected: expected, Observed: fmt.Errorf(format, args...), Stage: st}
}

// Expect is the function Expect, for a failure of this stage.
func (st Stage) Expect(expected string, err error) error {
	if err == nil || Is[*Failure](err) {
		return err
	}
	return &Failure{Expected: expected, Observed: err, Stage: st}
}

// NotApplicable is the error for a check that a declared lack of a capability leaves without a subject.
type NotApplicable string

func (n NotApplicable) Error() string { return string(n) }

type undecided struct{ error }

func (u undecided) Unwrap() error { return u.error }

// Undecidedf says that the check could not be decided, and who can change that. It outweighs any
// failure that it wraps.
func Undecidedf(owner providers.Owner, format string, args ...any) error {
	return undecided{owner.Errorf(format, args...)}
}

// Is reports whether an error of the type E is in err's chain.
func Is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
