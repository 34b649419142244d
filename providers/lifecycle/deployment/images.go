package deployment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// images are the deployment's own copies of guest images and kernels, each in a directory that is
// named for its content. The cache would drop them, and does not move with the deployment.
type images struct {
	dir string
	// kept maps a path to its copy. It is used only before the server has started.
	kept     map[string]string
	removing sync.Mutex
}

func filesOf(guest *store.Guest) []*string { return append(guest.Spec.Image.Paths(), &guest.Firmware) }

// keep returns the guest with the paths of the copies. A file that is gone keeps its path.
func (i *images) keep(ctx context.Context, guest store.Guest) (_ store.Guest, err error) {
	for _, path := range filesOf(&guest) {
		if *path == "" || strings.HasPrefix(*path, i.dir+"/") {
			continue
		}
		if _, known := i.kept[*path]; !known {
			if i.kept[*path], err = i.copy(ctx, *path, guest.Spec.Image.Digest); err != nil {
				return guest, providers.OwnerHost.Errorf("keeping %s in the data directory: %w", *path, err)
			}
		}
		*path = i.kept[*path]
	}
	return guest, nil
}

func (i *images) copy(ctx context.Context, path, treeDigest string) (string, error) {
	source, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return path, nil
	}
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	sum := treeDigest
	if !info.IsDir() {
		if sum, err = cache.FileSHA256(source); err != nil {
			return "", err
		}
	}
	name := filepath.Base(path)
	entry := filepath.Join(i.dir, cache.Key(sum, name))
	kept, partial := filepath.Join(entry, name), entry+".partial"
	if _, err := os.Stat(kept); err == nil {
		return kept, nil
	}
	if err := errors.Join(remove.Tree(entry), remove.Tree(partial), os.MkdirAll(partial, 0o755)); err != nil {
		return "", err
	}
	// cp keeps a tree's owners, modes and devices, and a disk's holes.
	if out, err := exec.CommandContext(ctx, "cp", "-a", "--reflink=auto", source, filepath.Join(partial, name)).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %.500s", err, out)
	}
	if err := (helper.Disk{}).Sync([]string{partial}); err != nil {
		return "", err
	}
	return kept, errors.Join(os.Rename(partial, entry), helper.Sync(i.dir))
}

// retain removes all but the files of these guests.
func (i *images) retain(guests []store.Guest) error {
	i.removing.Lock()
	defer i.removing.Unlock()
	used := map[string]bool{}
	for _, guest := range guests {
		for _, path := range filesOf(&guest) {
			used[filepath.Dir(*path)] = true
		}
	}
	entries, err := os.ReadDir(i.dir)
	for _, entry := range entries {
		if path := filepath.Join(i.dir, entry.Name()); !used[path] {
			// The rename keeps a half-removed tree from being found.
			doomed := strings.TrimSuffix(path, ".partial") + ".partial"
			if path != doomed {
				err = errors.Join(err, remove.Tree(doomed), os.Rename(path, doomed))
			}
			err = errors.Join(err, remove.Tree(doomed))
		}
	}
	return err
}

// rescue keeps the images that version 1 left in the cache, before building a new one can evict them.
func (i *images) rescue(ctx context.Context, stateDirs string) error {
	entries, _ := os.ReadDir(stateDirs) // There is none before the first sandbox.
	for _, entry := range entries {
		journal, err := helper.OpenStored(filepath.Join(stateDirs, entry.Name()))
		if err != nil || isKept(journal.Ref) {
			continue // relocate meets the same error.
		}
		if _, err := i.keep(ctx, store.Guest{Spec: journal.Spec}); err != nil {
			return err
		}
	}
	return nil
}

func isKept(ref helper.Ref) bool {
	own := filepath.Join(rootOf(ref.Allocation.StateDir), "images") + "/"
	return slices.ContainsFunc(ref.Spec.Image.Paths(), func(path *string) bool { return strings.HasPrefix(*path, own) })
}
