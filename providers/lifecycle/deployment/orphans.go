package deployment

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// endOrphans ends the original's guest only if the kernel shows that its state directory was deleted,
// as a move to another file system leaves it. No server can reach such a guest again.
func endOrphans(ctx context.Context, journal *helper.Stored) error {
	all, err := procfs.AllProcs()
	var guest []proc.ID
	orphaned := false
	for _, p := range all {
		id, alive := proc.Identify(p.PID)
		argv, _ := p.CmdLine()
		if !alive || !strings.Contains(strings.Join(argv, " "), journal.Prefix()) {
			continue
		}
		orphaned = orphaned || holdsDeletedState(p, journal.Allocation.StateDir)
		// A runtime gives its guest's name as an argument. Others may only mention it, in a path.
		if slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, journal.Prefix()+"-") }) {
			guest = append(guest, id)
		}
	}
	for _, id := range guest {
		if orphaned {
			err = errors.Join(err, id.Kill(ctx))
		}
	}
	return err
}

// holdsDeletedState looks at the process's open files, whose paths follow a rename of the original.
// A deleted one is not enough: the directory that it was in must be gone too, or be the copy's own.
func holdsDeletedState(p procfs.Proc, ownStateDir string) bool {
	own, _ := os.Stat(ownStateDir)
	tail := "/state/" + filepath.Base(ownStateDir) + "/"
	files, _ := p.FileDescriptorTargets()
	return slices.ContainsFunc(files, func(file string) bool {
		root, _, inside := strings.Cut(file, tail)
		if !inside || !strings.HasSuffix(file, " (deleted)") {
			return false
		}
		theirs, err := os.Stat(root + tail)
		return errors.Is(err, fs.ErrNotExist) || os.SameFile(theirs, own)
	})
}
