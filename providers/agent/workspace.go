package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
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

func (w workspace) Write(path string, data []byte) error {
	return w.within(func(root *os.Root) error {
		dir := filepath.Dir(path)
		// If a file is in the way, the next step says so.
		if err := root.MkdirAll(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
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
		// A failed upload must leave the old content.
		temp := filepath.Join(dir, ".upload-"+rand.Text())
		file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = file.Write(data)
		if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
			err = root.Rename(temp, path)
		}
		if err != nil {
			_ = root.Remove(temp)
		}
		return err
	})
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
