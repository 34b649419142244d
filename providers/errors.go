package providers

import (
	"cmp"
	"errors"
	"fmt"
)

// Code classifies a refusal. It is an error itself, so that errors.Is(err, ErrNotFound) works.
type Code string

func (c Code) Error() string { return string(c) }

// Refusals that come before any attempt is admitted.
const (
	ErrWireVersion Code = "wire_version"
	ErrBadRequest  Code = "bad_request"
	ErrUnsupported Code = "unsupported"
	// ErrNotOwner: the resource carries another installation, sandbox or allocation.
	ErrNotOwner Code = "not_owner"
	// ErrNotFound: the allocation, or the compute that a command was meant for, does not exist.
	ErrNotFound Code = "not_found"
	// ErrHost: this host cannot run the provider, so nothing can be said about the target.
	ErrHost Code = "host"
	// ErrBackend: a call that changes nothing failed in the backend.
	ErrBackend Code = "backend"
)

// Outcomes of a mutation. All but the last two are final: every later observation says the same.
const (
	// ErrAttemptClosed: closed before dispatch. Retry under a new ID.
	ErrAttemptClosed Code = "attempt_closed"
	// ErrCheckpointUnusable: a resume closed before dispatch because of its snapshot.
	ErrCheckpointUnusable Code = "checkpoint_unusable"
	// ErrRestoreFailed: dispatched and ended; the target is gone and the snapshot untouched.
	// Retry under a new ID and generation.
	ErrRestoreFailed Code = "restore_failed"
	// ErrCaptureFailed: there is no snapshot, and the source runs on.
	ErrCaptureFailed Code = "capture_failed"
	// ErrSourceLost: there is neither a snapshot nor a source.
	ErrSourceLost Code = "source_lost"
	// ErrAttemptFailed: any other mutation was dispatched and failed; a failed create leaves no
	// compute. Retry under a new ID.
	ErrAttemptFailed Code = "attempt_failed"
	// ErrUnconfirmed: in flight or unknown. Observe again; never replay.
	ErrUnconfirmed Code = "unconfirmed"
	// ErrRecoveryFailed: the attempt's processes or compute could not be confirmed gone. It stays
	// open, and the allocation must be kept.
	ErrRecoveryFailed Code = "recovery_failed"
)

// RestoreAttemptClosed is ErrAttemptClosed as the outcome of a resume.
const RestoreAttemptClosed = ErrAttemptClosed

// Error is a refusal as it travels on the wire.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Owner is set where the helper knows who must act.
	Owner Owner `json:"owner,omitempty"`
}

// Errorf makes a refusal. It keeps the owner of an error among the arguments.
func Errorf(code Code, format string, args ...any) *Error {
	refusal := &Error{Code: code, Message: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			refusal.Owner = cmp.Or(refusal.Owner, OwnerOf(cause))
		}
	}
	return refusal
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

// CodeOf returns the code in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	code, _ := errors.AsType[Code](err)
	return code
}

// NoReplyError says that a helper hung, crashed or printed rubbish, or that its reply was lost.
// To a caller it is ErrUnconfirmed; to the harness it is the helper's failure.
type NoReplyError struct {
	Op    Op
	Cause error
}

func (e *NoReplyError) Error() string {
	return fmt.Sprintf("no valid reply from the helper to %s: %v", e.Op, e.Cause)
}

// Unwrap returns ErrUnconfirmed and the cause.
func (e *NoReplyError) Unwrap() []error { return []error{ErrUnconfirmed, e.Cause} }

func (c Code) known() bool {
	switch c {
	case ErrWireVersion, ErrBadRequest, ErrUnsupported, ErrNotOwner, ErrNotFound, ErrHost, ErrBackend,
		ErrAttemptClosed, ErrCheckpointUnusable, ErrRestoreFailed, ErrCaptureFailed, ErrSourceLost,
		ErrAttemptFailed, ErrUnconfirmed, ErrRecoveryFailed:
		return true
	default:
		return false
	}
}
