package sandbox

import (
	"context"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Held returns how much host memory a suspended sandbox still takes, and where the most of it is.
// source is what its processes amounted to while it ran.
func (b *Sandbox) Held(source audit.Process) (total int64, largest string, err error) {
	files, err := b.HostFiles()
	if err != nil {
		return 0, "", err
	}
	// The clean cache of what was there before the guest ran, such as a copy of the image, is not its memory.
	files = slices.DeleteFunc(files, func(f audit.File) bool {
		inSnapshot := slices.ContainsFunc(b.Snapshot.Paths, func(path string) bool { return strings.HasPrefix(f.Path+"/", path+"/") })
		return !inSnapshot && f.Modified.Before(b.created) && !audit.InMemory(f.Path)
	})
	shared, _ := audit.Files(slices.DeleteFunc(slices.Clone(source.Files), func(path string) bool { return !audit.InMemory(path) })...)
	processes, err := b.audit().Processes()
	if err != nil {
		return 0, "", err
	}
	var most int64
	count := func(what string, bytes int64) {
		if total += bytes; bytes > most {
			most, largest = bytes, what
		}
	}
	for _, p := range processes {
		count("the process "+p.String(), p.Memory)
	}
	for _, f := range append(files, shared...) {
		bytes, err := f.Resident()
		if err != nil {
			return 0, "", err
		}
		count("page cache or tmpfs for "+f.Path, bytes)
	}
	return total, largest, nil
}

// SnapshotFiles lists the files that the latest receipt names, of which there must be some.
func (b *Sandbox) SnapshotFiles() ([]audit.File, error) {
	files, err := audit.Files(b.Snapshot.Paths...)
	if err == nil && len(files) == 0 {
		err = runner.Failf("a receipt that names the snapshot's files", "there is no file at %q", b.Snapshot.Paths)
	}
	return files, err
}

// DigestSnapshot hashes each file of the latest snapshot.
func (b *Sandbox) DigestSnapshot(ctx context.Context) (map[string]blocks.Digest, error) {
	files, err := audit.Files(b.Snapshot.Paths...)
	digests := map[string]blocks.Digest{}
	for i := 0; err == nil && i < len(files); i++ {
		digests[files[i].Path], err = blocks.Hash(ctx, files[i].Path)
	}
	return digests, err
}

// ExpectUnchanged fails if a file of the snapshot differs from its earlier digest.
func (b *Sandbox) ExpectUnchanged(ctx context.Context, before map[string]blocks.Digest) error {
	if len(before) == 0 {
		return runner.Undecidedf(runner.Helper, "the receipt names no file to compare")
	}
	after, err := b.DigestSnapshot(ctx)
	if err != nil {
		return err
	}
	for path, digest := range before {
		if difference := digest.Difference(after[path]); difference != "" {
			return runner.Failf("the snapshot as it was before its restore", "the restore altered %s: %s", path, difference)
		}
	}
	return nil
}
