// Package providers is the contract between a caller (the control plane or the scenario runner)
// and a sandbox provider. It holds types and a typed client only, and touches nothing on the host.
package providers

import (
	"context"
	"time"
)

// WireVersion is the version of the helper protocol. Both sides refuse any other.
const WireVersion = 1

// Limits of the protocol. Input past them is refused.
const (
	// MaxStream bounds each of a command's standard input, output and error.
	MaxStream = 8 << 20
	// MaxMessage bounds one encoded request or reply.
	MaxMessage = 32 << 20
)

// Op names an operation.
type Op string

// Operations that every provider has.
const (
	OpDescribe   Op = "describe"
	OpCreate     Op = "create"
	OpGetInfo    Op = "get_info"
	OpRenew      Op = "renew"
	OpKill       Op = "kill"
	OpRunCommand Op = "run_command"
)

// Operations of a provider that declares suspension.
const (
	OpSuspend        Op = "suspend"
	OpResume         Op = "resume"
	OpThaw           Op = "thaw"
	OpInspectCompute Op = "inspect_compute"
	OpKillCompute    Op = "kill_compute"
	OpDeleteSnapshot Op = "delete_snapshot"
)

// Mutates reports whether the operation needs an operation ID and takes the allocation's lock.
func (o Op) Mutates() bool {
	switch o {
	case OpCreate, OpRenew, OpKill, OpSuspend, OpResume, OpThaw, OpKillCompute, OpDeleteSnapshot:
		return true
	default:
		return false
	}
}

// NeedsSuspension reports whether only a provider that declares suspension has the operation.
func (o Op) NeedsSuspension() bool {
	switch o {
	case OpSuspend, OpResume, OpThaw, OpInspectCompute, OpKillCompute, OpDeleteSnapshot:
		return true
	default:
		return false
	}
}

// Identifiers are 1 to 64 characters of a-z, 0-9 and '-', because they become file and runtime names.
type (
	// InstallationID names one provider's resource namespace.
	InstallationID string
	// SandboxID names the durable thing that a user owns.
	SandboxID string
	// AllocationID names a sandbox's claim on compute and snapshots.
	AllocationID string
	// OperationID names one attempt at one mutation. The caller stores it before it calls.
	OperationID string
	// SnapshotID is the ID of the suspend operation that made the snapshot.
	SnapshotID string
)

// Generation numbers the computes of an allocation. The caller chooses it; it is positive, and
// each create or resume uses a higher one than any dispatched before.
type Generation int64

// Request is what a helper reads from its standard input.
type Request struct {
	WireVersion int        `json:"wire_version"`
	Op          Op         `json:"op"`
	Config      Config     `json:"config"`
	Allocation  Allocation `json:"allocation,omitzero"`

	OperationID OperationID `json:"operation_id,omitempty"`
	// ObserveOnly reports on the attempt OperationID and never starts it. An ID that was never
	// admitted is closed for good.
	ObserveOnly bool `json:"observe_only,omitempty"`
	// AsOperator goes with ObserveOnly or kill. It asks a helper with Traits.NeedsOperator to do first
	// what an operator would do about a stuck attempt. Only the harness sends it.
	AsOperator bool `json:"as_operator,omitempty"`
	// Deadline is when the attempt may be ended, by its own helper or by a later one.
	Deadline time.Time `json:"deadline"`

	// Generation is the compute to make (create, resume) or to act on (run_command, suspend, thaw,
	// inspect_compute, kill_compute).
	Generation Generation `json:"generation"`
	// Spec goes with create, suspend and resume.
	Spec Spec `json:"spec,omitzero"`
	// Snapshot goes with resume and delete_snapshot. It is the receipt that suspend returned.
	Snapshot Snapshot `json:"snapshot,omitzero"`
	// Clone lets a resume go ahead while another compute runs, if the provider declares Clones.
	// Without it, such a resume is closed.
	Clone bool `json:"clone,omitempty"`
	// Command goes with run_command.
	Command Command `json:"command,omitzero"`
	// ExpiresAt goes with renew.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Reply is what a helper writes to its standard output before it exits 0.
type Reply struct {
	WireVersion int    `json:"wire_version"`
	Error       *Error `json:"error,omitempty"`

	Description *Description `json:"description,omitempty"` // describe
	Info        *Info        `json:"info,omitempty"`        // get_info
	Compute     *Compute     `json:"compute,omitempty"`     // create, resume, inspect_compute
	Snapshot    *Snapshot    `json:"snapshot,omitempty"`    // suspend
	Result      *Result      `json:"result,omitempty"`      // run_command

	// Killed names the processes that the helper has had to end so far in this allocation, because
	// the runtime left them behind. It is optional.
	Killed []string `json:"killed,omitempty"`
	// Steps lists what this call did, in order. It is optional.
	Steps []StepTiming `json:"steps,omitempty"`
}

// StepTiming is one finished step of a call.
type StepTiming struct {
	Name     string        `json:"name"`
	Duration time.Duration `json:"duration_ns"`
	Failed   bool          `json:"failed,omitempty"`
}

// Caller carries one request to a provider. A refusal is in Reply.Error; the error result says that
// no valid reply came, which proves nothing about the attempt.
type Caller interface {
	Call(ctx context.Context, req Request) (Reply, error)
}

// CallerFunc adapts a function to Caller.
type CallerFunc func(ctx context.Context, req Request) (Reply, error)

// Call implements Caller.
func (f CallerFunc) Call(ctx context.Context, req Request) (Reply, error) { return f(ctx, req) }
