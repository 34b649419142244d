package microsandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// This file holds all that the backend knows of the runtime's files.

const (
	// Group is the one snapshot group in each directory that Native.Capture fills.
	Group          = "wakeproof"
	descriptorFile = "snapshot.json"
)

var errNotTheSnapshot = errors.New("the captured snapshot is not there")

// member is the directory of a snapshot within its group.
type member string

var memberName = regexp.MustCompile(`^snap_[0-9a-f]+$`)

func findMember(dir string) (member, error) {
	entries, err := os.ReadDir(filepath.Join(dir, Group))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, entry := range entries {
		if entry.IsDir() && memberName.MatchString(entry.Name()) {
			return member(filepath.Join(dir, Group, entry.Name())), nil
		}
	}
	return "", fmt.Errorf("%w: %s holds none", errNotTheSnapshot, dir)
}

// paths are the snapshot and its group's record. All else in the directory is empty lock files.
func (m member) paths() []string {
	return []string{string(m), filepath.Join(filepath.Dir(string(m)), "group.json")}
}

func (m member) id() (string, error) {
	var descriptor struct {
		ID string `json:"snapshot_id"`
	}
	err := m.read(descriptorFile, &descriptor)
	return descriptor.ID, err
}

// unpackedMemory lists the snapshot's files in the memory cache, as far as the snapshot can be read.
func (m member) unpackedMemory(home Home) []string {
	var checkpoint struct {
		Memory string `json:"memory"`
	}
	if m.read("checkpoint/checkpoint.json", &checkpoint) != nil {
		return nil
	}
	prefix := strings.Replace(checkpoint.Memory, ":", "-", 1) + "-"
	dir := filepath.Join(home.memoryCache(), "snapshots")
	entries, _ := os.ReadDir(dir) // Only a forked restore makes it.
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && len(prefix) > 64 {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func (m member) read(name string, into any) error {
	file, err := os.Open(filepath.Join(string(m), name))
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewDecoder(io.LimitReader(file, 16<<20)).Decode(into)
}

// countLayers counts the overlays on a sandbox's root disk.
func (h Home) countLayers(name string) int {
	layers, _ := fs.Glob(os.DirFS(h.sandboxDir(name)), "*.qcow2") // The pattern is well-formed.
	return len(layers)
}
