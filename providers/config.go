package providers

// Kind names a backend of the bundled helper.
type Kind string

// The bundled backends.
const (
	KindQEMU         Kind = "qemu"
	KindMicrosandbox Kind = "microsandbox"
	KindDocker       Kind = "docker"
	KindCommand      Kind = "command"
)

// Accel is how QEMU runs a guest. Callers resolve AccelAuto before they call a helper.
type Accel string

// The accelerators.
const (
	AccelAuto Accel = "auto"
	AccelKVM  Accel = "kvm"
	AccelTCG  Accel = "tcg"
)

// SnapshotMode is how the qemu backend saves memory.
type SnapshotMode string

// The snapshot modes.
const (
	SnapshotMapped SnapshotMode = "mapped"
	SnapshotStream SnapshotMode = "stream"
)

// RestoreMode is how microsandbox loads memory.
type RestoreMode string

// The restore modes.
const (
	RestoreEager  RestoreMode = "eager"
	RestoreForked RestoreMode = "forked"
)

// Retention is where a suspended sandbox's memory is kept.
type Retention string

const (
	// RetainSnapshot removes the compute and keeps files.
	RetainSnapshot Retention = "snapshot"
	// RetainMemory keeps the frozen workload: nothing is reclaimed and there is no artifact.
	RetainMemory Retention = "memory"
)

// Config selects and sets up one provider and installation. Paths are absolute.
type Config struct {
	Provider     Kind           `json:"provider"`
	Installation InstallationID `json:"installation"`
	// Home is a private directory, made by the caller, for what the installation's sandboxes
	// share, such as a runtime's image store.
	Home string `json:"home"`

	// Runtime is qemu-system-x86_64, msb, or the program that Commands drive; for docker, the daemon's address.
	Runtime string `json:"runtime,omitempty"`
	// Firmware is the guest kernel or libkrunfw.
	Firmware string `json:"firmware,omitempty"`

	Accel     Accel        `json:"accel,omitempty"`
	Snapshot  SnapshotMode `json:"snapshot,omitempty"`
	Integrity bool         `json:"integrity,omitempty"`
	Restore   RestoreMode  `json:"restore,omitempty"`
	Commands  Commands     `json:"commands,omitzero"`
	Retention Retention    `json:"retention,omitempty"`

	// Dir is where Commands run: the directory of the target file.
	Dir string `json:"dir,omitempty"`
	// Bundled says that Commands are wakeproof's own, so that a flag which the runtime rejects is its fault.
	Bundled bool `json:"bundled,omitempty"`
	// Workspace says whether Commands mount the workspace. Unset, they do if create names WP_WORKSPACE.
	Workspace Mounting `json:"workspace,omitempty"`
	// Clones says that Commands can restore a snapshot while an earlier restore of it runs.
	Clones bool `json:"clones,omitempty"`
	// Virtualization is what the guests of Commands run on. Unset, it is VirtualizationNone.
	Virtualization Virtualization `json:"virtualization,omitempty"`
	// Network is set if Commands apply a Network themselves.
	Network NetworkSupport `json:"network,omitzero"`
	// FormatVersion is where the snapshots of Commands state their format, if they do.
	FormatVersion VersionField `json:"format_version,omitzero"`
}

// Mounting is a command target's statement about its workspace.
type Mounting string

// The statements.
const (
	MountDirectory Mounting = "directory"
	MountNone      Mounting = "none"
)

// Commands are the shell scripts of the command provider.
type Commands struct {
	Create         string `json:"create,omitempty" yaml:"create,omitempty"`
	Exec           string `json:"exec,omitempty" yaml:"exec,omitempty"`
	Status         string `json:"status,omitempty" yaml:"status,omitempty"`
	Suspend        string `json:"suspend,omitempty" yaml:"suspend,omitempty"`
	Resume         string `json:"resume,omitempty" yaml:"resume,omitempty"`
	Kill           string `json:"kill,omitempty" yaml:"kill,omitempty"`
	Verify         string `json:"verify,omitempty" yaml:"verify,omitempty"`
	Thaw           string `json:"thaw,omitempty" yaml:"thaw,omitempty"`
	DeleteSnapshot string `json:"delete-snapshot,omitempty" yaml:"delete-snapshot,omitempty"`
	PIDs           string `json:"pids,omitempty" yaml:"pids,omitempty"`
	Artifacts      string `json:"artifacts,omitempty" yaml:"artifacts,omitempty"`
	Version        string `json:"version,omitempty" yaml:"version,omitempty"`
}
