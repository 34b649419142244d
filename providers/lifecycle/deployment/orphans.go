package deployment

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// endOrphans ends the original's guest only if the kernel shows that its workspace was deleted, as
// a move to another file system leaves it. No server can reach such a guest again.
func endOrphans(ctx context.Context, journal *helper.Stored) error {
	all, err := procfs.AllProcs()
	var guest []proc.ID
	orphaned := false
	for _, p := range all {
		id, alive := proc.Identify(p.PID)
		if argv, _ := p.CmdLine(); alive && slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, journal.Prefix()) }) {
			guest, orphaned = append(guest, id), orphaned || workspaceDeleted(p, journal)
		}
	}
	for _, id := range guest {
		if orphaned {
			err = errors.Join(err, id.Kill(ctx))
		}
	}
	return err
}

// workspaceDeleted reads the marks that proc(5) puts on deleted files and on mounts of deleted directories.
func workspaceDeleted(p procfs.Proc, journal *helper.Stored) bool {
	workspace := "/workspaces/" + string(journal.Allocation.Sandbox) + "/"
	if journal.Capabilities.Workspace == providers.WorkspaceDisk {
		files, _ := p.FileDescriptorTargets()
		files = slices.DeleteFunc(files, func(file string) bool { return !strings.Contains(file, workspace) })
		return len(files) > 0 && !slices.ContainsFunc(files, func(file string) bool { return !strings.HasSuffix(file, " (deleted)") })
	}
	mounts, _ := p.MountInfo()
	return slices.ContainsFunc(mounts, func(m *procfs.MountInfo) bool { return strings.HasSuffix(m.Root, workspace+"/deleted") })
}
