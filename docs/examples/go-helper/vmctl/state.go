package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// state is all that is known of a lease. It is one file, so each save is one atomic step.
type state struct {
	Owner     string    `json:"owner"`
	Destroyed bool      `json:"destroyed"`
	Until     time.Time `json:"until"`
	// Shape is set once a machine has booted.
	Shape shape `json:"shape"`
	// Newest is the highest generation that reached msb, and the only one that can be running.
	Newest      int                   `json:"newest"`
	Checkpoints map[string]checkpoint `json:"checkpoints"`
	// Pending is the change that was admitted and has no outcome yet.
	Pending  *pending            `json:"pending"`
	Outcomes map[string]response `json:"outcomes"`
}

type pending struct {
	Ticket     string `json:"ticket"`
	Verb       string `json:"verb"`
	Generation int    `json:"generation"`
	Dispatched bool   `json:"dispatched"`
}

// vm is one request, which holds its lease's lock from start to end.
type vm struct {
	state
	req  request
	lock *os.File
}

func open(verb string, req request) (*vm, response) {
	lock, err := lockFile(filepath.Join(req.Lease.Dir, "lock"))
	switch gone := errors.Is(err, fs.ErrNotExist); {
	case gone && verb == "destroy":
		return nil, response{Status: done}
	case gone:
		return nil, refuse(unknown, "this lease's directory is gone")
	case err != nil:
		return nil, refuse(broken, "%v", err)
	}
	v := &vm{state{Checkpoints: map[string]checkpoint{}, Outcomes: map[string]response{}}, req, lock}
	data, err := os.ReadFile(v.statePath())
	if err == nil {
		err = json.Unmarshal(data, &v.state)
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, refuse(broken, "%v", err)
	case v.Owner != "" && v.Owner != req.Lease.Owner:
		return nil, refuse(foreign, "this lease belongs to %s", v.Owner)
	}
	return v, response{}
}

func (v *vm) statePath() string { return filepath.Join(v.req.Lease.Dir, "vm.json") }

func (v *vm) save() error {
	v.Owner = v.req.Lease.Owner
	data, err := json.Marshal(v.state)
	if err != nil {
		return err
	}
	return writeFile(v.statePath(), data)
}

func lockFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return file, syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
}

// writeFile is atomic and durable. Its caller holds a lock, so one name for the draft is enough.
func writeFile(path string, data []byte) error {
	draft := path + ".new"
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	if err := fsync(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return fsync(filepath.Dir(path))
}

func fsync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}

func syncTree(top string) error {
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		return fsync(path)
	})
	return cmp.Or(err, fsync(filepath.Dir(top)))
}

// evict drops clean files from the page cache, where a checkpoint would go on taking the host's memory.
func evict(top string) error {
	const dontNeed = 4 // POSIX_FADV_DONTNEED
	return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, _, _ = syscall.Syscall6(syscall.SYS_FADVISE64, file.Fd(), 0, 0, dontNeed, 0, 0) // It is only advice.
		return file.Close()
	})
}

// removeTree never empties a mount, as os.RemoveAll would: the kernel refuses one before it looks inside.
func removeTree(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = errors.Join(err, removeTree(filepath.Join(path, entry.Name())))
	}
	return cmp.Or(err, os.Remove(path))
}
