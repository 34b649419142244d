package agent

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const freezePatience = 10 * time.Second

// Freeze uses signals, since not every guest has a cgroup freezer. A workload may fork while it is
// being stopped, so it looks again until a scan made after all had stopped finds nothing new.
func (p *processes) Freeze() error {
	signalled := map[int]bool{}
	var settled []int
	for start := time.Now(); ; {
		pids, parents, err := p.workloads()
		if err != nil {
			return err
		}
		running := slices.DeleteFunc(slices.Clone(pids), stopped)
		if len(running) == 0 {
			if slices.Equal(pids, settled) {
				return nil
			}
			settled = pids
			continue
		}
		if time.Since(start) > freezePatience {
			return fmt.Errorf("processes %v did not stop within %s", running, freezePatience)
		}
		isRunning := map[int]bool{}
		for _, pid := range running {
			isRunning[pid] = true
		}
		// One that its owner had stopped is not in running, and so stays stopped after Thaw.
		for _, pid := range running {
			if isRunning[parents[pid]] {
				continue // A parent in vfork can stop only after its child has run on.
			}
			if syscall.Kill(pid, syscall.SIGSTOP) == nil && !signalled[pid] {
				signalled[pid], p.frozen = true, append(p.frozen, pid)
			}
		}
		settled = nil
		time.Sleep(time.Millisecond)
	}
}

// Thaw continues children before their parents, so that a shell does not find its job stopped.
func (p *processes) Thaw() {
	for _, pid := range slices.Backward(p.frozen) {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	p.frozen = nil
}

// workloads lists the agent's descendants, parents first. Where orphans cannot be adopted, the
// marker in their environment still gives them away.
func (p *processes) workloads() (pids []int, parents map[int]int, err error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, nil, err
	}
	self, children, parents := os.Getpid(), map[int][]int{}, map[int]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == self {
			continue
		}
		_, parent := readStat(filepath.Join("/proc", entry.Name(), "stat"))
		if parent == 1 {
			if env, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ")); bytes.Contains(env, []byte(p.marker)) {
				parent = self
			}
		}
		children[parent], parents[pid] = append(children[parent], pid), parent
	}
	pids = children[self]
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids, parents, nil
}

// stopped reports whether no thread of the process can run.
func stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	return !slices.ContainsFunc(threads, func(path string) bool {
		state, _ := readStat(path)
		return !slices.Contains([]byte("TtZX"), state)
	})
}

// readStat returns the state 'X' for a process that is gone.
func readStat(path string) (state byte, parent int) {
	data, _ := os.ReadFile(path)
	// The command's name comes first, and may hold anything.
	fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
	if len(fields) < 2 {
		return 'X', 0
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return fields[0][0], parent
}
