package qemu

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
)

// The files of a snapshot.
const (
	ManifestFile = "manifest.json"
	// StateFile is a migration stream: devices and CPUs, and also RAM if there is no MemoryFile.
	StateFile = "state"
	// MemoryFile is the guest's RAM, byte for byte.
	MemoryFile = "memory"
)

const (
	formatVersion   = 1
	maxManifestSize = 32 << 20 // Enough for a guest of 2 TiB.
)

// manifest holds a hash of everything that a restore reads. Its own SHA-256 is the receipt's seal.
type manifest struct {
	FormatVersion int                    `json:"format_version"`
	Owner         string                 `json:"owner"`
	Snapshot      providers.SnapshotID   `json:"snapshot"`
	Accel         providers.Accel        `json:"accel"`
	Mode          providers.SnapshotMode `json:"mode"`
	// QEMU is the version that took the snapshot, for the message when another cannot load it.
	QEMU string   `json:"qemu"`
	CPU  guestCPU `json:"cpu,omitzero"`

	State     blocks.Digest `json:"state"`
	Memory    blocks.Digest `json:"memory,omitzero"`
	Workspace blocks.Digest `json:"workspace"`
	Root      blocks.Digest `json:"root"`
}

func unusable(format string, args ...any) error {
	return providers.Errorf(providers.ErrCheckpointUnusable, format, args...)
}

func seal(manifestBytes []byte) string { return fmt.Sprintf("%x", sha256.Sum256(manifestBytes)) }

func (mf *manifest) write(dir string) (sealed string, err error) {
	data, err := json.Marshal(mf)
	if err != nil {
		return "", err
	}
	return seal(data), os.WriteFile(filepath.Join(dir, ManifestFile), data, 0o600)
}

// missing tells a file that is definitely not there from one that could not be read just now.
func missing(what string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return unusable("%s is missing", what)
	}
	return err
}

func readManifest(dir string) (mf *manifest, sealed string, err error) {
	f, err := os.Open(filepath.Join(dir, ManifestFile))
	if err != nil {
		return nil, "", missing("the snapshot's "+ManifestFile, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxManifestSize))
	if err != nil {
		return nil, "", missing("the snapshot's "+ManifestFile, err)
	}
	mf, err = parseManifest(data)
	return mf, seal(data), err
}

func parseManifest(data []byte) (*manifest, error) {
	var mf manifest
	err := json.Unmarshal(data, &mf)
	// Another version's fields may well not fit, and then the version is the news.
	if mf.FormatVersion != formatVersion && (err == nil || mf.FormatVersion != 0) {
		return nil, unusable("the snapshot has format version %d, and this helper reads %d", mf.FormatVersion, formatVersion)
	}
	if err != nil {
		return nil, unusable("the snapshot's %s is damaged: %v", ManifestFile, err)
	}
	return &mf, nil
}

// openManifest reads a snapshot's manifest, and makes sure that it is the one the receipt was given for.
func (m machine) openManifest(snap providers.Snapshot) (*manifest, error) {
	mf, sealed, err := readManifest(m.SnapshotPath(snap.ID))
	switch {
	case err != nil:
		return nil, err
	case !m.Owns(mf.Owner) || mf.Snapshot != snap.ID:
		return nil, unusable("the files belong to another snapshot (%.64q)", mf.Snapshot)
	case sealed != snap.Seal:
		return nil, unusable("the snapshot's %s is damaged: it does not match the receipt", ManifestFile)
	}
	return mf, nil
}

// hashFunc is blocks.Hash or blocks.HashDirect.
type hashFunc func(ctx context.Context, path string) (blocks.Digest, error)

func checkFile(ctx context.Context, hash hashFunc, what, path string, want blocks.Digest) error {
	got, err := hash(ctx, path)
	if err != nil {
		return missing(what, err)
	}
	if difference := want.Difference(got); difference != "" {
		return unusable("%s fails its integrity check: %s", what, difference)
	}
	return nil
}

func (mf *manifest) checkState(ctx context.Context, dir string) error {
	return checkFile(ctx, blocks.Hash, "the snapshot's state file", filepath.Join(dir, StateFile), mf.State)
}

func (mf *manifest) checkMemory(ctx context.Context, hash hashFunc, dir string) error {
	if mf.Mode != providers.SnapshotMapped {
		return nil
	}
	return checkFile(ctx, hash, "the snapshot's memory file", filepath.Join(dir, MemoryFile), mf.Memory)
}

// Reseal makes a manifest agree with files that were edited, and returns the new seal. It lets the
// self-test stand in for a runtime that captures the wrong bytes and vouches for them.
func Reseal(ctx context.Context, snapshotDir, workspaceDir string) (string, error) {
	mf, _, err := readManifest(snapshotDir)
	if err != nil {
		return "", err
	}
	files := map[string]*blocks.Digest{
		filepath.Join(snapshotDir, StateFile):      &mf.State,
		filepath.Join(workspaceDir, WorkspaceFile): &mf.Workspace,
	}
	if mf.Mode == providers.SnapshotMapped {
		files[filepath.Join(snapshotDir, MemoryFile)] = &mf.Memory
	}
	for path, digest := range files {
		if *digest, err = blocks.Hash(ctx, path); err != nil {
			return "", err
		}
	}
	return mf.write(snapshotDir)
}
