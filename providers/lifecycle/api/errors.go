package api

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/providers"
)

// Code classifies a refusal or a cause. It is an error itself, so that errors.Is works.
type Code string

func (c Code) Error() string { return string(c) }

// Refusals. The request changed nothing.
const (
	ErrBadRequest Code = "bad_request"
	ErrTooLarge   Code = "too_large"
	ErrNotFound   Code = "not_found"
	// ErrConflict: the sandbox's state does not allow it, or the name or key is taken.
	ErrConflict Code = "conflict"
	// ErrBusy: suspend while work is pending, or too much pending work.
	ErrBusy Code = "busy"
	// ErrSuspended: work for a sandbox that was suspended explicitly.
	ErrSuspended   Code = "suspended"
	ErrUnsupported Code = "unsupported"
	ErrMaintenance Code = "maintenance"
)

// ErrUnavailable says that the server or its database did not answer. The request may have taken
// effect: repeat it under the same key.
const ErrUnavailable Code = "unavailable"

// Causes, of a failed Turn, a failed transition or lost memory.
const (
	CauseCheckpointUnusable Code = "checkpoint_unusable"
	CauseRestoreFailed      Code = "restore_failed"
	CauseStartupTimeout     Code = "startup_timeout"
	CauseCaptureFailed      Code = "capture_failed"
	CauseCreateFailed       Code = "create_failed"
	CauseInitFailed         Code = "init_failed"
	CauseComputeLost        Code = "compute_lost"
	CauseRecoveryFailed     Code = "recovery_failed"
	CauseOutcomeUnknown     Code = "outcome_unknown"
	CauseTurnTimeout        Code = "turn_timeout"
	CauseRefused            Code = "refused"      // by the agent
	CauseChoreFailed        Code = "chore_failed" // a renewal, or the deletion of a consumed snapshot
	CauseExpired            Code = "retention_expired"
	CauseCapacity           Code = "capacity"
	CauseStopped            Code = "stopped"
	CauseDeleted            Code = "deleted"
	CauseDeadline           Code = "deadline_exceeded" // the input had not started by then, and never will
	CauseTransferFailed     Code = "transfer_failed"
	CauseWorkspaceMissing   Code = "workspace_missing"
	CauseWorkspaceFailed    Code = "workspace_failed" // it stopped taking writes
	CauseRelocated          Code = "relocated"        // the data directory was copied or moved
)

// Error is a refusal or a cause. Its message may hold text from a helper or a guest.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Owner is who must act, where that is known.
	Owner providers.Owner `json:"owner,omitempty"`
}

// Errorf makes an Error, with the owner of the first error among the arguments that has one. It
// clips the message, which is stored with every later revision.
func Errorf(code Code, format string, args ...any) *Error {
	var owner providers.Owner
	for _, arg := range args {
		switch cause := arg.(type) {
		case *Error: // A stored cause may be nil.
			owner = cmp.Or(owner, cmp.Or(cause, new(Error)).Owner)
		case error:
			owner = cmp.Or(owner, providers.OwnerOf(cause))
		}
	}
	return &Error{Code: code, Message: fmt.Sprintf("%.4000s", fmt.Sprintf(format, args...)), Owner: owner}
}

// Of gives the error an owner, unless it has one.
func (e *Error) Of(owner providers.Owner) *Error {
	e.Owner = cmp.Or(e.Owner, owner)
	return e
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns the code, under the owner.
func (e *Error) Unwrap() error {
	if e.Owner == "" {
		return e.Code
	}
	return e.Owner.Own(e.Code)
}

// CodeOf returns the code in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	code, _ := errors.AsType[Code](err)
	return code
}
