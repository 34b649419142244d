package helper

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Disk is the Storage of a real helper.
type Disk struct{}

// Read implements Storage.
func (Disk) Read(path string) ([]byte, error) { return os.ReadFile(path) }

// Write implements Storage.
func (Disk) Write(path string, data []byte) error { return publish(path, data, os.Rename) }

// Create implements Storage.
func (Disk) Create(path string, data []byte) error { return publish(path, data, os.Link) }

func publish(path string, data []byte, place func(from, to string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".record-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := place(f.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync implements Storage.
func (Disk) Sync(paths []string) error {
	if err := eachFile(paths, (*os.File).Sync); err != nil {
		return err
	}
	// A new entry is durable only once every directory on the way to it is.
	synced := map[string]bool{}
	for _, path := range paths {
		for dir := filepath.Dir(path); !synced[dir]; dir = filepath.Dir(dir) {
			synced[dir] = true
			if unix.Access(dir, unix.R_OK|unix.W_OK) != nil {
				break // Not a directory that this user can have added to.
			}
			if err := Sync(dir); err != nil && !errors.Is(err, unix.EINVAL) {
				return err
			}
		}
	}
	return nil
}

// Evict implements Storage.
func (Disk) Evict(paths []string) error {
	return eachFile(paths, func(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) })
}

// RemoveAll implements Storage.
func (Disk) RemoveAll(path string) error { return remove.Tree(path) }

// Sync makes one file's content, or one directory's entries, durable.
func Sync(path string) error { return withFile(path, (*os.File).Sync) }

func withFile(path string, do func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return do(f)
}

// eachFile visits the regular files and directories at and below paths.
func eachFile(paths []string, do func(*os.File) error) error {
	for _, root := range paths {
		err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil || !d.IsDir() && !d.Type().IsRegular() {
				return err
			}
			return withFile(path, do)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// FileLocks are the Locks of a real helper. Children do not inherit them.
type FileLocks struct{}

// Lock implements Locks.
func (FileLocks) Lock(ctx context.Context, path string) (func(), error) {
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// TryLock implements Locks.
func (FileLocks) TryLock(_ context.Context, path string) (func(), error) {
	lock := flock.New(path)
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}
