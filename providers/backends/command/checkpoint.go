package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Capture implements helper.Checkpointer. WP_SNAPSHOT is an empty, private directory when suspend starts.
func (b *Backend) Capture(ctx context.Context, source helper.Ref, id providers.SnapshotID) (providers.Snapshot, error) {
	if err := os.MkdirAll(source.SnapshotPath(id), 0o700); err != nil {
		return providers.Snapshot{}, err
	}
	during := phaseFrozen
	if b.thawScript().text == "" {
		during = phaseEnded
	}
	if err := setPhase(source, during); err != nil {
		return providers.Snapshot{}, err
	}
	if _, err := b.runFor(ctx, script{"suspend", b.config.Commands.Suspend}, source, id); err != nil || b.keepsMemory() {
		return providers.Snapshot{}, err
	}
	paths, err := b.artifacts(ctx, source, id)
	return providers.Snapshot{Paths: paths}, err
}

// artifacts returns the snapshot's paths: those that the artifacts script prints, or else WP_SNAPSHOT.
func (b *Backend) artifacts(ctx context.Context, source helper.Ref, id providers.SnapshotID) ([]string, error) {
	if b.config.Commands.Artifacts == "" {
		return []string{source.SnapshotPath(id)}, nil
	}
	out, err := b.runFor(ctx, script{"artifacts", b.config.Commands.Artifacts}, source, id)
	if err != nil {
		return nil, err
	}
	var paths []string
	for line := range strings.Lines(out) {
		path := strings.TrimRight(line, "\r\n")
		if path == "" {
			continue
		}
		if !filepath.IsAbs(path) {
			return nil, fmt.Errorf("the artifacts command printed %q, which is not an absolute path", path)
		}
		paths = append(paths, filepath.Clean(path))
	}
	if len(paths) == 0 {
		return nil, errors.New("the artifacts command printed no path")
	}
	return paths, nil
}

// Verify implements helper.Checkpointer.
func (b *Backend) Verify(ctx context.Context, source helper.Ref, snap providers.Snapshot) error {
	if b.keepsMemory() {
		return nil
	}
	_, err := b.runFor(ctx, script{"verify", b.config.Commands.Verify}, source, snap.ID)
	return err
}

// thawScript is empty if a capture ends its source. What was only frozen in memory, resume can thaw.
func (b *Backend) thawScript() script {
	if b.config.Commands.Thaw == "" && b.keepsMemory() {
		return script{"resume", b.config.Commands.Resume}
	}
	return script{"thaw", b.config.Commands.Thaw}
}

// Thaw implements helper.Checkpointer.
func (b *Backend) Thaw(ctx context.Context, c helper.Ref) error {
	phase, err := phaseOf(c)
	switch {
	case err != nil:
		return err
	case phase == phaseGone || phase == phaseEnded:
		return fmt.Errorf("%s has ended", c.Name())
	case phase == phaseFrozen:
		_, err = b.runFor(ctx, b.thawScript(), c, "")
	}
	running, statusErr := b.running(ctx, c)
	switch {
	case statusErr != nil:
		return errors.Join(err, statusErr)
	case !running && err != nil && !saidNo(err):
		return err // It may still be paused, and whole.
	case !running:
		// From now on a lookup says so, and the next observation settles the capture as source_lost.
		return errors.Join(fmt.Errorf("%s is not running after thaw", c.Name()), err, setPhase(c, phaseEnded))
	case err != nil && b.mustExec(ctx, c, guestjob.Ping()) != nil:
		// If it answers, the capture failed before it paused: many runtimes refuse to thaw what runs.
		return err
	}
	return setPhase(c, phaseStarted)
}

// Check implements helper.Checkpointer.
func (b *Backend) Check(ctx context.Context, target helper.Ref, snap providers.Snapshot) error {
	for _, path := range snap.Paths {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return providers.Errorf(providers.ErrCheckpointUnusable, "the snapshot is missing: %v", err)
		}
	}
	_, err := b.runFor(ctx, script{"verify", b.config.Commands.Verify}, target, snap.ID)
	if saidNo(err) {
		return providers.Errorf(providers.ErrCheckpointUnusable, "%v", err)
	}
	return err
}

// Restore implements helper.Checkpointer.
func (b *Backend) Restore(ctx context.Context, target helper.Ref, snap providers.Snapshot) error {
	// Frozen memory stays the source's until it runs, so that removing a failed target cannot end it.
	if !b.keepsMemory() {
		if err := setPhase(target, phaseStarted); err != nil {
			return err
		}
	}
	if _, err := b.runFor(ctx, script{"resume", b.config.Commands.Resume}, target, snap.ID); err != nil && !b.unfrozen(ctx, target) {
		return err
	}
	if b.keepsMemory() {
		source := target
		source.Generation = snap.Generation
		if err := errors.Join(setPhase(target, phaseStarted), setPhase(source, phaseGone)); err != nil {
			return err
		}
	}
	return b.await(ctx, target, guestjob.Ping())
}

// DeleteSnapshot implements helper.Checkpointer.
func (b *Backend) DeleteSnapshot(ctx context.Context, source helper.Ref, id providers.SnapshotID) error {
	if _, err := b.runFor(ctx, script{"delete-snapshot", b.config.Commands.DeleteSnapshot}, source, id); err != nil {
		return err
	}
	return remove.Tree(source.SnapshotPath(id))
}

// unfrozen reports whether retained memory runs already, as it does after a resume whose helper
// died. Many runtimes refuse to resume what runs, and the sandbox would then never wake.
func (b *Backend) unfrozen(ctx context.Context, c helper.Ref) bool {
	if !b.keepsMemory() {
		return false
	}
	running, _ := b.running(ctx, c)
	return running && b.mustExec(ctx, c, guestjob.Ping()) == nil
}
