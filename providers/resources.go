package providers

import (
	"crypto/rand"
	"strings"
	"time"
)

// Paths that are the same in every guest.
const (
	// GuestBinary is wakeproof-guest. A backend boots a guest with `GuestBinary agent` left running.
	GuestBinary = "/usr/local/bin/wakeproof-guest"
	// GuestWorkspace is where the workspace is mounted.
	GuestWorkspace = "/workspace"
	// GuestSpareDir holds files of the image that nothing needs, for the census to change and delete.
	GuestSpareDir = "/usr/local/share/wakeproof"
)

// Allocation names an allocation and its directories. The caller makes the directories, private to
// its user, and removes them once kill has succeeded. The workspace is the sandbox's: a later
// allocation gets the same one.
type Allocation struct {
	ID           AllocationID `json:"id"`
	Sandbox      SandboxID    `json:"sandbox"`
	StateDir     string       `json:"state_dir"`
	SnapshotDir  string       `json:"snapshot_dir"`
	WorkspaceDir string       `json:"workspace_dir"`
	// FirstGeneration is the one that a helper with Traits.GenerationsFromZero knows as 0. Unset, it
	// is 1. No helper sees it.
	FirstGeneration Generation `json:"first_generation,omitempty"`
}

// Spec describes a guest. A snapshot is only restored under the size and image that it was taken with.
type Spec struct {
	MemoryMiB int               `json:"memory_mib"`
	CPUs      int               `json:"cpus"`
	Image     Image             `json:"image"`
	Env       map[string]string `json:"env,omitempty"`
	// Network is nil for a guest that has none.
	Network *Network `json:"network,omitempty"`
}

// Image is one guest tree in each form that a backend may want. All are shared and read-only.
type Image struct {
	// Digest is the SHA-256 of the tree's content, in hex.
	Digest string `json:"digest"`
	// Rootfs is a directory.
	Rootfs string `json:"rootfs,omitempty"`
	// Archive is a Docker archive that holds the one tag Tag.
	Archive string `json:"archive,omitempty"`
	Tag     string `json:"tag,omitempty"`
	// Disk is an ext4 image, and Initrd the initramfs that boots it.
	Disk   string `json:"disk,omitempty"`
	Initrd string `json:"initrd,omitempty"`
	// Agent is the guest binary alone.
	Agent string `json:"agent,omitempty"`
}

// Command is one process to run in a guest, as root, with the Spec's environment.
type Command struct {
	Argv  []string `json:"argv"`
	Stdin []byte   `json:"stdin,omitempty"`
}

// Result is how a Command ended. A process ended by signal n has the exit code 128+n.
type Result struct {
	ExitCode int    `json:"exit_code"`
	Stdout   []byte `json:"stdout,omitempty"`
	Stderr   []byte `json:"stderr,omitempty"`
	// Truncated says that output past MaxStream was dropped.
	Truncated bool `json:"truncated,omitempty"`
}

// State is what a compute is doing.
type State string

// The states of a compute.
const (
	StateRunning State = "running"
	StatePaused  State = "paused"
	StateAbsent  State = "absent"
)

// Compute is one incarnation of a guest, as the backend saw it just now.
type Compute struct {
	Generation Generation `json:"generation"`
	State      State      `json:"state"`
	// PIDs are its host processes. A backend whose processes do not inherit the helper's
	// environment must list them.
	PIDs []int `json:"pids,omitempty"`
}

// Snapshot is the receipt for a durable, verified capture.
type Snapshot struct {
	ID SnapshotID `json:"id"`
	// Generation is the compute that was captured.
	Generation Generation `json:"generation"`
	// Paths are the files and directories that hold it. There are none under RetainMemory.
	Paths []string `json:"paths,omitempty"`
	// Seal is the backend's own proof of identity, such as a manifest's hash. Callers only hand it back.
	Seal string `json:"seal,omitempty"`
}

// Info is everything that an allocation holds.
type Info struct {
	// Ended says that kill was accepted: the allocation never runs again.
	Ended bool `json:"ended,omitempty"`
	// ExpiresAt is the time that renew last recorded.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Computes lists those that are not absent, oldest first.
	Computes  []Compute  `json:"computes,omitempty"`
	Snapshots []Snapshot `json:"snapshots,omitempty"`
}

// NewID returns a random identifier that the provider contract accepts.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// ImageForm is a set of the shapes in which an Image is handed to a backend.
type ImageForm int

// The forms.
const (
	FormRootfs ImageForm = 1 << iota
	FormArchive
	// FormDisk includes the initramfs that boots it.
	FormDisk
)
