package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/docker/docker/api/types/container"

	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// returnWorkspace lets an ordinary user remove what the container's root wrote. Only root can
// change the owner of those files, so a short-lived container does it.
func (b *Backend) returnWorkspace(ctx context.Context, c helper.Ref) (err error) {
	name := c.Name() + "-return"
	if err := b.remove(ctx, c, name); err != nil || ownsAll(c.Allocation.WorkspaceDir) {
		return err
	}
	id, err := b.create(ctx, c, name, guestjob.ReturnWorkspace().Argv)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.remove(ctx, c, name)) }()
	if err := b.client.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return err
	}
	exitCode, err := b.wait(ctx, id, container.WaitConditionNotRunning)
	if err == nil && exitCode != 0 {
		return fmt.Errorf("returning %s to its owner ended with exit status %d", c.Allocation.WorkspaceDir, exitCode)
	}
	return err
}

// ownsAll reports whether the directory's owner owns all that it holds. Root needs no such help.
func ownsAll(dir string) bool {
	top, err := os.Stat(dir)
	if err != nil || owner(top) == 0 {
		return true
	}
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && owner(info) != owner(top) {
			return fs.ErrPermission
		}
		return err
	}) == nil
}

func owner(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }
