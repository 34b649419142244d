package prepare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// executables notes the programs of the processes that a helper names for its running guests. They
// are what really runs, whatever file the target calls its runtime.
type executables struct {
	providers.Caller
	pin string

	mu     sync.Mutex
	hashes map[inode]string
	seen   []File
	// broken is the first sign that verdicts are not about one runtime, or not the pinned one.
	broken error
}

type inode struct {
	device, number uint64
	changed        syscall.Timespec
}

// Call implements providers.Caller.
func (e *executables) Call(ctx context.Context, req providers.Request) (providers.Reply, error) {
	reply, err := e.Caller.Call(ctx, req)
	if reply.Compute != nil {
		e.note(*reply.Compute)
	}
	if reply.Info != nil {
		for _, compute := range reply.Info.Computes {
			e.note(compute)
		}
	}
	return reply, err
}

func (e *executables) note(compute providers.Compute) {
	if compute.State != providers.StateRunning {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	var found []File
	first := len(e.seen) == 0
	for _, pid := range largestFirst(hostSide(compute.PIDs)) {
		file, err := e.of(pid)
		if err != nil {
			return // The guest is ending, or is another user's: a part of its processes proves nothing.
		}
		found = append(found, file)
	}
	for _, file := range found {
		if i := slices.IndexFunc(e.seen, func(old File) bool { return old.Path == file.Path }); i < 0 {
			e.seen = append(e.seen, file)
		} else if e.seen[i].SHA256 != file.SHA256 && e.broken == nil {
			e.broken = fmt.Errorf("%s was replaced during the run: its SHA-256 was %s, and is %s", file.Path, e.seen[i].SHA256, file.SHA256)
		}
	}
	// A freshly booted guest is the largest. A restored one may load its memory only as it needs it.
	if at := withHash(found, e.pin); e.pin != "" && len(found) > 0 && (at < 0 || first && at > 0) && e.broken == nil {
		e.broken = fmt.Errorf("sha256.runtime is %s, but the guest runs on %s, which has %s", e.pin, found[0].Path, found[0].SHA256)
	}
}

// of reads the program through the process, so that a file put in its place later does not count.
func (e *executables) of(pid int) (File, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	held := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	path, err := os.Readlink(held)
	info, statErr := file.Stat()
	if err := errors.Join(err, statErr); err != nil {
		return File{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	key := inode{stat.Dev, stat.Ino, stat.Ctim}
	if e.hashes[key] == "" {
		e.hashes[key], err = cache.FileSHA256(held)
	}
	return File{Path: strings.TrimSuffix(path, " (deleted)"), SHA256: e.hashes[key]}, err
}

// hostSide leaves out a container's own processes: those that share their mounts with its agent.
func hostSide(pids []int) []int {
	link := func(pid int, name string) string {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", pid, name))
		return target
	}
	inside := map[string]bool{}
	for _, pid := range pids {
		if filepath.Base(link(pid, "exe")) == filepath.Base(providers.GuestBinary) {
			inside[link(pid, "ns/mnt")] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return inside[link(pid, "ns/mnt")] })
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
	return slices.SortedFunc(slices.Values(pids), func(a, b int) int { return resident[b] - resident[a] })
}

func withHash(files []File, hash string) int {
	return slices.IndexFunc(files, func(f File) bool { return f.SHA256 == hash })
}

// Identity returns Files, corrected by what the guests so far ran on. The error says that this was
// not the pinned program, or not always the same one: no verdict may then rest on them.
func (r *Installation) Identity() ([]File, error) {
	files := slices.Clone(r.Files)
	if r.ran == nil {
		return files, nil
	}
	r.ran.mu.Lock()
	defer r.ran.mu.Unlock()
	ran := slices.Clone(r.ran.seen)
	named := slices.IndexFunc(files, func(f File) bool { return f.Role == RoleRuntime })
	main := 0
	if named >= 0 && len(ran) > 0 {
		i := withHash(ran, files[named].SHA256)
		if i >= 0 {
			ran = slices.Delete(ran, i, i+1)
		}
		if i == 0 {
			main = -1
		} else {
			files[named].Role = RoleWrapper
		}
	}
	for i, file := range ran {
		if file.Role = "process " + file.Path; i == main {
			file.Role = RoleRuntime
		}
		files = append(files, file)
	}
	return files, r.ran.broken
}
