package qemu

import (
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Capture implements helper.Checkpointer.
func (b *Backend) Capture(ctx context.Context, source helper.Ref, id providers.SnapshotID) (providers.Snapshot, error) {
	m, dir := machine{source}, source.SnapshotPath(id)
	mf := &manifest{FormatVersion: formatVersion, Owner: m.Prefix(), Snapshot: id, Accel: b.config.Accel, Mode: b.config.Snapshot}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return providers.Snapshot{}, err
	}
	err := m.withMonitor(ctx, controlSocket, func(mon *monitor) (err error) {
		mf.QEMU = mon.qmp.Version.String()
		if mf.CPU, err = b.noteCPU(m, mon); err != nil {
			return err
		}
		// This also waits for the guest's disk requests, and flushes the workspace.
		if err := mon.run("stop", nil); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		hash := func(into *blocks.Digest, path string) (err error) {
			*into, err = blocks.Hash(ctx, path)
			return err
		}
		group.Go(func() error { return hash(&mf.Workspace, m.workspace()) })
		group.Go(func() error { return providers.OwnerHost.Own(hash(&mf.Root, m.Spec.Image.Disk)) })
		group.Go(func() (err error) {
			state := filepath.Join(dir, StateFile)
			if mf.Mode == providers.SnapshotStream {
				err = saveStream(mon, state)
			} else if err = saveDevices(mon, state); err == nil {
				mf.Memory, err = m.saveMemory(ctx, mon, filepath.Join(dir, MemoryFile))
			}
			if err != nil {
				return err
			}
			return hash(&mf.State, state)
		})
		return group.Wait()
	})
	if err != nil {
		return providers.Snapshot{}, m.explain(ctx, "the guest was not captured", err)
	}
	sealed, err := mf.write(dir)
	return providers.Snapshot{Paths: []string{dir}, Seal: sealed}, err
}

// saveStream is QEMU's own migration to a file, with its bandwidth cap lifted.
func saveStream(mon *monitor, path string) error {
	if err := mon.run("migrate-set-parameters", arguments{"max-bandwidth": int64(1) << 50}); err != nil {
		return err
	}
	return mon.migrate("migrate", path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
}

// saveDevices writes a migration stream that leaves RAM out. The command is named for Xen, which
// also keeps RAM to itself, but works under any accelerator.
func saveDevices(mon *monitor, path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil { // QEMU would choose a wider mode.
		return err
	}
	return mon.run("xen-save-devices-state", arguments{"filename": path, "live": false})
}

// Verify implements helper.Checkpointer.
func (b *Backend) Verify(ctx context.Context, source helper.Ref, snap providers.Snapshot) error {
	m, dir := machine{source}, source.SnapshotPath(snap.ID)
	mf, err := m.openManifest(snap)
	if err != nil {
		return err
	}
	if err := mf.checkState(ctx, dir); err != nil {
		return err
	}
	// A base is in the page cache already. A new file would take as much memory again, only to be evicted.
	if m.isBase(filepath.Join(dir, MemoryFile)) {
		return mf.checkMemory(ctx, blocks.Hash, dir)
	}
	return mf.checkMemory(ctx, blocks.HashDirect, dir)
}

// Thaw implements helper.Checkpointer.
func (b *Backend) Thaw(ctx context.Context, ref helper.Ref) error {
	return machine{ref}.withMonitor(ctx, controlSocket, func(mon *monitor) error {
		if err := mon.cancelMigration(); err != nil {
			return err
		}
		return mon.resume()
	})
}

// DeleteSnapshot implements helper.Checkpointer.
func (b *Backend) DeleteSnapshot(_ context.Context, source helper.Ref, id providers.SnapshotID) error {
	return remove.Tree(source.SnapshotPath(id))
}
