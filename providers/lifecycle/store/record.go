// Package store keeps the control plane's state in PostgreSQL, and touches nothing else. It reads
// no clock, and each transaction is one round trip, so none can stay open across anything.
package store

import (
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// Sandbox is all that is stored of a sandbox, but for its Turns and events. What its pointers
// point to is replaced, never changed, so a copy is safe to edit.
type Sandbox struct {
	ID            providers.SandboxID `json:"id"`
	Name          string              `json:"name,omitempty"`
	Key           string              `json:"key,omitempty"`
	Configuration api.Configuration   `json:"configuration,omitzero"`
	Workspace     string              `json:"workspace"`
	CreatedAt     time.Time           `json:"created_at"`

	// Revision rises with each commit.
	Revision int64     `json:"revision"`
	Phase    api.Phase `json:"phase"`
	// Transition rises when a phase is entered. The result of an effect counts only within the
	// transition that began it.
	Transition int64 `json:"transition"`
	// Epoch is the lease under which the phase was entered, or the compute last seen.
	Epoch    Epoch     `json:"epoch"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Then is the phase that follows releasing.
	Then api.Phase `json:"then,omitempty"`
	// Flush: the guest was running when it was stopped, and may hold writes that are not synced.
	Flush bool `json:"flush,omitempty"`
	// Failures counts the failed tries since the sandbox was last at rest.
	Failures   int        `json:"failures,omitempty"`
	RetryAt    time.Time  `json:"retry_at,omitzero"`
	Cause      *api.Error `json:"cause,omitempty"`
	MemoryLost *api.Event `json:"memory_lost,omitempty"`

	// Explicit: a user asked for the suspension. Strict: a user asked for the resume.
	Explicit bool `json:"explicit,omitempty"`
	Strict   bool `json:"strict,omitempty"`
	// OnDemand: the sandbox stopped only because it idled, so input starts it.
	OnDemand bool `json:"on_demand,omitempty"`
	// Doomed: a delete was accepted, and nothing else ever will be.
	Doomed bool `json:"doomed,omitempty"`
	// InitSent: the init command may have reached a guest, and must never reach another.
	InitSent    bool `json:"init_sent,omitempty"`
	Initialized bool `json:"initialized,omitempty"`

	Allocation *Allocation `json:"allocation,omitempty"`
	Attempt    *Attempt    `json:"attempt,omitempty"`
	// Generation last admitted work. Target is being woken. Issued is the highest that may have
	// reached the backend. Stray is a restored compute that must go before another restore.
	Generation providers.Generation `json:"generation,omitempty"`
	Target     providers.Generation `json:"target,omitempty"`
	Issued     providers.Generation `json:"issued,omitempty"`
	Stray      providers.Generation `json:"stray,omitempty"`
	// HasMemory: a guest has admitted work, and its memory was not given up since.
	HasMemory bool `json:"has_memory,omitempty"`

	// Credential is that of Target while it is woken, and of Generation otherwise.
	Credential agent.Secret     `json:"credential,omitempty"`
	Suspension agent.Suspension `json:"suspension,omitzero"`

	// Snapshot can be restored. The Consumed never are, and await deletion.
	Snapshot      *providers.Snapshot  `json:"snapshot,omitempty"`
	RetainedUntil time.Time            `json:"retained_until,omitzero"`
	Consumed      []providers.Snapshot `json:"consumed,omitempty"`

	// The Turns after Finished, up to Accepted, are the queue, but for the Expired, which a deadline
	// has ended out of order. Deadlines are those of the Turns that wait to be dispatched.
	Expired   []int64    `json:"expired,omitempty"`
	Deadlines []Deadline `json:"deadlines,omitempty"`
	Accepted  int64      `json:"accepted,omitempty"`
	Finished  int64      `json:"finished,omitempty"`
	// Dispatched: the head of the queue may have reached the guest.
	Dispatched bool      `json:"dispatched,omitempty"`
	IdleSince  time.Time `json:"idle_since,omitzero"`
}

// Deadline is that of one Turn.
type Deadline struct {
	Seq int64     `json:"seq"`
	At  time.Time `json:"at"`
}

// Pending counts the unfinished Turns.
func (s Sandbox) Pending() int { return int(s.Accepted-s.Finished) - len(s.Expired) }

// Evictable reports whether capacity pressure may consider the sandbox.
func (s Sandbox) Evictable() bool {
	return s.Phase == api.PhaseSuspended && !s.Explicit && s.Pending() == 0
}

// Waiting reports whether the sandbox awaits an allocation.
func (s Sandbox) Waiting() bool { return s.Phase == api.PhaseAllocating && s.Allocation == nil }

// Allocation is an unreleased allocation, with the backend that holds it.
type Allocation struct {
	providers.Allocation
	Provider     providers.Kind           `json:"provider,omitempty"`
	Installation providers.InstallationID `json:"installation,omitempty"`
	// InUse: the backend may hold something of it. Otherwise only its directories exist.
	InUse   bool      `json:"in_use,omitempty"`
	RenewAt time.Time `json:"renew_at,omitzero"`
	// Guest is nil where version 1 made the allocation and its helper does not tell.
	Guest *Guest `json:"guest,omitempty"`
}

// Guest is what an allocation boots and restores, whatever the server is configured with later.
type Guest struct {
	// Spec has no Env: that may hold secrets, and counts only at the boot.
	Spec     providers.Spec `json:"spec"`
	Firmware string         `json:"firmware,omitempty"`
}

// Attempt is a mutation whose outcome is not recorded yet.
type Attempt struct {
	ID         providers.OperationID `json:"id"`
	Op         providers.Op          `json:"op"`
	Generation providers.Generation  `json:"generation,omitempty"`
	Snapshot   providers.Snapshot    `json:"snapshot,omitzero"`
	ExpiresAt  time.Time             `json:"expires_at,omitzero"`
	Deadline   time.Time             `json:"deadline"`
	// Epoch is the lease under which it was stored.
	Epoch Epoch `json:"epoch"`
}

// Turn is a stored Turn.
type Turn struct {
	api.Turn
	// Digest identifies the input, so that a key is not reused for another.
	Digest []byte
	// Data is kept until the Turn ends.
	Data []byte
}

// Deployment is the provider that owns what is stored.
type Deployment struct {
	Provider     providers.Kind
	Installation providers.InstallationID
	Maintenance  bool
}

// Epoch counts the holders of the lease. Only the latest can write.
type Epoch int64
