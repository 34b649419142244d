package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
)

// Check implements helper.Checkpointer. QEMU starts while the files are hashed, and waits with no
// state loaded. A snapshot is restored in the mode that it was taken in, whatever is configured now.
func (b *Backend) Check(ctx context.Context, target helper.Ref, snap providers.Snapshot) error {
	m, dir := machine{target}, target.SnapshotPath(snap.ID)
	mf, err := m.openManifest(snap)
	if err != nil {
		return err
	}
	if mf.Accel != b.config.Accel {
		return unusable("resource mismatch: the snapshot was taken under %s, not %s", mf.Accel, b.config.Accel)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return mf.checkState(ctx, dir) })
	group.Go(func() error { return mf.checkMemory(ctx, blocks.Hash, dir) })
	group.Go(func() error { // The image is in our cache, and QEMU only reads it.
		return providers.OwnerHost.Own(checkFile(ctx, blocks.Hash, "the guest image", m.Spec.Image.Disk, mf.Root))
	})
	group.Go(func() error {
		if err := b.prepare(ctx, m, mf, dir); err != nil {
			return err
		}
		if err := checkFile(ctx, blocks.Hash, "the workspace disk", m.layer(), mf.Workspace); err != nil {
			return err
		}
		return b.checkCPU(ctx, m, mf.CPU)
	})
	return group.Wait()
}

// prepare makes the workspace's layer, and starts a QEMU that waits for its state.
func (b *Backend) prepare(ctx context.Context, m machine, mf *manifest, dir string) error {
	if err := m.makeDir(); err != nil {
		return err
	}
	if err := blocks.Copy(ctx, m.workspace(), m.layer()); err != nil {
		return missing("the workspace disk", err)
	}
	// The guest's own flushes make the layer's content durable, but not its name.
	if err := helper.Sync(m.Allocation.WorkspaceDir); err != nil {
		return err
	}
	var memory string
	if mf.Mode == providers.SnapshotMapped {
		memory = filepath.Join(dir, MemoryFile)
		// QEMU would create a file that is missing, and extend one that is empty.
		info, err := os.Stat(memory)
		if err != nil {
			return missing("the snapshot's memory file", err)
		} else if info.Size() != mf.Memory.Size {
			return unusable("the snapshot's memory file fails its integrity check: it has %d bytes, not %d", info.Size(), mf.Memory.Size)
		}
		if err := errors.Join(reserveOnTmpfs(memory, info.Size()), m.keepBase(memory, mf.Memory)); err != nil {
			return err
		}
	}
	cpu, err := b.cpuArgs(m, mf.CPU)
	if err != nil {
		return err
	}
	return b.launch(ctx, m, slices.Concat(b.args(m, m.layer(), memory), cpu, []string{"-S", "-incoming", "defer"}))
}

// reserveOnTmpfs gives a file's holes their space now. On tmpfs, unlike a disk, even a private mapping
// needs it, and a guest that touched a hole when there was none left would be killed.
func reserveOnTmpfs(path string, size int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil || stat.Type != unix.TMPFS_MAGIC {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(f.Fd()), 0, 0, size), f.Close())
}

// Restore implements helper.Checkpointer.
func (b *Backend) Restore(ctx context.Context, target helper.Ref, snap providers.Snapshot) error {
	m := machine{target}
	err := b.load(ctx, m, filepath.Join(target.SnapshotPath(snap.ID), StateFile))
	if err == nil {
		err = b.awaitRestored(ctx, m)
	}
	if err == nil {
		return nil
	}
	what := "the snapshot did not restore"
	if mf, manifestErr := m.openManifest(snap); manifestErr == nil {
		what = fmt.Sprintf("the snapshot, taken by QEMU %s, did not restore", mf.QEMU)
	}
	return m.explain(ctx, what, err)
}

func (b *Backend) load(ctx context.Context, m machine, stateFile string) error {
	started := false
	err := m.withMonitor(ctx, controlSocket, func(mon *monitor) error {
		if err := m.confirmStart(mon); err != nil {
			return err
		}
		started = true
		if err := mon.migrate("migrate-incoming", stateFile, os.O_RDONLY); err != nil {
			return err
		}
		return mon.run("cont", nil)
	})
	if err != nil && !started && ctx.Err() == nil {
		return b.startFailure(ctx, err)
	}
	return err
}

// awaitRestored waits for the guest's first answer. One that dies is the runtime's failure
// anywhere, but an emulated CPU can itself hang a guest of KVM.
func (b *Backend) awaitRestored(ctx context.Context, m machine) error {
	ctx, cancel := beforeDeadline(ctx)
	defer cancel()
	_, err := m.ask(ctx, port.Request{})
	if errors.Is(err, errSilent) && b.config.Accel == providers.AccelKVM && emulation.CPU() {
		return providers.OwnerHost.Errorf("%w, on an emulated CPU, which can itself hang a guest", err)
	}
	return providers.OwnerRuntime.Own(err)
}
