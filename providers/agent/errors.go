package agent

import "fmt"

// Code classifies a refusal by the agent. It is an error itself, so that errors.Is works.
// An error without a Code means that no valid reply came, and the request may have taken effect.
type Code string

func (c Code) Error() string { return string(c) }

// The refusals.
const (
	ErrWireVersion Code = "agent_wire_version"
	// ErrBadRequest: malformed, past a limit, or a path that leaves the workspace.
	ErrBadRequest Code = "bad_request"
	// ErrNotEnrolled: the agent has no credential. After a restore, that is a cold boot.
	ErrNotEnrolled Code = "not_enrolled"
	// ErrCredential: the credential is not the current generation's.
	ErrCredential Code = "wrong_credential"
	// ErrParked: no work is admitted until activate.
	ErrParked Code = "parked"
	// ErrBusy: Turns are running, or the workloads would not freeze. Nothing changed.
	ErrBusy Code = "busy"
	// ErrStale: the suspension or generation has been overtaken.
	ErrStale Code = "stale"
	// ErrProof: the two sides do not hold the same suspension secret.
	ErrProof Code = "wrong_proof"
	// ErrUnknownTurn: the agent never admitted this Turn.
	ErrUnknownTurn Code = "unknown_turn"
	// ErrOutcomeLost: the Turn ran and will not run again, but its result was dropped to make room,
	// or the workspace could not be synced after it.
	ErrOutcomeLost Code = "outcome_lost"
	// ErrNotFound: the workspace has no such path.
	ErrNotFound Code = "not_found"
	// ErrGuest: the guest's kernel refused something, such as a write to a full disk.
	ErrGuest Code = "guest_error"
)

// Error is a refusal as it travels on the wire.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func refuse(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// asError keeps a nil *Error from becoming an error that is not nil.
func asError(e *Error) error {
	if e == nil {
		return nil
	}
	return e
}

func (e *Error) Error() string { return "agent: " + string(e.Code) + ": " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
