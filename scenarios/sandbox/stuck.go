package sandbox

import (
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// IsStuck reports whether the helper needs an operator for this sandbox, and has none that wakeproof can
// play. Only a check that has injected a fault may take that for an excuse.
func (b *Sandbox) IsStuck() bool { return b.Install.Operator.Stuck(b.Allocation.ID) }

// ExpectRecoverable fails if an operator would find nothing left to recover after a stuck attempt.
func (b *Sandbox) ExpectRecoverable(op providers.Op) error {
	if op == providers.OpCreate || op == providers.OpSuspend && b.Install.Description.Capabilities.CaptureEndsSource {
		return nil
	}
	processes, err := b.audit().Processes()
	if err != nil || op == providers.OpSuspend && len(processes) > 0 {
		return err
	}
	files, err := audit.Files(append([]string{b.Allocation.SnapshotDir}, b.Snapshot.Paths...)...)
	if err == nil && len(files) == 0 {
		return runner.Failf(fmt.Sprintf("a stuck %s to leave the guest's memory for an operator", op), "there is neither its source nor a snapshot")
	}
	return err
}

// IsStuck is Sandbox.IsStuck for any of the control plane's sandboxes.
func (c *ControlPlane) IsStuck() bool { return c.Server.IsStuck() }

// ExcuseStuck returns the error of a check that has injected a fault, unless that has left a sandbox
// stuck with no invariant broken. The control plane is then of no more use.
func (c *ControlPlane) ExcuseStuck(err error) error {
	if !c.IsStuck() || runner.Is[history.Violation](err) {
		return err
	}
	return Stuck(c.Session)
}

// Stuck is the error of a check whose fault has left a sandbox stuck.
func Stuck(s *runner.Session) error {
	s.Notef("Some faults left an attempt stuck, as the helper declares. It ignores as_operator, so what they left was not resumed and verified.")
	return runner.NotApplicable("the attempt is stuck, as the trait needs_operator declares, and the helper ignores as_operator")
}
