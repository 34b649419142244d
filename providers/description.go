package providers

// Description is a helper's account of itself and of the runtime that Config names.
type Description struct {
	HelperVersion  string         `json:"helper_version"`
	RuntimeName    string         `json:"runtime_name"`
	RuntimeVersion string         `json:"runtime_version"`
	Virtualization Virtualization `json:"virtualization"`
	Capabilities   Capabilities   `json:"capabilities"`
	// ExtraDirs are where a runtime with a store of its own keeps sandboxes' files, for the audit.
	ExtraDirs []string `json:"extra_dirs,omitempty"`
}

// Virtualization is what a provider's guests run on.
type Virtualization string

// The kinds of virtualization. The harness, not the helper, finds out whether KVM is the hardware's.
const (
	VirtualizationKVM      Virtualization = "kvm"
	VirtualizationEmulated Virtualization = "emulated"
	VirtualizationNone     Virtualization = "none"
)

// Capabilities are what a provider declares. Callers branch on these, never on its name.
type Capabilities struct {
	// Suspension grants the operations for which Op.NeedsSuspension holds.
	Suspension bool      `json:"suspension"`
	Retention  Retention `json:"retention,omitempty"`
	// CaptureEndsSource says that a capture, even a failed one, may leave no source to thaw.
	CaptureEndsSource bool `json:"capture_ends_source,omitempty"`
	// Clones says that one snapshot can be restored while an earlier restore of it still runs.
	Clones bool `json:"clones,omitempty"`
	// Workspace is how GuestWorkspace outlives a compute.
	Workspace WorkspaceKind `json:"workspace,omitempty"`
	// FormatVersion is where a snapshot states its format, if it does.
	FormatVersion *VersionField `json:"format_version,omitempty"`
	// Network is set if a Spec may have one.
	Network *NetworkSupport `json:"network,omitempty"`
	// Traits are what it gives up.
	Traits Traits `json:"traits,omitzero"`
}

// WorkspaceKind is how a backend stores the workspace in Allocation.WorkspaceDir.
type WorkspaceKind string

const (
	// WorkspaceNone is for a runtime that cannot keep files outside the compute.
	WorkspaceNone WorkspaceKind = ""
	// WorkspaceDirectory mounts the host directory itself.
	WorkspaceDirectory WorkspaceKind = "directory"
	// WorkspaceDisk keeps a block device image there, on which a restore depends.
	WorkspaceDisk WorkspaceKind = "disk"
)

// VersionField locates a format version: a top-level key of the JSON file with this base name.
type VersionField struct {
	File string `json:"file"`
	Key  string `json:"key"`
}
