package helper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
)

// Stored is an allocation's journal, for a caller whose directories were moved or copied. The
// helper protocol has no such operation: a helper with a journal of its own kind sees only new paths.
type Stored struct {
	// Ref is what the journal records, for no generation.
	Ref
	Capabilities providers.Capabilities
	call         *call
}

// ErrNoJournal says that a state directory holds no journal of this package's.
var ErrNoJournal = errors.New("the allocation has no journal that wakeproof can read")

// OpenStored reads the journal in a state directory.
func OpenStored(stateDir string) (*Stored, error) {
	c := &call{Journal: &Journal{Storage: Disk{}}, req: providers.Request{Allocation: providers.Allocation{StateDir: stateDir}}}
	var err error
	c.alloc, err = read[allocationRecord](c.Storage, c.path("allocation.json"))
	switch {
	case errors.As(err, new(*fs.PathError)):
		return nil, err
	case err != nil || c.alloc == nil || c.alloc.Allocation.ID == "":
		return nil, ErrNoJournal
	}
	return &Stored{Ref: c.ref(0), Capabilities: c.alloc.Capabilities, call: c}, nil
}

// Relocate records where the allocation's directories and its image are now. It may be repeated.
func (s *Stored) Relocate(ctx context.Context, to providers.Allocation, image providers.Image) error {
	c := s.call
	if s.Allocation == to && s.Spec.Image == image {
		return nil
	}
	// A helper may have outlived the last server.
	unlock, err := FileLocks{}.Lock(ctx, c.path("lock"))
	if err != nil {
		return err
	}
	defer unlock()
	current, err := OpenStored(to.StateDir)
	if err != nil {
		return err
	}
	c.alloc = current.call.alloc
	renames := renamer(paths(s.Allocation, s.Spec.Image), paths(to, image))
	if s.Capabilities.Workspace != providers.WorkspaceDisk {
		if err := rewriteText(Ref{Allocation: to}.ScratchDir(), renames); err != nil {
			return err
		}
	}
	rename := func(snap *providers.Snapshot) {
		for i, path := range snap.Paths {
			snap.Paths[i] = renames.Replace(path)
		}
	}
	if latest, err := c.loadAttempt(c.alloc.Latest); err != nil {
		return err
	} else if latest != nil && latest.Receipt != nil {
		rename(latest.Receipt)
		if err := c.saveAttempt(latest); err != nil {
			return err
		}
	}
	for i := range c.alloc.Snapshots {
		rename(&c.alloc.Snapshots[i])
	}
	c.alloc.Allocation, c.alloc.Spec.Image = to, image
	s.Ref = c.ref(0)
	return c.saveAllocation()
}

func paths(a providers.Allocation, image providers.Image) []string {
	all := []string{a.StateDir, a.SnapshotDir, a.WorkspaceDir}
	for _, path := range image.Paths() {
		all = append(all, *path)
	}
	return all
}

// renamer leaves a new path alone, which may end in an old one.
func renamer(from, to []string) *strings.Replacer {
	var pairs []string
	for i := range from {
		if from[i] != "" {
			pairs = append(pairs, to[i], to[i], from[i], to[i])
		}
	}
	return strings.NewReplacer(pairs...)
}

// Obstacle says why a copy of the allocation, once relocated, cannot be restored without reaching
// what is the original's. It is empty if it can.
func (s *Stored) Obstacle() (string, error) {
	alloc := s.call.alloc
	if open, err := s.call.openAttempt(); err != nil || open != nil || len(alloc.Computes) > 0 || alloc.retainsMemory() {
		return "its guest belongs to the original", err
	}
	for _, snap := range alloc.Snapshots {
		for _, path := range snap.Paths {
			if !strings.HasPrefix(path+"/", s.Allocation.SnapshotDir+"/") && !strings.HasPrefix(path, s.Allocation.StateDir+"/") {
				return fmt.Sprintf("its snapshot lies in %s, which is the original's", path), nil
			}
		}
	}
	if s.Capabilities.Workspace == providers.WorkspaceDisk {
		return "", nil
	}
	// A runtime that mounts host directories may remember them in any form. Their last parts give them away.
	words := []string{filepath.Base(s.Allocation.WorkspaceDir), string(s.Allocation.ID)}
	ours := []string{s.Allocation.WorkspaceDir, s.Allocation.StateDir, s.Allocation.SnapshotDir}
	path, err := findMention(s.ScratchDir(), append(words, s.Prefix()), ours)
	if path == "" && err == nil {
		path, err = findMention(s.Allocation.SnapshotDir, words, ours)
	}
	if path != "" {
		return path + " still names the original's directories or guest", err
	}
	return "", err
}

// Rename gives a copy of the allocation to another installation, and so gives its computes names
// that the original's do not have.
func (s *Stored) Rename(installation providers.InstallationID) error {
	alloc := s.call.alloc
	if alloc.Installation == installation {
		return nil
	}
	alloc.Installation, alloc.Formerly = installation, append(alloc.Formerly, alloc.Installation)
	return s.call.saveAllocation()
}

// Adopt makes a disk workspace that of the compute which was restored from a consumed snapshot. It
// is for a copy, whose allocation is dropped without a call that could reach the original's guest.
func (s *Stored) Adopt(ctx context.Context, backend Adopter, consumed []providers.Snapshot) error {
	for _, compute := range slices.Backward(s.call.alloc.Computes) {
		if slices.ContainsFunc(consumed, func(snap providers.Snapshot) bool { return snap.ID == compute.From }) {
			return backend.Adopt(ctx, s.call.ref(compute.Generation))
		}
	}
	return nil
}
