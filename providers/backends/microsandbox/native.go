// Package microsandbox is the backend for microsandbox, with full snapshots. It adds no checksums:
// the runtime is what is being judged. It touches the allocation's directories, one directory in
// the installation's home, and the processes that it started.
package microsandbox

import (
	"context"
	"errors"
	"io"

	"github.com/wakeproof/wakeproof/providers"
)

// Native is every call into microsandbox. The command line and the Go SDK each implement it.
type Native interface {
	// Probe identifies the runtime. providers.ErrHost says that it cannot be run on this host.
	Probe(ctx context.Context) (Release, error)
	LoadImage(ctx context.Context, archive string) error

	// Create boots a machine, and leaves it running.
	Create(ctx context.Context, m Machine) error
	// Status is the runtime's word for the sandbox, such as "running", in any letter case.
	Status(ctx context.Context, name string) (string, error)
	// Exec streams a command's input and output until it has ended.
	Exec(ctx context.Context, name string, cmd providers.Command, stdout, stderr io.Writer) error
	// Pause and Resume succeed if the sandbox is in that state already.
	Pause(ctx context.Context, name string) error
	Resume(ctx context.Context, name string) error
	// Compact merges the sealed layers of the root disk.
	Compact(ctx context.Context, name string) error
	// Remove kills a sandbox in any state, and deletes its record and files.
	Remove(ctx context.Context, name string) error

	// Capture writes a full snapshot into a new group below dir.
	Capture(ctx context.Context, name, dir string, integrity bool) error
	// Verify checks a snapshot's structure and whatever hashes it recorded.
	Verify(ctx context.Context, snapshot string) error
	// Restore runs a full snapshot as the machine.
	Restore(ctx context.Context, snapshot string, m Machine, mode providers.RestoreMode) error
	// RemoveSnapshot deletes a snapshot and its entry in the runtime's index.
	RemoveSnapshot(ctx context.Context, snapshot string) error
}

// Errors that a Native wraps.
var (
	// ErrNoSandbox says that the runtime has no record of the name.
	ErrNoSandbox = errors.New("no such sandbox")
	// ErrSnapshotRefused says that a snapshot is missing, malformed, or differs from its hashes.
	ErrSnapshotRefused = errors.New("the runtime refuses the snapshot")
	// ErrNoHashes says that nothing was found wrong with a snapshot, but that parts of it have no hash.
	ErrNoHashes = errors.New("the snapshot is not wholly hashed")
)

// Release is what a runtime is and can do.
type Release struct {
	// Name says how the runtime is driven.
	Name    string
	Version string
	// FullSnapshots says that it can capture memory.
	FullSnapshots bool
	// Network says that it applies Machine.Network.
	Network bool
}

// Machine is a virtual machine to create or restore.
type Machine struct {
	Name            string
	Image           string
	MemoryMiB, CPUs int
	// Workspace is the host directory to mount at providers.GuestWorkspace.
	Workspace string
	// HostEnv must be added to the environment of the machine's host process.
	HostEnv []string
	// Network is nil for a machine that may have no traffic.
	Network *providers.Network
}

// RootDiskMiB is the size of a machine's writable, sparse root disk.
const RootDiskMiB = 1024
