package helper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// journalVersion is the format of the records in a state directory.
const journalVersion = 1

// allocationRecord is written only under the lock. Its lists may name more than exists, never less.
type allocationRecord struct {
	Version      int                      `json:"version"`
	Installation providers.InstallationID `json:"installation"`
	Allocation   providers.Allocation     `json:"allocation"`
	Capabilities providers.Capabilities   `json:"capabilities"`
	Spec         providers.Spec           `json:"spec"`

	Created   bool      `json:"created,omitempty"`
	Ended     bool      `json:"ended,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Dispatched is the highest generation that reached the backend.
	Dispatched providers.Generation `json:"dispatched,omitempty"`
	Computes   []computeRecord      `json:"computes,omitempty"`
	Snapshots  []providers.Snapshot `json:"snapshots,omitempty"`
	// Formerly is Ref.Formerly.
	Formerly []providers.InstallationID `json:"formerly,omitempty"`
	// Killed is Reply.Killed.
	Killed []string `json:"killed,omitempty"`
	// Latest is the only attempt that can be open.
	Latest providers.OperationID `json:"latest,omitempty"`
}

type computeRecord struct {
	Generation providers.Generation `json:"generation"`
	// From is the snapshot that it was restored from, until some compute adopts the workspace.
	From providers.SnapshotID `json:"from,omitempty"`
}

// attemptRecord has a file of its own, so that an operation costs the same however many came before,
// and so that creating the file decides between admitting an ID and closing it.
type attemptRecord struct {
	Version    int                   `json:"version"`
	ID         providers.OperationID `json:"id"`
	Op         providers.Op          `json:"op"`
	Generation providers.Generation  `json:"generation,omitempty"`
	Claim      Claim                 `json:"claim,omitzero"`
	Deadline   time.Time             `json:"deadline,omitzero"`

	Dispatched bool                `json:"dispatched,omitempty"`
	Receipt    *providers.Snapshot `json:"receipt,omitempty"`
	Settled    bool                `json:"settled,omitempty"`
	Error      *providers.Error    `json:"error,omitempty"`
}

// outcome is the reply of a settled attempt.
func (a *attemptRecord) outcome() (providers.Reply, error) {
	switch {
	case a.Error != nil:
		return providers.Reply{}, a.Error
	case a.startsCompute():
		return providers.Reply{Compute: &providers.Compute{Generation: a.Generation, State: providers.StateRunning}}, nil
	default:
		return providers.Reply{Snapshot: a.Receipt}, nil
	}
}

func (a *attemptRecord) startsCompute() bool {
	return a.Op == providers.OpCreate || a.Op == providers.OpResume
}

func (r *allocationRecord) hasCompute(gen providers.Generation) bool {
	return slices.ContainsFunc(r.Computes, func(c computeRecord) bool { return c.Generation == gen })
}

func (r *allocationRecord) dropCompute(gen providers.Generation) {
	r.Computes = slices.DeleteFunc(r.Computes, func(c computeRecord) bool { return c.Generation == gen })
}

func (r *allocationRecord) snapshot(id providers.SnapshotID) (providers.Snapshot, bool) {
	for _, s := range r.Snapshots {
		if s.ID == id {
			return s, true
		}
	}
	return providers.Snapshot{}, false
}

func (r *allocationRecord) dropSnapshot(id providers.SnapshotID) {
	r.Snapshots = slices.DeleteFunc(r.Snapshots, func(s providers.Snapshot) bool { return s.ID == id })
}

func (r *allocationRecord) retainsMemory() bool {
	return r.Capabilities.Retention == providers.RetainMemory
}

func (c *call) path(name string) string { return filepath.Join(c.req.Allocation.StateDir, name) }

func (c *call) attemptPath(id providers.OperationID) string {
	return c.path("attempt-" + string(id) + ".json")
}

// loadAllocation leaves c.alloc nil if nothing was ever admitted here.
func (c *call) loadAllocation() (err error) {
	c.alloc, err = read[allocationRecord](c.Storage, c.path("allocation.json"))
	if err != nil || c.alloc == nil {
		return err
	}
	have, want := c.alloc, c.req
	if have.Installation != want.Config.Installation || have.Allocation.ID != want.Allocation.ID || have.Allocation.Sandbox != want.Allocation.Sandbox {
		return providers.Errorf(providers.ErrNotOwner, "%s belongs to installation %s, sandbox %s, allocation %s",
			want.Allocation.StateDir, have.Installation, have.Allocation.Sandbox, have.Allocation.ID)
	}
	return nil
}

func (c *call) saveAllocation() error {
	return write(c.Storage.Write, c.path("allocation.json"), c.alloc)
}

// loadAttempt returns nil for an ID that was neither admitted nor closed.
func (c *call) loadAttempt(id providers.OperationID) (*attemptRecord, error) {
	return read[attemptRecord](c.Storage, c.attemptPath(id))
}

// openAttempt returns the attempt that is admitted and not settled, if there is one.
func (c *call) openAttempt() (*attemptRecord, error) {
	if c.alloc == nil || c.alloc.Latest == "" {
		return nil, nil
	}
	a, err := c.loadAttempt(c.alloc.Latest)
	if err != nil || a == nil || a.Settled {
		return nil, err
	}
	return a, nil
}

func (c *call) saveAttempt(a *attemptRecord) error {
	return write(c.Storage.Write, c.attemptPath(a.ID), a)
}

// createAttempt returns fs.ErrExist if the ID has a record.
func (c *call) createAttempt(a *attemptRecord) error {
	return write(c.Storage.Create, c.attemptPath(a.ID), a)
}

func read[T allocationRecord | attemptRecord](s Storage, path string) (*T, error) {
	data, err := s.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if head.Version != journalVersion {
		return nil, fmt.Errorf("%s has journal version %d, and this helper reads %d", path, head.Version, journalVersion)
	}
	record := new(T)
	return record, json.Unmarshal(data, record)
}

func write[T allocationRecord | attemptRecord](put func(string, []byte) error, path string, record *T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return providers.OwnerHost.Own(put(path, data))
}
