package sandbox

import (
	"context"
	"path/filepath"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/guest/workload"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Stored is a suspended sandbox, and what its guest must hold, for another run to take up.
type Stored struct {
	Allocation providers.Allocation `json:"allocation"`
	// Spec has no Env, which may be secret.
	Spec      providers.Spec       `json:"spec"`
	Snapshot  providers.Snapshot   `json:"snapshot"`
	Cycles    int                  `json:"cycles"`
	Challenge *challenge.Challenge `json:"challenge"`
	// Turns and Service are the workload's. It has none if Turns is 0.
	Turns   int               `json:"turns,omitempty"`
	Service *workload.Service `json:"service,omitempty"`
}

// Store describes a sandbox that is suspended.
func (b *Sandbox) Store() Stored {
	stored := Stored{Allocation: b.Allocation, Spec: b.Spec, Snapshot: b.Snapshot, Cycles: b.Cycles, Challenge: b.Challenge}
	if stored.Spec.Env = nil; b.Workload != nil {
		stored.Turns, stored.Service = b.Workload.turns, b.Workload.service
	}
	return stored
}

// TakeUp drives a stored sandbox, whose files are in place, with the session's target.
func TakeUp(s *runner.Session, stored Stored) *Sandbox {
	b := &Sandbox{
		Session: s, Install: s.Install, Client: s.Install.Client, Allocation: stored.Allocation, Spec: stored.Spec,
		Snapshot: stored.Snapshot, Generation: stored.Snapshot.Generation, Cycles: stored.Cycles,
		Challenge: stored.Challenge, ChallengeBytes: int64(stored.Challenge.Pages()) * challenge.PageSize,
	}
	if b.Spec.Env = s.Install.Spec.Env; stored.Turns > 0 {
		b.Workload = &Workload{
			session: s, target: s.Install.Target, run: b.Exec, turns: stored.Turns, service: stored.Service,
			suspended: func(context.Context) bool { return true },
		}
	}
	s.AddLogs(b.Allocation.StateDir)
	s.Hold(filepath.Dir(b.Allocation.StateDir), b.Close)
	return b
}
