// Package api holds the control plane's public types, as they travel over HTTP. It touches nothing.
package api

import (
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Status is what a user is shown.
type Status string

// The statuses.
const (
	Provisioning Status = "Provisioning"
	Ready        Status = "Ready"
	Suspending   Status = "Suspending"
	Suspended    Status = "Suspended"
	Resuming     Status = "Resuming"
	Stopping     Status = "Stopping"
	Stopped      Status = "Stopped"
	Deleting     Status = "Deleting"
	Errored      Status = "Error"
)

// Settled reports whether a sandbox stays in this status until something is asked of it or expires.
func (s Status) Settled() bool { return s == Ready || s == Suspended || s == Stopped || s == Errored }

// Phase is the stored state behind a Status.
type Phase string

// The phases.
const (
	PhaseAllocating   Phase = "allocating" // awaits an allocation
	PhaseCreating     Phase = "creating"
	PhaseInitializing Phase = "initializing" // first credential, then the init and start commands
	PhaseRunning      Phase = "running"
	PhaseQuiescing    Phase = "quiescing"
	PhaseSuspending   Phase = "suspending"
	PhaseSuspended    Phase = "suspended"
	PhaseRestoring    Phase = "restoring"
	PhaseWaking       Phase = "waking"
	PhaseReleasing    Phase = "releasing" // the allocation is being killed
	PhaseStopped      Phase = "stopped"
	PhaseDeleting     Phase = "deleting"
	PhaseError        Phase = "error"
)

// Status returns how the phase is shown. Releasing is shown as Provisioning if a boot follows.
func (p Phase) Status() Status { return statuses[p] }

var statuses = map[Phase]Status{
	PhaseAllocating: Provisioning, PhaseCreating: Provisioning, PhaseInitializing: Provisioning,
	PhaseRunning:   Ready,
	PhaseQuiescing: Suspending, PhaseSuspending: Suspending,
	PhaseSuspended: Suspended,
	PhaseRestoring: Resuming, PhaseWaking: Resuming,
	PhaseReleasing: Stopping, PhaseStopped: Stopped, PhaseDeleting: Deleting, PhaseError: Errored,
}

// Action is an explicit request about a sandbox's compute.
type Action string

// The actions.
const (
	ActionSuspend Action = "suspend"
	ActionResume  Action = "resume"
	ActionStop    Action = "stop"
	ActionStart   Action = "start"
	ActionDelete  Action = "delete"
)

// Configuration is a sandbox's own, and outlives its allocations.
type Configuration struct {
	// Env is added to the deployment's environment for guests.
	Env map[string]string `json:"env,omitempty"`
	// Init runs once in the sandbox's life, and must exit 0.
	Init []string `json:"init,omitempty"`
	// Start is launched after each clean boot, after Init, and left running.
	Start []string `json:"start,omitempty"`
}

// Create asks for a sandbox.
type Create struct {
	// Name is optional and unique, and serves wherever an ID does.
	Name string `json:"name,omitempty"`
	// Key makes the request idempotent.
	Key           string        `json:"key,omitempty"`
	Configuration Configuration `json:"configuration,omitzero"`
}

// Sandbox is the public view of a sandbox. It holds no credential.
type Sandbox struct {
	ID     providers.SandboxID `json:"id"`
	Name   string              `json:"name,omitempty"`
	Status Status              `json:"status"`
	Phase  Phase               `json:"phase"`
	// Revision rises with each stored change.
	Revision int64 `json:"revision"`
	// Generation is the newest compute that came to admit work. It rises across allocations too.
	Generation providers.Generation `json:"generation"`
	// Explicit says that a user asked for the present suspension, so work is refused.
	Explicit    bool `json:"explicit,omitempty"`
	Initialized bool `json:"initialized"`
	// Pending counts the unfinished Turns and file operations.
	Pending int `json:"pending,omitempty"`
	// Cause is why the last transition failed or ended where it did. The next request clears it.
	Cause *Error `json:"cause,omitempty"`
	// MemoryLost is the latest loss of memory. Events has them all.
	MemoryLost *Event `json:"memory_lost,omitempty"`

	Configuration Configuration `json:"configuration,omitzero"`
	// Allocation is absent once it is released.
	Allocation *providers.Allocation `json:"allocation,omitempty"`
	// Snapshot is shown until it is deleted, which follows a wake without delaying it.
	Snapshot      *providers.Snapshot `json:"snapshot,omitempty"`
	RetainedUntil time.Time           `json:"retained_until,omitzero"`
	CreatedAt     time.Time           `json:"created_at"`
}

// EventKind says what an Event records.
type EventKind string

// The kinds of event.
const (
	EventPhase      EventKind = "phase"       // Phase was entered
	EventConsumed   EventKind = "consumed"    // the snapshot is never restored again
	EventRetry      EventKind = "retry"       // an attempt failed for Cause
	EventMemoryLost EventKind = "memory-lost" // the memory of Generation is given up for Cause
)

// Event is one entry of a sandbox's log. It is committed with the change that it records.
type Event struct {
	Revision   int64                `json:"revision"`
	At         time.Time            `json:"at"`
	Kind       EventKind            `json:"kind"`
	Phase      Phase                `json:"phase"`
	Generation providers.Generation `json:"generation"`
	Cause      *Error               `json:"cause,omitempty"`
}

// Deployment is the control plane's one provider and installation.
type Deployment struct {
	Provider     providers.Kind           `json:"provider"`
	Installation providers.InstallationID `json:"installation"`
	Capabilities providers.Capabilities   `json:"capabilities"`
	Maintenance  bool                     `json:"maintenance"`
	// Blockers is what stands in the way of a change of provider or installation.
	Blockers []string `json:"blockers,omitempty"`
}
