package guestjob

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
)

// ReturnWorkspace is the command that gives all in the workspace to the owner of its top directory,
// who can then remove what the guest's root wrote.
func ReturnWorkspace() providers.Command { return job("return-workspace") }

// returnTree reads the owner from inside the guest, so that it is right under any mapping of users.
func returnTree(top string) error {
	info, err := os.Stat(top)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if err := os.Lchown(path, int(owner.Uid), int(owner.Gid)); err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return os.Chmod(path, info.Mode()|0o700)
	})
}
