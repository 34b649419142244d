package qemu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers/helper"
)

// workspaceSize is the capacity of the workspace disk, which is sparse.
const workspaceSize = "1G"

// WorkspaceFile is the ext4 image in the workspace directory.
const WorkspaceFile = "disk.img"

func (m machine) workspace() string { return filepath.Join(m.Allocation.WorkspaceDir, WorkspaceFile) }

// layer is the copy of the workspace that a restored guest writes to until it is adopted.
func (m machine) layer() string { return filepath.Join(m.Allocation.WorkspaceDir, m.Name()+".img") }

// Mkfs finds mkfs.ext4, which is not on an ordinary user's PATH on Debian.
func Mkfs() (string, error) {
	if path, err := exec.LookPath("mkfs.ext4"); err == nil {
		return path, nil
	}
	return exec.LookPath("/sbin/mkfs.ext4")
}

func (m machine) ensureWorkspace(ctx context.Context) error {
	if _, err := os.Stat(m.workspace()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	mkfs, err := Mkfs()
	if err != nil {
		return err
	}
	if err := os.WriteFile(m.layer(), nil, 0o600); err != nil {
		return err
	}
	// A small journal and few superblocks keep the blocks that each restore copies and hashes few.
	cmd := exec.CommandContext(ctx, mkfs, "-q", "-b", "4096", "-m", "0", "-J", "size=4", "-O", "sparse_super2,^resize_inode",
		"-E", "num_backup_sb=0,packed_meta_blocks=1,lazy_itable_init=1,lazy_journal_init=1,root_owner=0:0", m.layer(), workspaceSize)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("making the workspace disk: %w: %.200q", err, out)
	}
	return m.adopt()
}

// Adopt implements helper.Adopter.
func (b *Backend) Adopt(_ context.Context, ref helper.Ref) error { return machine{ref}.adopt() }

// adopt renames the layer under a QEMU that keeps writing to it.
func (m machine) adopt() error {
	err := helper.Sync(m.layer())
	if err == nil {
		err = os.Rename(m.layer(), m.workspace())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Also when the layer was gone: a helper may have died between the rename and this.
	if err := (helper.Disk{}).Sync([]string{m.workspace()}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
