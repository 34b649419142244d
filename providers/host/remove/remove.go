// Package remove is the one way in which wakeproof removes a directory tree. Runtimes and users'
// scripts leave mounts and links in such trees, and behind those lie files that are not ours.
package remove

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Tree removes path and everything below it; a path that does not exist is no error. A link is
// removed, not followed. A mount is detached, not entered, and stays if this user may not detach it.
// Tree goes on past what it cannot remove, and returns the first such error.
func Tree(path string) error {
	if path == "" {
		return nil
	}
	path = filepath.Clean(path)
	name := filepath.Base(path)
	if name == "." || name == ".." || name == "/" {
		return &fs.PathError{Op: "remove", Path: path, Err: unix.EINVAL}
	}
	parent, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return Entry(parent, name)
}

// Entry is Tree for one name in a directory that is already open.
func Entry(parent *os.File, name string) error {
	path := filepath.Join(parent.Name(), name)
	for emptied := false; ; {
		err := unix.Unlinkat(int(parent.Fd()), name, 0)
		if errors.Is(err, unix.EISDIR) {
			err = unix.Unlinkat(int(parent.Fd()), name, unix.AT_REMOVEDIR)
		}
		switch {
		case err == nil || errors.Is(err, unix.ENOENT):
			return nil
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EBUSY):
			if err := detach(parent, name); err != nil {
				return fmt.Errorf("%s is busy or still mounted, and was left alone: %w", path, err)
			}
		case errors.Is(err, unix.ENOTEMPTY) && !emptied:
			if err := empty(parent, name, path); err != nil {
				return err
			}
			emptied = true
		default:
			return &fs.PathError{Op: "remove", Path: path, Err: err}
		}
	}
}

func empty(parent *os.File, name, path string) error {
	// The kernel refuses the crossing, since device numbers do not show a bind mount, and a list of
	// mounts is out of date as soon as it is read.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(int(parent.Fd()), name, &how)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	// A guest can leave directories that even their owner may not read or write.
	if unix.Access(pathOf(fd), unix.R_OK|unix.W_OK|unix.X_OK) != nil {
		_ = unix.Chmod(pathOf(fd), 0o700)
	}
	readable, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	_ = unix.Close(fd)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	dir := os.NewFile(uintptr(readable), path)
	defer dir.Close()
	// All names are read first: some file systems skip entries when others vanish during a listing.
	names, err := dir.Readdirnames(0)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, name := range names {
		if failed := Entry(dir, name); err == nil {
			err = failed
		}
	}
	return err
}

func detach(parent *os.File, name string) error {
	fd, err := unix.Openat(int(parent.Fd()), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// Otherwise unmounting a recursive bind of, say, /dev also unmounts the host's own /dev/pts.
	if err := unix.Mount("", pathOf(fd), "", unix.MS_PRIVATE|unix.MS_REC, ""); err != nil {
		return err
	}
	return unix.Unmount(pathOf(fd), unix.MNT_DETACH)
}

func pathOf(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }
