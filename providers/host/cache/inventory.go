package cache

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// inventoryFile is inside its entry, so that it goes wherever the entry is copied.
const inventoryFile = ".wakeproof-inventory"

// item is what one lstat shows of a file's loss or change. Reading gigabytes of images on every run
// would cost too much, and would warm the page cache under the measurements.
type item struct {
	// Path is bytes, since a name in a user's image need not be UTF-8.
	Path       []byte      `json:"path"`
	Type       fs.FileMode `json:"type,omitempty"`
	Size       int64       `json:"size,omitempty"`
	Modified   int64       `json:"modified,omitempty"`
	Executable bool        `json:"executable,omitempty"`
}

func lookAt(dir, path string) (item, error) {
	info, err := os.Lstat(filepath.Join(dir, path))
	if err != nil {
		return item{}, err
	}
	found := item{Path: []byte(path), Type: info.Mode().Type()}
	if info.Mode().IsRegular() {
		found.Size, found.Modified, found.Executable = info.Size(), info.ModTime().Unix(), info.Mode()&0o100 != 0
	}
	return found, nil
}

// seal lists a finished entry, and makes it durable: a power loss must not leave files of the right
// size with nothing in them.
func seal(dir string) error {
	var items []item
	// Copies keep only whole seconds. A time in the past shows even a write that follows at once.
	past := time.Now().Add(-time.Minute)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = settle(path, past)
		}
		if err != nil {
			return err
		}
		found, err := lookAt(dir, path[len(dir):])
		items = append(items, found)
		return err
	})
	if err != nil {
		return err
	}
	data, err := json.Marshal(items)
	path := filepath.Join(dir, inventoryFile)
	return errors.Join(err, os.WriteFile(path, data, 0o644), settle(path, past))
}

// settle dates a file no later than latest, and syncs it.
func settle(path string, latest time.Time) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.ModTime().After(latest) {
		err = os.Chtimes(path, latest, latest)
	}
	return errors.Join(err, file.Sync())
}

// verify says how an entry differs from what was built. Files that were added do no harm.
func verify(dir string) error {
	data, err := os.ReadFile(filepath.Join(dir, inventoryFile))
	if err != nil {
		return err
	}
	var items []item
	if err := json.Unmarshal(data, &items); err != nil {
		return fmt.Errorf("the inventory of %s: %w", dir, err)
	}
	for _, want := range items {
		got, err := lookAt(dir, string(want.Path))
		if err != nil {
			return err
		}
		if got.Type != want.Type || got.Size != want.Size || got.Modified != want.Modified || got.Executable != want.Executable {
			return fmt.Errorf("%s%s has changed", dir, want.Path)
		}
	}
	return nil
}

// Damage says whether an entry that this process was given has been removed or changed since.
// A failure that follows is then no news about the target.
func Damage() error {
	for _, dir := range Held() {
		if err := verify(dir); err != nil {
			return fmt.Errorf("wakeproof's cache was damaged during the run, and the next run will rebuild it: %w", err)
		}
	}
	return nil
}
