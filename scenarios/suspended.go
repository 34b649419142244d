package scenarios

import (
	"context"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
	"github.com/wakeproof/wakeproof/reports"
)

// Held returns how much host memory a suspended sandbox still takes, and where the most of it is.
// source is what its processes amounted to while it ran.
func (b *Sandbox) Held(source audit.Process) (total int64, largest string, err error) {
	files, err := b.HostFiles()
	if err != nil {
		return 0, "", err
	}
	shared, _ := audit.Files(slices.DeleteFunc(slices.Clone(source.Files), func(path string) bool { return !audit.InMemory(path) })...)
	processes, err := b.findProcesses()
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

func (b *Sandbox) expectReclaimed(r *Result, source audit.Process) error {
	held, largest, err := b.Held(source)
	if err != nil {
		return err
	}
	r.Measure("running", float64(source.Memory), reports.UnitBytes)
	r.Measure("suspended", float64(held), reports.UnitBytes)
	// Journals and logs stay cached; the guest's memory is at least the challenge.
	if limit := max(b.ChallengeBytes/4, 4<<20); held > limit {
		return Failf("next to no host memory in use", "%d MiB are not reclaimed, most of it %s", held>>20, largest)
	}
	return nil
}

func (b *Sandbox) snapshotFiles() ([]audit.File, error) {
	files, err := audit.Files(b.Snapshot.Paths...)
	if err == nil && len(files) == 0 {
		err = Failf("a receipt that names the snapshot's files", "there is no file at %q", b.Snapshot.Paths)
	}
	return files, err
}

func (b *Sandbox) expectPrivate(r *Result) error {
	files, err := b.snapshotFiles()
	if err != nil {
		return err
	}
	r.Measure("snapshot", float64(audit.Disk(files)), reports.UnitBytes)
	for _, f := range files {
		if exposed, err := f.Exposed(); err != nil {
			return err
		} else if exposed {
			return Failf("a snapshot that is private to its owner", "other users can reach %s", f.Path)
		}
	}
	return nil
}

func digestSnapshot(ctx context.Context, b *Sandbox) (map[string]blocks.Digest, error) {
	files, err := audit.Files(b.Snapshot.Paths...)
	digests := map[string]blocks.Digest{}
	for i := 0; err == nil && i < len(files); i++ {
		digests[files[i].Path], err = blocks.Hash(ctx, files[i].Path)
	}
	return digests, err
}

func expectUnchanged(ctx context.Context, b *Sandbox, before map[string]blocks.Digest) error {
	if len(before) == 0 {
		return Undecidedf("the receipt names no file to compare")
	}
	after, err := digestSnapshot(ctx, b)
	if err != nil {
		return err
	}
	for path, digest := range before {
		if difference := digest.Difference(after[path]); difference != "" {
			return Failf("the snapshot as it was before its restore", "the restore altered %s: %s", path, difference)
		}
	}
	return nil
}
