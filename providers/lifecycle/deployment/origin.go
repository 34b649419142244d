package deployment

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

const stampName = "stamp.json"

// stamp is a file that holds its own identity, and is made anew at each start. A rename keeps it
// true. Whatever writes the files again makes it false: a copy, a move to another file system, or a
// restore from a backup. All three count as copies, because the original may live on elsewhere.
type stamp struct {
	Dir  string   `json:"dir"`
	File identity `json:"file"`
}

// identity leaves out the device, whose number may change at a reboot.
type identity struct {
	Inode uint64 `json:"inode"`
	// Born is in nanoseconds, and 0 on a file system that does not record it.
	Born int64 `json:"born"`
}

func statx(path string) (stat unix.Statx_t, err error) {
	return stat, os.NewSyscallError("statx "+path, unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat))
}

func nanos(t unix.StatxTimestamp) int64 { return time.Unix(t.Sec, int64(t.Nsec)).UnixNano() }

func identify(path string) (identity, error) {
	stat, err := statx(path)
	return identity{Inode: stat.Ino, Born: nanos(stat.Btime)}, err
}

func (d *deployment) writeStamp() error {
	file, err := renameio.NewPendingFile(filepath.Join(d.dir, stampName), renameio.WithTempDir(d.dir))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	id, err := identify(file.Name())
	if err := cmp.Or(err, json.NewEncoder(file).Encode(stamp{Dir: d.dir, File: id})); err != nil {
		return err
	}
	return cmp.Or(file.CloseAtomicallyReplace(), helper.Sync(d.dir))
}

// origin is what the directory was when it was served last.
type origin struct {
	// dir is empty if no stamp tells.
	dir    string
	copied bool
}

func (d *deployment) origin() (origin, error) {
	path := filepath.Join(d.dir, stampName)
	data, err := os.ReadFile(path)
	switch {
	case d.record.Database == "":
		return origin{dir: d.dir}, nil
	case errors.Is(err, fs.ErrNotExist) && d.record.FormatVersion == 1:
		// A copy keeps the time at which the record was written, but is born later. Where births are
		// not recorded, the lock tells: version 1 made it before the record, and never changed it.
		lock, lockErr := statx(filepath.Join(d.dir, lockName))
		record, err := statx(filepath.Join(d.dir, recordName))
		born := lock.Ctime
		if record.Mask&unix.STATX_BTIME != 0 {
			born = record.Btime
		}
		return origin{copied: nanos(born) > nanos(record.Mtime)}, cmp.Or(lockErr, err)
	case errors.Is(err, fs.ErrNotExist):
		return origin{copied: true}, nil
	}
	var stamped stamp
	id, idErr := identify(path)
	if err := cmp.Or(err, idErr, json.Unmarshal(data, &stamped)); err != nil {
		return origin{}, fmt.Errorf("reading %s: %w", path, err)
	}
	// A file system's own snapshot keeps identities.
	return origin{dir: stamped.Dir, copied: id != stamped.File || d.hasTwinAt(stamped.Dir, stampName, data)}, nil
}

// hasTwinAt reports whether another directory has a file of this name that holds the text.
func (d *deployment) hasTwinAt(dir, name string, text []byte) bool {
	here, _ := os.Stat(d.dir)
	there, _ := os.Stat(dir)
	data, err := os.ReadFile(filepath.Join(dir, name))
	return dir != "" && err == nil && !os.SameFile(here, there) && bytes.Contains(data, text)
}

// checkUnshared refuses a copy that was made of links, through which it would write to the original.
func (d *deployment) checkUnshared() error {
	if lock, err := statx(filepath.Join(d.dir, lockName)); err != nil || lock.Nlink > 1 {
		return cmp.Or(err, fmt.Errorf("%s is a copy made of hard links, and shares its files with the original: copy it with cp -a", d.dir))
	}
	here, err := filepath.EvalSymlinks(d.dir)
	for _, pattern := range []string{"postgres", "postgres/data", "images", "homes", "workspaces", "workspaces/*", "state", "state/*", "snapshots", "snapshots/*"} {
		names, _ := fs.Glob(os.DirFS(d.dir), pattern)
		for _, name := range names {
			if target, err := filepath.EvalSymlinks(filepath.Join(d.dir, name)); err == nil && !strings.HasPrefix(target, here+"/") {
				return fmt.Errorf("%s is a copy, but its %s is a link to %s, which the original may use: put a copy of that in the link's place", d.dir, name, target)
			}
		}
	}
	return err
}

// claim records that the directory is served from here, and first sets a copy apart from its original.
func (d *deployment) claim(ctx context.Context, from origin) error {
	use, err := store.Inspect(ctx, d.db.URL)
	if err != nil {
		return err
	}
	if from.dir == "" && use.Workspace != "" {
		from.dir = filepath.Dir(filepath.Dir(use.Workspace))
	}
	originalLives := d.hasTwinAt(from.dir, recordName, []byte(d.record.Database))
	// A copy of version 1 that kept no times shows only in this way.
	if !from.copied && d.record.FormatVersion == 1 && originalLives {
		if from.copied, err = true, d.checkUnshared(); err != nil {
			return err
		}
	}
	// Whichever write comes first, a crash between the two leaves the directory what it was.
	if !from.copied {
		if err := d.writeStamp(); err != nil {
			return err
		}
		return d.save()
	}
	if d.server.External() {
		if err := d.copyDatabase(ctx, use, originalLives); err != nil {
			return err
		}
	}
	d.record.Copy, d.record.Detaching = providers.NewID(), true
	d.log.Info("this data directory is a copy; running guests are left to the original", "original", from.dir)
	// A runtime's store and a private daemon's files name the original's processes.
	if err := cmp.Or(remove.Tree(filepath.Join(d.dir, "homes")), d.save()); err != nil {
		return err
	}
	return d.writeStamp()
}

func (d *deployment) copyDatabase(ctx context.Context, use store.Use, originalLives bool) error {
	original, movedOn := d.db.Name, d.record.Epoch != 0 && use.Epoch > d.record.Epoch
	switch {
	case use.Leased:
		return fmt.Errorf("%s is a copy, and needs a copy of the database %s: %w", d.dir, original, lifecycle.ErrLeaseHeld)
	case movedOn && originalLives:
		return fmt.Errorf("%s is a copy, and the original has changed the database %s since it was made: "+
			"stop the original, copy it again, and serve the copy once before the original", d.dir, original)
	case movedOn:
		d.log.Warn("the database is newer than these files; sandboxes that lack theirs will fail with the cause", "database", original)
	}
	db, err := d.server.CopyDatabase(ctx, original)
	if err != nil {
		return err
	}
	d.log.Info("copied the database; drop the old one if no other data directory uses it", "old", original, "new", db.Name)
	d.db, d.record.Database = db, db.Name
	return nil
}
