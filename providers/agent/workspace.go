package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// workspace is the directory that uploads and listings are confined to, symbolic links included.
type workspace string

// Write stages the file as a Transfer does: a failed upload must leave the old content.
func (w workspace) Write(path string, data []byte) error {
	name := stagingName(TurnID(rand.Text()))
	err := w.writeAt(name, Piece{Data: data})
	if err == nil {
		err = w.publish(name, path, int64(len(data)))
	}
	if err != nil {
		_ = w.discard(name)
	}
	return err
}

func (w workspace) writeAt(name string, p Piece) error {
	return w.within(func(root *os.Root) error {
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		// Writing past the end would leave zeros where a workload had removed the earlier pieces.
		end, err := file.Seek(0, io.SeekEnd)
		if err == nil && end < p.Offset {
			err = errPartMissing
		} else if err == nil {
			_, err = file.WriteAt(p.Data, p.Offset)
		}
		return cmp.Or(err, file.Close())
	})
}

var errPartMissing = refuse(ErrGuest, "a part of the file is missing")

func (w workspace) publish(name, path string, size int64) error {
	return w.within(func(root *os.Root) error {
		// If a file is in the way, the next step says so.
		if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		mode := fs.FileMode(0o644)
		if old, err := root.Stat(path); err == nil && old.IsDir() {
			return refuse(ErrBadRequest, "%q is a directory", path)
		} else if err == nil {
			mode = old.Mode().Perm()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		file, err := root.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		end, err := file.Seek(0, io.SeekEnd)
		if err := cmp.Or(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
			return err
		}
		if end != size {
			return errPartMissing
		}
		return root.Rename(name, path)
	})
}

func (w workspace) discard(name string) error {
	if err := os.Remove(filepath.Join(string(w), name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// discardAll removes the uploads that an earlier guest did not live to finish.
func (w workspace) discardAll() {
	names, _ := fs.Glob(os.DirFS(string(w)), stagingPrefix+"*")
	for _, name := range names {
		_ = w.discard(name)
	}
}

func errNotRegular(path string) *Error {
	return refuse(ErrBadRequest, "%q is not a regular file", path)
}

func (w workspace) readAt(path string, offset int64) (p Piece, err error) {
	err = w.within(func(root *os.Root) error {
		file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // A named pipe would block.
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return cmp.Or(err, error(errNotRegular(path)))
		}
		data := make([]byte, max(0, min(MaxPiece, info.Size()-offset)))
		if _, err := file.ReadAt(data, offset); err != nil {
			return err
		}
		// Taken after the read, the stamp shows a change that came during it.
		if info, err = file.Stat(); err == nil {
			p = Piece{Offset: offset, Data: data, FileSize: info.Size(), Stamp: fmt.Sprint(info.ModTime().UnixNano())}
		}
		return err
	})
	return p, err
}

// fault removes an attribute that does not exist. That changes nothing, but ext4 starts a transaction
// for it, and only then does an aborted journal show: the mount may still say that it is writable.
func (w workspace) fault() string {
	if err := unix.Removexattr(string(w), "user.wakeproof-check"); errors.Is(err, unix.EROFS) || errors.Is(err, unix.EIO) {
		return err.Error()
	}
	return ""
}

func (w workspace) List(path string) (entries []Entry, err error) {
	err = w.within(func(root *os.Root) error {
		info, err := root.Stat(path)
		if err != nil {
			return err
		}
		infos := []fs.FileInfo{info}
		if info.IsDir() {
			dir, err := root.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
			if err != nil {
				return err
			}
			defer dir.Close()
			if infos, err = dir.Readdir(MaxEntries + 1); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
		if len(infos) > MaxEntries {
			return refuse(ErrBadRequest, "%q has more than %d entries", path, MaxEntries)
		}
		for _, info := range infos {
			entries = append(entries, Entry{Name: info.Name(), Size: info.Size(), Mode: info.Mode()})
		}
		return nil
	})
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, err
}

func (w workspace) within(do func(*os.Root) error) error {
	root, err := os.OpenRoot(string(w))
	if err != nil {
		return err
	}
	defer root.Close()
	err = do(root)
	// os.Root does not export its error for a path that escapes, but it is the only one with no errno.
	if errors.As(err, new(*fs.PathError)) && !errors.As(err, new(syscall.Errno)) || errors.Is(err, syscall.ENOTDIR) {
		return refuse(ErrBadRequest, "%v", err)
	}
	return err
}

func (w workspace) Sync() error {
	dir, err := os.Open(string(w))
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
