package providers

import "fmt"

// Traits are the ways in which a helper differs from the contract, and says so. Each gives up one
// convenience, and none excuses a loss of memory or files. The zero value is the whole contract.
type Traits struct {
	// OrdinaryUser says that commands and the agent run as one user who is not root.
	OrdinaryUser bool `json:"ordinary_user,omitempty"`
	// OutputLimit, if set, is the most bytes that a command may print. Past it, run_command is refused.
	OutputLimit int `json:"output_limit,omitempty"`
	// WaitsForLock says that commands, reads and observations may wait for the allocation's lock,
	// and that a command may hold it until it ends.
	WaitsForLock bool `json:"waits_for_lock,omitempty"`
	// NeedsOperator says that an attempt may stay ErrUnconfirmed, and bar all later ones, if its helper
	// died, its deadline ran out, or it failed after dispatch. Request.AsOperator settles it.
	NeedsOperator bool `json:"needs_operator,omitempty"`
	// GenerationsFromZero says that create makes generation 0. Package bridge renumbers them, so that
	// to every caller they are positive.
	GenerationsFromZero bool `json:"generations_from_zero,omitempty"`
	// EphemeralWorkspace says that the workspace lasts through suspensions, and ends with kill.
	EphemeralWorkspace bool `json:"ephemeral_workspace,omitempty"`
}

// MinOutputLimit is the lowest OutputLimit that a helper may declare.
const MinOutputLimit = 64 << 10

// Validate refuses traits that no caller could work with.
func (t Traits) Validate() error {
	if t.OutputLimit != 0 && (t.OutputLimit < MinOutputLimit || t.OutputLimit > MaxStream) {
		return fmt.Errorf("its output_limit is %d bytes, and must be from %d to %d", t.OutputLimit, MinOutputLimit, MaxStream)
	}
	return nil
}

// KeepsWorkspace reports whether the workspace outlives an allocation.
func (c Capabilities) KeepsWorkspace() bool {
	return c.Workspace != WorkspaceNone && !c.Traits.EphemeralWorkspace
}
