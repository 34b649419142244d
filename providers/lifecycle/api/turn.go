package api

import (
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Limits of the API. Input past them is refused.
const (
	// MaxData bounds an Input's Data. A Transfer has no such limit.
	MaxData = 4 << 20
	// MaxRequest bounds an encoded request.
	MaxRequest = 6 << 20
	// MaxText bounds one command line, and one environment.
	MaxText = 128 << 10
	// MaxKey bounds an idempotency key.
	MaxKey = 256
	// MaxPending bounds a sandbox's unfinished Turns and file operations.
	MaxPending = 256
	// PageSize bounds the entries of one reply; the client fetches page after page.
	PageSize = 200
)

// TurnID names an input and its one execution.
type TurnID string

// TurnKind says what a Turn does. File operations queue with commands, but are not part of History.
type TurnKind string

// The kinds of Turn.
const (
	KindCommand TurnKind = "command"
	KindUpload  TurnKind = "upload"
	KindList    TurnKind = "list"
	// KindDownload is made only by a Transfer.
	KindDownload TurnKind = "download"
)

// Input is work to run in the guest. A sandbox runs its inputs one at a time, in order.
type Input struct {
	// Key makes the request idempotent: a repeat returns the first Turn.
	Key string `json:"key,omitempty"`
	// Kind defaults to KindCommand.
	Kind TurnKind `json:"kind,omitempty"`
	Argv []string `json:"argv,omitempty"`
	// Path is relative to the workspace: the file to write, or the directory to list.
	Path string `json:"path,omitempty"`
	// Data is the command's standard input, or the file's content.
	Data []byte `json:"data,omitempty"`
	// Deadline, if set, is when the input fails with CauseDeadline unless it has started. It does
	// not bound how long the input runs.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Transfer asks for an upload or a download of any size. It queues as an Input does, but lasts only
// as long as the request that carries the bytes.
type Transfer struct {
	// Path is the file's, relative to the workspace.
	Path string
	// Deadline is as for an Input.
	Deadline time.Time
}

// TurnHeader names, in the reply to a download, the Turn that has the cause if the bytes end early.
const TurnHeader = "Wakeproof-Turn"

// TurnState is how far a Turn has come.
type TurnState string

// The states of a Turn. A command that exits non-zero has still completed.
const (
	TurnPending    TurnState = "pending"
	TurnDispatched TurnState = "dispatched"
	TurnCompleted  TurnState = "completed"
	TurnFailed     TurnState = "failed"
)

// Terminal reports whether the Turn will never change again.
func (s TurnState) Terminal() bool { return s == TurnCompleted || s == TurnFailed }

// Turn is an accepted input and what became of it.
type Turn struct {
	ID      TurnID              `json:"id"`
	Sandbox providers.SandboxID `json:"sandbox"`
	// Seq orders a sandbox's Turns.
	Seq   int64     `json:"seq"`
	Key   string    `json:"key,omitempty"`
	Kind  TurnKind  `json:"kind"`
	Argv  []string  `json:"argv,omitempty"`
	Path  string    `json:"path,omitempty"`
	State TurnState `json:"state"`
	// Deadline is the input's.
	Deadline time.Time `json:"deadline,omitzero"`
	// Streamed says that the file's bytes travel with a request, and are not stored.
	Streamed bool `json:"streamed,omitempty"`
	// Generation is the compute that it was dispatched to.
	Generation providers.Generation `json:"generation,omitempty"`
	Result     *providers.Result    `json:"result,omitempty"`
	Files      []File               `json:"files,omitempty"`
	Cause      *Error               `json:"cause,omitempty"`

	// The times are the control plane's. StartedAt is when the Turn, committed as dispatched, was
	// handed to a guest that admits work: turn-start is StartedAt minus AcceptedAt.
	AcceptedAt time.Time `json:"accepted_at"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Overdue reports whether it is too late for the Turn to start.
func (t Turn) Overdue(now time.Time) bool { return !t.Deadline.IsZero() && !now.Before(t.Deadline) }

// File is one entry of a workspace listing.
type File struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	Size int64  `json:"size"`
	Dir  bool   `json:"dir,omitempty"`
}
