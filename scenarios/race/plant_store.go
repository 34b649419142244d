package race

import (
	"context"
	"errors"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// faultyStore is the store as a plant bends it.
type faultyStore struct {
	lifecycle.Store
	w *world
	// switching is set for a server that starts on another installation.
	switching bool

	forces func(stored store.Sandbox, c *store.Change) bool
	bends  func(faultyStore, *store.Sandbox)
	hides  func(store.Sandbox) bool
}

// overwrite lets the chosen changes through at a stale revision.
func overwrite(forces func(store.Sandbox, *store.Change) bool) func(faultyStore) lifecycle.Store {
	return func(s faultyStore) lifecycle.Store {
		s.forces = forces
		return s
	}
}

// misread changes records as they are read.
func misread(bends func(faultyStore, *store.Sandbox)) func(faultyStore) lifecycle.Store {
	return func(s faultyStore) lifecycle.Store {
		s.bends = bends
		return s
	}
}

func (s faultyStore) Fence(ctx context.Context) (_ store.Epoch, err error) {
	s.w.epoch, err = s.Store.Fence(ctx)
	return s.w.epoch, err
}

func (s faultyStore) Commit(ctx context.Context, epoch store.Epoch, c store.Change) error {
	err := s.Store.Commit(ctx, epoch, c)
	sb := s.w.sandbox(c.Sandbox.ID)
	if !errors.Is(err, store.ErrStale) || s.forces == nil || !sb.exists() || !s.forces(sb.record, &c) {
		return err
	}
	c.Sandbox.Revision = sb.record.Revision + 1
	return s.Store.Commit(ctx, epoch, c)
}

func (s faultyStore) Sandbox(ctx context.Context, id providers.SandboxID) (store.Sandbox, error) {
	sb, err := s.Store.Sandbox(ctx, id)
	if s.bends != nil {
		s.bends(s, &sb)
	}
	return sb, err
}

func (s faultyStore) Sandboxes(ctx context.Context, after providers.SandboxID) ([]store.Sandbox, error) {
	page, err := s.Store.Sandboxes(ctx, after)
	if s.hides != nil {
		page = slices.DeleteFunc(page, s.hides)
	}
	return page, err
}
