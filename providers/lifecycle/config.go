// Package lifecycle is the control plane: it takes sandboxes through suspension and back. It
// touches its database, its socket, the directories under Config.Dir, and the provider.
package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Config is all that a control plane is handed.
type Config struct {
	Caller   providers.Caller
	Provider providers.Config
	// Spec and Provider.Firmware are for new allocations.
	Spec providers.Spec
	// Dir holds state/ALLOCATION, snapshots/ALLOCATION and workspaces/SANDBOX.
	Dir string
	// Database is the URL of a database that holds nothing else.
	Database string
	// Socket is where Serve listens.
	Socket      string
	Maintenance Maintenance
	Policy      Policy

	// Log may be nil.
	Log *slog.Logger
	// Ready, if set, is called once the socket answers.
	Ready func()
	// Fenced, if set, is told the epoch as soon as the database has it.
	Fenced func(store.Epoch) error
	// Revise, if set, may change the records once the provider is adopted, before any work begins.
	Revise func(ctx context.Context, sandboxes []store.Sandbox, commit func(Revision) error) error
	// Retain, if set, is told which guests the allocations have, at the start and whenever one whose
	// files differ from the configured guest's is released.
	Retain func([]store.Guest)
	// Hook, if set, is called before and after each durable write and provider call, and never
	// inside a transaction. It may block, or end the process.
	Hook func(ctx context.Context, step Step)
}

// Maintenance is what the configuration says about maintenance.
type Maintenance string

// A change of provider or installation needs MaintenanceOn.
const (
	MaintenanceAsStored Maintenance = ""
	MaintenanceOn       Maintenance = "on"
	MaintenanceOff      Maintenance = "off"
)

// Validate refuses any other word.
func (m Maintenance) Validate() error {
	if m != MaintenanceAsStored && m != MaintenanceOn && m != MaintenanceOff {
		return fmt.Errorf("maintenance is %q, and must be on or off", m)
	}
	return nil
}

// Policy holds a deployment's times and bounds. Start from DefaultPolicy.
type Policy struct {
	// IdleAfter is the inactivity that starts a suspension; 0 means never.
	IdleAfter time.Duration
	// Retention is how long a snapshot is kept.
	Retention time.Duration
	// Capacity bounds the unreleased allocations; 0 means no bound.
	Capacity int
	// Timeout bounds one provider call.
	Timeout time.Duration
	// StartupTimeout bounds the handshake with a restored or booted guest.
	StartupTimeout time.Duration
	// TurnTimeout bounds one Turn, and initialization.
	TurnTimeout time.Duration
	// CheckEvery is how often a running guest is asked whether it is sound; 0 means that guests are
	// not watched, and are checked only before a Turn.
	CheckEvery time.Duration
	// Attempts bounds the tries of a transition. The wait between them starts at Backoff and doubles.
	Attempts int
	Backoff  time.Duration
}

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{
		IdleAfter: 5 * time.Minute, Retention: 24 * time.Hour,
		Timeout: 2 * time.Minute, StartupTimeout: time.Minute, TurnTimeout: time.Hour,
		CheckEvery: 2 * time.Second, Attempts: 4, Backoff: 250 * time.Millisecond,
	}
}

// Validate names the first setting that cannot work.
func (p Policy) Validate() error {
	switch {
	case p.IdleAfter < 0:
		return fmt.Errorf("the idle time is %s; use 0 to turn idle suspension off", p.IdleAfter)
	case p.Capacity < 0:
		return fmt.Errorf("the capacity is %d; use 0 for no bound", p.Capacity)
	case p.Attempts < 1:
		return fmt.Errorf("the number of attempts is %d, and must be at least 1", p.Attempts)
	case min(p.Retention, p.Timeout, p.StartupTimeout, p.TurnTimeout, p.Backoff) <= 0:
		return fmt.Errorf("retention (%s), timeout (%s), startup timeout (%s), turn timeout (%s) and backoff (%s) must be positive",
			p.Retention, p.Timeout, p.StartupTimeout, p.TurnTimeout, p.Backoff)
	}
	return nil
}

// backoff is the wait after so many failures. It stops doubling after five.
func (p Policy) backoff(failures int) time.Duration { return p.Backoff << min(failures-1, 4) }

// Step is a point just before or after a durable write or a provider call.
type Step struct {
	// Name is "commit:" and the change, such as commit:suspended, or "call:" and the operation or
	// agent request, such as call:resume or call:park.
	Name    string              `json:"name"`
	After   bool                `json:"after,omitempty"`
	Sandbox providers.SandboxID `json:"sandbox,omitempty"`
}
