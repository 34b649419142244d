package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// rootOf returns the data directory that a workspace or a state directory lies in.
func rootOf(dir string) string { return filepath.Dir(filepath.Dir(dir)) }

// relocation brings the records and journals in line with where the directory is now. Each step may
// be repeated, so that a server which dies on the way loses nothing.
type relocation struct {
	*deployment
	config providers.Config
	// current is the configured guest.
	current store.Guest
}

func (r relocation) all(ctx context.Context, sandboxes []store.Sandbox, commit func(lifecycle.Revision) error) error {
	for _, sb := range sandboxes {
		revision, err := r.one(ctx, sb)
		if err == nil {
			err = commit(revision)
		}
		if err != nil {
			return providers.OwnerHost.Errorf("taking over sandbox %s: %w", sb.ID, err)
		}
	}
	r.record.Detaching = false
	return r.save()
}

func (r relocation) one(ctx context.Context, sb store.Sandbox) (_ lifecycle.Revision, err error) {
	oldRoot := rootOf(sb.Workspace)
	move := func(paths ...*string) {
		for _, path := range paths {
			if rest, inside := strings.CutPrefix(*path, oldRoot+"/"); inside {
				*path = filepath.Join(r.dir, rest)
			}
		}
	}
	moveSnapshot := func(snap providers.Snapshot) *providers.Snapshot {
		snap.Paths = slices.Clone(snap.Paths)
		for i := range snap.Paths {
			move(&snap.Paths[i])
		}
		return &snap
	}
	if move(&sb.Workspace); sb.Snapshot != nil {
		sb.Snapshot = moveSnapshot(*sb.Snapshot)
	}
	if sb.Attempt != nil {
		attempt := *sb.Attempt
		attempt.Snapshot, sb.Attempt = *moveSnapshot(attempt.Snapshot), &attempt
	}
	sb.Consumed = slices.Clone(sb.Consumed)
	for i, snap := range sb.Consumed {
		sb.Consumed[i] = *moveSnapshot(snap)
	}
	revision := lifecycle.Revision{Sandbox: sb, Copied: r.record.Detaching}
	if sb.Allocation == nil || oldRoot == r.dir && sb.Allocation.Guest != nil && !revision.Copied {
		return revision, nil
	}

	a := *sb.Allocation
	revision.Sandbox.Allocation = &a
	move(&a.StateDir, &a.SnapshotDir, &a.WorkspaceDir)
	journal, err := helper.OpenStored(a.StateDir)
	if err != nil && !errors.Is(err, helper.ErrNoJournal) {
		return revision, err
	}
	guest := r.current
	if a.Guest != nil {
		guest = *a.Guest
	} else if journal != nil && journal.Spec.Image.Digest != "" { // Version 1 recorded the guest only there.
		guest = store.Guest{Spec: journal.Spec}
		guest.Spec.Env = nil
	}
	move(filesOf(&guest)...)
	if guest, err = r.images.keep(ctx, guest); err != nil {
		return revision, err
	}
	if a.Guest = &guest; journal != nil {
		if err := journal.Relocate(ctx, a.Allocation, guest.Spec.Image); err != nil {
			return revision, err
		}
	}
	if revision.Copied && a.InUse {
		revision.Foreign, err = r.detach(ctx, sb, journal)
	}
	return revision, err
}

// detach makes a suspended allocation the copy's own, or says why the allocation stays the original's.
func (r relocation) detach(ctx context.Context, sb store.Sandbox, journal *helper.Stored) (foreign string, err error) {
	if journal == nil {
		return "wakeproof cannot tell what this helper's files share with the original", nil
	}
	if foreign, err = journal.Obstacle(); err != nil {
		return "", err
	}
	if foreign == "" && sb.Phase == api.PhaseSuspended {
		return "", journal.Rename(r.config.Installation)
	}
	if journal.Capabilities.Workspace == providers.WorkspaceDisk {
		backend, _ := backends.Open(r.config) // A helper of the user's own may have no backend here.
		if adopter, ok := backend.(helper.Adopter); ok {
			if err := journal.Adopt(ctx, adopter, sb.Consumed); err != nil {
				return "", fmt.Errorf("saving its workspace: %w", err)
			}
		}
	}
	return cmp.Or(foreign, fmt.Sprintf("it was %s at the time", sb.Phase)), endOrphans(ctx, journal)
}
