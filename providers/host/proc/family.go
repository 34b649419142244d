package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ReaperName is the whole command line of a process of package reaper.
const ReaperName = "wakeproof-reaper"

// Marked lists the other processes whose environment holds entry, which is NAME=value.
func Marked(entry string) ([]ID, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	var found []ID
	for _, p := range all {
		if p.PID == os.Getpid() || !slices.Contains(environment(p), entry) {
			continue
		}
		if id, ok := Identify(p.PID); ok {
			found = append(found, id)
		}
	}
	return found, nil
}

// execLimit keeps a stranger whose exec hangs, as on a dead file server, from holding up a search.
const execLimit = 5 * time.Second

// environment is empty for a process that has gone, or is another user's. It also reads as empty in
// the middle of exec, so that is believed only of a program that was loaded both before and after.
// Linux sets a program's start of code after its environment.
func environment(p procfs.Proc) []string {
	var before procfs.ProcStat
	for start := time.Now(); time.Since(start) < execLimit; {
		if env, err := p.Environ(); err != nil || len(env) > 0 {
			return env
		}
		after, err := p.Stat()
		switch {
		case err != nil || after.VSize == 0: // a kernel thread, or one that is exiting
			return nil
		case after.StartCode == 0:
			time.Sleep(100 * time.Microsecond)
		case after.StartCode == before.StartCode && after.StartStack == before.StartStack:
			return nil
		}
		before = after
	}
	return nil
}

// Family lists the processes that are marked with entry, those of known that still run, and the
// descendants of both. It leaves out the reapers that hold them together, and the calling process.
func Family(entry string, known ...ID) ([]ID, error) {
	members, _, err := family(entry, known)
	return members, err
}

func family(entry string, known []ID) (members, reapers []ID, err error) {
	roots, err := Marked(entry)
	roots = append(roots, slices.DeleteFunc(slices.Clone(known), func(id ID) bool { return !id.Alive() })...)
	if err != nil || len(roots) == 0 {
		return nil, nil, err
	}
	children, err := childrenByParent()
	var pids []int
	for _, id := range roots {
		pids = append(pids, id.PID)
	}
	seen := map[int]bool{os.Getpid(): true}
	for i := 0; i < len(pids); i++ {
		pid := pids[i]
		if seen[pid] {
			continue
		}
		seen[pid], pids = true, append(pids, children[pid]...)
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if id, alive := Identify(pid); alive && string(args) == ReaperName+"\x00" {
			reapers = append(reapers, id)
		} else if alive {
			members = append(members, id)
		}
	}
	return members, reapers, err
}

func childrenByParent() (map[int][]int, error) {
	all, err := procfs.AllProcs()
	parents := map[int]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			parents[p.PID] = stat.PPID
		}
	}
	children := map[int][]int{}
	for _, p := range all {
		parent, ok := parents[p.PID]
		// A parent that went during the listing has handed its children on.
		if _, listed := parents[parent]; ok && !listed {
			stat, _ := p.Stat()
			parent = stat.PPID
		}
		if ok {
			children[parent] = append(children[parent], p.PID)
		}
	}
	return children, err
}

// ExitGrace is how long a runtime's side processes get to follow a compute that is gone.
const ExitGrace = 10 * time.Second

// Lingering is Family, less those that exit by themselves within grace.
func Lingering(ctx context.Context, grace time.Duration, entry string, known ...ID) ([]ID, error) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	// One look misses a process that forks and exits between the listing and its turn.
	for empty := 0; empty < 2; {
		late := ctx.Err() != nil
		found, err := Family(entry, known...)
		if err != nil || late && len(found) > 0 {
			return found, err
		}
		if empty++; len(found) > 0 {
			empty, known = 0, found
		}
		for _, id := range found {
			_ = id.Wait(ctx) // The next look decides.
		}
	}
	return nil, nil
}

// killTime bounds the wait for a process that cannot die, such as one in a frozen cgroup.
const killTime = time.Minute

// KillMarked ends a Family, and those that it forks meanwhile, and confirms their exit. It goes on
// past a process that it cannot end. The reapers go last, and only if they have nothing left to hold.
func KillMarked(ctx context.Context, entry string) error {
	ctx, cancel := context.WithTimeout(ctx, killTime)
	defer cancel()
	var reapers []ID
	for empty := 0; empty < 2; {
		found, holding, err := family(entry, nil)
		if empty++; len(found) > 0 {
			empty = 0
		}
		if err := cmp.Or(err, killAll(ctx, found)); err != nil {
			return err
		}
		reapers = holding
	}
	return killAll(ctx, reapers)
}

// killAll signals all before it waits for any: the exit of one may depend on another's.
func killAll(ctx context.Context, ids []ID) (err error) {
	for _, id := range ids {
		_ = id.Signal(unix.SIGKILL) // Kill reports it.
	}
	for _, id := range ids {
		err = errors.Join(err, id.Kill(ctx))
	}
	return err
}

// String names the process, as far as it can still be seen.
func (id ID) String() string {
	name := "process"
	if p, err := procfs.NewProc(id.PID); err == nil {
		comm, _ := p.Comm()
		name = cmp.Or(comm, name)
	}
	return fmt.Sprintf("%s (PID %d)", name, id.PID)
}
