package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// runtimeWatch notes the program that guests really run on, whatever file the target calls its
// runtime. It looks whenever the helper names the processes of a guest.
type runtimeWatch struct {
	mu sync.Mutex
	// started holds the guests that have just been created or resumed. Any other may be among the
	// tools that start or end it.
	started map[providers.AllocationID]providers.Generation
	hashes  map[inode]string
	// first is what the first guest ran on, and changed the first sign that a later one did not.
	first   File
	changed error
}

type inode struct {
	device, number uint64
	changed        syscall.Timespec
}

func newRuntimeWatch() *runtimeWatch {
	return &runtimeWatch{started: map[providers.AllocationID]providers.Generation{}, hashes: map[inode]string{}}
}

func (w *runtimeWatch) call(ctx context.Context, next providers.Caller, req providers.Request) (providers.Reply, error) {
	id := req.Allocation.ID
	if req.Op.Mutates() && req.Op != providers.OpRenew && req.Op != providers.OpDeleteSnapshot {
		w.mu.Lock()
		delete(w.started, id)
		w.mu.Unlock()
	}
	reply, err := next.Call(ctx, req)
	var computes []providers.Compute
	if reply.Info != nil {
		computes = reply.Info.Computes
	} else if reply.Compute != nil {
		computes = []providers.Compute{*reply.Compute}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range computes {
		if req.Op == providers.OpCreate || req.Op == providers.OpResume {
			w.started[id] = c.Generation
		} else if w.started[id] == c.Generation && c.State == providers.StateRunning {
			delete(w.started, id)
			w.note(c.PIDs)
		}
	}
	return reply, err
}

func (w *runtimeWatch) note(pids []int) {
	var programs []File
	for _, pid := range largestFirst(pids) {
		program, err := w.programOf(pid)
		switch {
		case err != nil && len(programs) == 0 || filepath.Base(program.Path) == filepath.Base(providers.GuestBinary):
			return // It has ended or is another user's; or it is a container, which runs on no program.
		case err == nil:
			programs = append(programs, program)
		}
	}
	switch {
	case len(programs) == 0 || w.changed != nil:
	case w.first.SHA256 == "":
		w.first = programs[0]
	// A restored guest may load its memory only as it needs it, so it need not be the largest.
	case !slices.ContainsFunc(programs, func(f File) bool { return f.SHA256 == w.first.SHA256 }):
		w.changed = providers.OwnerHost.Errorf("the runtime was replaced during the run: guests ran on %s (sha256 %s), and then on %s (sha256 %s)",
			w.first.Path, w.first.SHA256, programs[0].Path, programs[0].SHA256)
	}
}

// largestFirst puts the process that holds the guest's memory before those that start or serve it.
func largestFirst(pids []int) []int {
	resident := map[int]int{}
	for _, pid := range pids {
		var size, pages int
		statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		_, _ = fmt.Sscan(string(statm), &size, &pages) // A process that has gone counts as empty.
		resident[pid] = pages
	}
	return slices.SortedFunc(slices.Values(pids), func(a, b int) int { return cmp.Compare(resident[b], resident[a]) })
}

// programOf reads the program through the process, so that a file put in its place later does not count.
func (w *runtimeWatch) programOf(pid int) (File, error) {
	link := fmt.Sprintf("/proc/%d/exe", pid)
	path, err := os.Readlink(link)
	if err == nil && isLibrary(path) {
		path, err = loadedBy(pid)
		link = fmt.Sprintf("/proc/%d/root%s", pid, path)
	}
	var stat syscall.Stat_t
	if err := cmp.Or(err, syscall.Stat(link, &stat)); err != nil {
		return File{}, err
	}
	key := inode{stat.Dev, stat.Ino, stat.Ctim}
	if w.hashes[key] == "" {
		w.hashes[key], err = cache.FileSHA256(link)
	}
	return File{Role: RoleRuntime, Path: strings.TrimSuffix(path, " (deleted)"), SHA256: w.hashes[key]}, err
}

func isLibrary(path string) bool { return strings.Contains(filepath.Base(path)+".", ".so.") }

// loadedBy finds the program of a process that was started as an argument of the dynamic loader,
// which is how a wrapper runs one with another release's libraries.
func loadedBy(pid int) (string, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return "", err
	}
	mappings, err := process.ProcMaps()
	for _, m := range mappings {
		if m.Perms.Execute && filepath.IsAbs(m.Pathname) && !isLibrary(m.Pathname) && !strings.HasPrefix(m.Pathname, "/memfd:") {
			return m.Pathname, nil
		}
	}
	return "", cmp.Or(err, errors.New("the loader runs no program"))
}

// Identity returns Files, corrected by what the guests so far ran on. The error says that this was
// not always the same program: no verdict may then rest on them.
func (r *Installation) Identity() ([]File, error) {
	files := slices.Clone(r.Files)
	if r.watch == nil {
		return files, nil
	}
	r.watch.mu.Lock()
	defer r.watch.mu.Unlock()
	ran, named := r.watch.first, slices.IndexFunc(files, func(f File) bool { return f.Role == RoleRuntime })
	if ran.SHA256 != "" && (named < 0 || files[named].SHA256 != ran.SHA256) {
		if files = slices.Insert(files, 1, ran); named >= 0 {
			files[named+1].Role = RoleWrapper
		}
	}
	return files, r.watch.changed
}
