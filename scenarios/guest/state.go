// Package guest holds the scenario about the state of a running guest that is not its memory or
// files: registers, timers, clocks, descriptors and randomness.
package guest

import (
	"context"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/guest/probes"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func stateCheck(name probes.Name, proves, hint string, sources ...string) *runner.Check {
	// A runtime that cannot capture or restore a kind of state does not keep it.
	about := []runner.Stage{runner.Suspending, runner.Resuming}
	return &runner.Check{Name: string(name), Owner: runner.Runtime, About: about, Long: true, Proves: proves, Hint: hint, Sources: sources}
}

// Each of these checks is named after its probe. Those of one group share a guest; the groups are
// apart so that a runtime which cannot capture one kind of state still gets a verdict on the rest.
var (
	cpuChecks = []*runner.Check{
		stateCheck(probes.Registers,
			"Vector registers and floating-point control words keep their values on every vCPU, and threads go on switching.",
			"Part of the XSAVE state, such as the upper halves of YMM, or an MSR that describes it, is not saved.",
			"https://github.com/gem5/gem5/issues/958", "https://github.com/firecracker-microvm/firecracker/pull/5972"),
		stateCheck(probes.KernelLog,
			"The kernel of a busy guest logs no error, oops, lockup or stall after a long suspension.",
			"The guest was not told that it had been stopped, or CPU or device state came back inconsistent.",
			"https://github.com/buildbuddy-io/buildbuddy/pull/10482", "https://github.com/firecracker-microvm/firecracker/pull/5972"),
	}
	ipcChecks = []*runner.Check{
		stateCheck(probes.Pipes,
			"A pipe keeps its unread data, and a reader that was blocked at the capture still wakes.",
			"Kernel buffers or wait queues are not part of the snapshot.",
			"https://github.com/cloud-hypervisor/cloud-hypervisor/issues/7759"),
		stateCheck(probes.Sockets,
			"Unix sockets stay connected and keep their unread data.",
			"The runtime resets connections at a restore, or drops their queues.",
			"https://github.com/cloud-hypervisor/cloud-hypervisor/issues/7759"),
		stateCheck(probes.SharedMemory,
			"Memory that two processes map keeps its content and stays shared, in /dev/shm and on every other mount.",
			"A tmpfs of the host is left out of the snapshot, or a shared mapping comes back as private copies.",
			"https://github.com/podman-container-tools/podman/pull/12665"),
	}
	objectChecks = []*runner.Check{
		stateCheck(probes.Terminal,
			"A pseudo-terminal keeps its modes, size, foreground group and unread output, and a reader of its input still wakes.",
			"Terminals are opened anew at a restore, with default settings and empty buffers."),
		stateCheck(probes.Inotify,
			"Watches on every writable mount keep their unread events, and go on reporting new ones.",
			"Watches are tied to inodes that the restore replaces, or their queues are not saved."),
		stateCheck(probes.Timers,
			"Timer descriptors, POSIX timers and interval timers keep their intervals, and neither stop, fire early nor start again.",
			"A timer is restored unarmed, or against a clock that has another origin."),
		stateCheck(probes.Events,
			"Event descriptors keep their counts and modes, and still wake a thread that sleeps in epoll.",
			"A counter is cut to 32 bits, a flag is dropped, or epoll's registrations are not restored."),
		stateCheck(probes.Signals,
			"Queued signals keep their order and data, a thread keeps its mask and signal stack, and handlers still run.",
			"Only the set of pending signals is saved, or only the state of a process's first thread."),
		stateCheck(probes.Futexes,
			"Threads that sleep on a private or a shared futex can still be woken.",
			"Waiters are not queued again, or two mappings of one page come back with different identities."),
		stateCheck(probes.SystemV,
			"System V shared memory, semaphores and message queues keep their IDs and content.",
			"The IPC namespace is made anew, or is left out of the snapshot."),
	}
	networkChecks = []*runner.Check{
		stateCheck(probes.TCP,
			"Loopback TCP connections stay established and keep their unread data.",
			"The runtime resets connections at a restore, or cannot capture them.",
			"https://github.com/cloud-hypervisor/cloud-hypervisor/issues/7759"),
		stateCheck(probes.EpollServer,
			"An epoll server with requests in flight goes on answering, on old connections and new ones.",
			"A readiness notification that arrived during the capture was lost.",
			"https://github.com/google/gvisor/pull/14147", "https://github.com/firecracker-microvm/firecracker/issues/5969"),
	}
	fileChecks = []*runner.Check{
		stateCheck(probes.FileHandles,
			"Open files and directories on every writable mount keep their offsets, and can be read and written past the cache.",
			"The host's side of a shared folder forgot its handles, or files are reopened without their offsets.",
			"https://github.com/cloud-hypervisor/cloud-hypervisor/pull/7104"),
		stateCheck(probes.FileLocks,
			"flock and POSIX locks still exclude other processes.",
			"Locks are held by a host process that the suspension ended."),
		stateCheck(probes.SyncedWrites,
			"Files that were synced just before each suspension are on the device afterwards.",
			"The disk was copied before the guest stopped, or a later cycle starts from an earlier disk.",
			"https://github.com/e2b-dev/E2B/issues/884"),
		stateCheck(probes.UnsyncedWrites,
			"Files that were only in the guest's page cache at each suspension reach the device afterwards.",
			"The snapshot holds the disk, but not the dirty pages that were bound for it.",
			"https://github.com/opensandbox-group/OpenSandbox/issues/1355"),
		stateCheck(probes.InFlightWrites,
			"Direct I/O that is in flight at the capture completes, and every acknowledged block reads back.",
			"The block device was not drained before its state was saved.",
			"https://github.com/firecracker-microvm/firecracker/issues/5554"),
	}
	unlinkedChecks = []*runner.Check{
		stateCheck(probes.UnlinkedFile,
			"A removed file that is still open keeps its content and offset, apart from a new file at its path.",
			"The runtime reopens files by their paths, and so cannot capture or restore one that has none.",
			"https://github.com/google/gvisor/issues/11425"),
	}
)

// State keeps probes live in guests through their suspensions.
var State = &runner.Scenario{
	Name: "guest-state", From: runner.Release, Needs: []target.Capability{target.Suspension},
	Beside: runner.Itself, Takes: runner.Seconds{60, 80, 900},
	Summary: "Registers, timers, clocks, descriptors, I/O in flight and randomness survive",
	Checks: slices.Concat(cpuChecks, ipcChecks, objectChecks, networkChecks, fileChecks, unlinkedChecks,
		[]*runner.Check{idleTimers, wallClock, monotonicClock, freshRandomness, clonesIsolated}),
	Run: func(ctx context.Context, s *runner.Session) error {
		cycles := s.Options.Profile.Sized(3, 10, 200)
		checkProbes(ctx, s, cpuChecks, s.Options.Profile.Sized(3, 5, 50), s.Options.Profile.LongSuspension)
		checkProbes(ctx, s, ipcChecks, s.Options.Profile.Sized(3, 3, 20), 0)
		checkProbes(ctx, s, objectChecks, s.Options.Profile.Sized(2, 3, 20), 0)
		checkProbes(ctx, s, networkChecks, cycles, 0)
		checkProbes(ctx, s, fileChecks, cycles, 0)
		checkProbes(ctx, s, unlinkedChecks, s.Options.Profile.Sized(2, 2, 10), 0)
		_ = s.Check(ctx, idleTimers, s.With(checkIdleTimers))
		checkClocks(ctx, s)
		_ = s.Check(ctx, freshRandomness, s.OnSnapshots(s.With(checkRandomness)))
		_ = s.Check(ctx, clonesIsolated, s.With(checkCloneDisks))
		return nil
	},
}
