// Package helper is the provider's side of the contract, written once: the wire protocol, the
// attempt journal, and the client that runs a helper executable. A backend supplies only its native
// calls. The package touches the directories that a request names and the processes that an
// attempt started.
package helper

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
)

// Backend is a runtime's native calls. The journal has checked ownership and capabilities before
// any of them is made. Child processes must inherit the helper's environment, or be started
// through package reaper: that is how recovery finds them.
type Backend interface {
	// Describe may run the runtime to learn its version and capabilities. It is called for describe
	// and once per allocation, whose record keeps the capabilities. providers.ErrHost says that
	// this host cannot run the backend.
	Describe(ctx context.Context) (providers.Description, error)
	// Boot starts a compute with `providers.GuestBinary agent` left running, and returns once Exec works.
	Boot(ctx context.Context, c Ref) error
	// Inspect returns StateAbsent only when it is sure; a failed lookup is an error.
	Inspect(ctx context.Context, c Ref) (providers.Compute, error)
	// Exec returns an error only if the command's result is unknown; a failing command is a Result.
	Exec(ctx context.Context, c Ref, cmd providers.Command) (providers.Result, error)
	// Remove ends a compute in any state, half-made included, and returns once it is confirmed
	// gone. It succeeds if there is none.
	Remove(ctx context.Context, c Ref) error
}

// Checkpointer is the rest of a backend that declares suspension.
type Checkpointer interface {
	// Capture pauses the source and writes a snapshot. It returns the receipt's Paths and Seal.
	Capture(ctx context.Context, source Ref, id providers.SnapshotID) (providers.Snapshot, error)
	// Verify checks a fresh capture, after the journal has synced its Paths to disk.
	Verify(ctx context.Context, source Ref, snap providers.Snapshot) error
	// Thaw lets a compute run on, whatever an interrupted Capture had done to it. It succeeds if
	// the compute runs already.
	Thaw(ctx context.Context, c Ref) error
	// Check decides whether the snapshot can become the target, and runs no guest code. An error
	// that wraps providers.ErrCheckpointUnusable is a definite no; any other only closes the attempt.
	// It may prepare the target: Restore or Remove follows on the same Backend value.
	Check(ctx context.Context, target Ref, snap providers.Snapshot) error
	// Restore runs the snapshot as the target, leaves the snapshot as it was, and returns once Exec works.
	Restore(ctx context.Context, target Ref, snap providers.Snapshot) error
	// DeleteSnapshot removes a snapshot in any state, half-written or damaged included, and
	// succeeds if there is none. source is the compute that was captured; it may be long gone.
	DeleteSnapshot(ctx context.Context, source Ref, id providers.SnapshotID) error
}

// Adopter is a backend that restores a disk workspace through a disposable layer.
type Adopter interface {
	// Adopt durably makes the compute's layer the workspace, whether or not the compute still runs.
	// It succeeds if that was done already. Remove drops a layer that was not adopted.
	Adopt(ctx context.Context, c Ref) error
}

// Ref identifies one compute to a backend.
type Ref struct {
	Installation providers.InstallationID
	Allocation   providers.Allocation
	Generation   providers.Generation
	// Spec is what the allocation was created with.
	Spec providers.Spec
	// Formerly are the installations that the allocation was copied from, with its snapshot.
	Formerly []providers.InstallationID
}

// Prefix is a short name that only this installation's allocation has, and that every runtime accepts.
func (r Ref) Prefix() string {
	sum := sha256.Sum256([]byte(string(r.Installation) + "/" + string(r.Allocation.ID)))
	return fmt.Sprintf("wp-%x", sum[:6])
}

// Owns reports whether a prefix is the allocation's, or was before it was copied.
func (r Ref) Owns(prefix string) bool {
	return prefix == r.Prefix() || slices.ContainsFunc(r.Formerly, func(former providers.InstallationID) bool {
		return prefix == Ref{Installation: former, Allocation: r.Allocation}.Prefix()
	})
}

// Name is Prefix with the generation.
func (r Ref) Name() string { return fmt.Sprintf("%s-%d", r.Prefix(), r.Generation) }

// ScratchDir is the backend's own part of the state directory. The backend makes it; the journal
// removes it when the allocation is killed.
func (r Ref) ScratchDir() string { return filepath.Join(r.Allocation.StateDir, "backend") }

// SnapshotPath is where a snapshot belongs, unless the runtime has a store of its own.
func (r Ref) SnapshotPath(id providers.SnapshotID) string {
	return filepath.Join(r.Allocation.SnapshotDir, string(id))
}
