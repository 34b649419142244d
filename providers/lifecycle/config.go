// Package lifecycle is the control plane: it takes sandboxes through suspension and back. It
// touches its database, its socket, the directories under Config.Dir, and the provider.
package lifecycle

import (
	"context"
	"log/slog"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Config is all that a control plane is handed.
type Config struct {
	Caller   providers.Caller
	Provider providers.Config
	Spec     providers.Spec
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
	// Attempts bounds the tries of a transition. The wait between them starts at Backoff and doubles.
	Attempts int
	Backoff  time.Duration
}

// DefaultPolicy returns the defaults.
func DefaultPolicy() Policy {
	return Policy{
		IdleAfter: 5 * time.Minute, Retention: 24 * time.Hour,
		Timeout: 2 * time.Minute, StartupTimeout: time.Minute, TurnTimeout: time.Hour,
		Attempts: 4, Backoff: 250 * time.Millisecond,
	}
}

// Step is a point just before or after a durable write or a provider call.
type Step struct {
	// Name is "commit:" and the change, such as commit:suspended, or "call:" and the operation or
	// agent request, such as call:resume or call:park.
	Name    string              `json:"name"`
	After   bool                `json:"after,omitempty"`
	Sandbox providers.SandboxID `json:"sandbox,omitempty"`
}
