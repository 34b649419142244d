package microsandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// maxLayers bounds the root disk's chain, to which each suspension adds a layer.
const maxLayers = 8

// Capture implements helper.Checkpointer. The Seal is the runtime's ID for the snapshot.
func (b *Backend) Capture(ctx context.Context, source helper.Ref, id providers.SnapshotID) (providers.Snapshot, error) {
	name, dir := source.Name(), source.SnapshotPath(id)
	if layers := b.home.countLayers(name); layers >= maxLayers {
		if err := b.native.Compact(ctx, name); err != nil {
			return providers.Snapshot{}, fmt.Errorf("merging %d disk layers: %w", layers, err)
		}
	}
	// Unless it is paused first, the source runs on after the capture, and its writes to the
	// workspace make the snapshot unrestorable.
	if err := b.native.Pause(ctx, name); err != nil {
		return providers.Snapshot{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return providers.Snapshot{}, err
	}
	if err := b.native.Capture(ctx, name, dir, b.config.Integrity); err != nil {
		return providers.Snapshot{}, err
	}
	found, err := findMember(dir)
	if err != nil {
		return providers.Snapshot{}, err
	}
	seal, err := found.id()
	return providers.Snapshot{Paths: found.paths(), Seal: seal}, err
}

// Verify implements helper.Checkpointer.
func (b *Backend) Verify(ctx context.Context, source helper.Ref, snap providers.Snapshot) error {
	found, err := findMember(source.SnapshotPath(snap.ID))
	if err != nil {
		return err
	}
	if err := b.native.Verify(ctx, string(found)); err != nil && (b.config.Integrity || !errors.Is(err, ErrNoHashes)) {
		return err
	}
	id, err := found.id()
	if err == nil && id != snap.Seal {
		return fmt.Errorf("%w: it is %.80q, and the receipt is for %.80q", errNotTheSnapshot, id, snap.Seal)
	}
	return err
}

// Thaw implements helper.Checkpointer.
func (b *Backend) Thaw(ctx context.Context, c helper.Ref) error {
	return b.native.Resume(ctx, c.Name())
}

// hostFault finds the numbers of EPERM, EINTR, EIO, EAGAIN, ENOMEM, EACCES, ENFILE, EMFILE and ENOSPC
// as Rust prints them. The runtime calls these integrity failures too, but they may pass, and a
// snapshot that is called unusable is deleted.
var hostFault = regexp.MustCompile(`\(os error (1|4|5|11|12|13|23|24|28)\)`)

// Check implements helper.Checkpointer.
func (b *Backend) Check(ctx context.Context, target helper.Ref, snap providers.Snapshot) error {
	switch err := b.Verify(ctx, target, snap); {
	case err == nil:
		return b.loadImage(ctx, target.Spec.Image)
	case errors.Is(err, errNotTheSnapshot), errors.Is(err, ErrSnapshotRefused) && !hostFault.MatchString(err.Error()):
		return providers.Errorf(providers.ErrCheckpointUnusable, "%v", err)
	default:
		return err
	}
}

// Restore implements helper.Checkpointer.
func (b *Backend) Restore(ctx context.Context, target helper.Ref, snap providers.Snapshot) error {
	found, err := findMember(target.SnapshotPath(snap.ID))
	if err != nil {
		return err
	}
	m, err := machine(target)
	if err != nil {
		return err
	}
	return b.native.Restore(ctx, string(found), m, b.config.Restore)
}

// DeleteSnapshot implements helper.Checkpointer.
func (b *Backend) DeleteSnapshot(ctx context.Context, source helper.Ref, id providers.SnapshotID) error {
	dir := source.SnapshotPath(id)
	if found, err := findMember(dir); err == nil {
		// msb never deletes the copy of the guest's RAM that a forked restore made.
		for _, path := range found.unpackedMemory(b.home) {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		// msb refuses to remove a damaged snapshot. All that is lost then is a row of its index.
		_ = b.native.RemoveSnapshot(ctx, string(found))
	}
	return remove.Tree(dir)
}
