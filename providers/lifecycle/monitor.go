package lifecycle

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// monitor bounds what watching costs, however many guests run. The end of a guest's processes is
// an event that costs nothing to wait for. Asking a guest takes a helper, so all share one budget.
type monitor struct {
	watches *sync.WaitGroup
	checks  *rate.Limiter
	lookups *semaphore.Weighted
}

func newMonitor() monitor {
	const checksPerSecond, lookupsAtOnce = 4, 8
	return monitor{new(sync.WaitGroup), rate.NewLimiter(checksPerSecond, 1), semaphore.NewWeighted(lookupsAtOnce)}
}

// watchGuest reports a running guest that is dead, hung or unfit, until ctx ends. A call that
// merely fails is no ground: trouble on the host must not cost idle sandboxes their memory.
func (c *Controller) watchGuest(ctx context.Context, sb store.Sandbox, asking *semaphore.Weighted) {
	// The first pause also keeps these calls out of the way of the Turn that caused a wake.
	for pause := c.cfg.Policy.CheckEvery / 2; sleep(ctx, pause); {
		compute, err := c.lookUp(ctx, sb)
		if err != nil {
			pause = min(2*pause, time.Minute)
			continue
		}
		if pause = c.cfg.Policy.CheckEvery / 2; compute.State != providers.StateRunning {
			c.Suspect(sb.ID)
			continue
		}
		c.watchCompute(ctx, sb, compute, asking)
	}
}

// watchCompute returns when one of the compute's processes ends, or it does not answer.
func (c *Controller) watchCompute(ctx context.Context, sb store.Sandbox, compute providers.Compute, asking *semaphore.Weighted) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// A call is not cut short when the watch ends, because its command would live on in the guest.
	calls, abort := context.WithCancel(c.life)
	defer abort()
	for _, pid := range compute.PIDs {
		onExit(ctx, pid, func() { abort(); stop() })
	}
	for answers := true; answers && sleep(ctx, c.cfg.Policy.CheckEvery) && c.monitor.checks.Wait(ctx) == nil && asking.Acquire(ctx, 1) == nil; {
		answers = c.answers(calls, sb)
		asking.Release(1)
	}
}

// awaitWatch waits for the last call of a watch that has ended. A runtime may be unable to capture
// a guest in which its exec is at work.
func (w *worker) awaitWatch() error {
	w.mu.Lock()
	t := w.tracked[w.id]
	w.mu.Unlock()
	if t == nil || t.asking.Acquire(w.wanted, 1) != nil {
		return errOvertaken
	}
	t.asking.Release(1)
	return nil
}

func (c *Controller) lookUp(ctx context.Context, sb store.Sandbox) (providers.Compute, error) {
	if err := c.monitor.lookups.Acquire(ctx, 1); err != nil {
		return providers.Compute{}, err
	}
	defer c.monitor.lookups.Release(1)
	return c.computeOf(ctx, sb, sb.Generation)
}

func (c *Controller) answers(ctx context.Context, sb store.Sandbox) bool {
	start := time.Now()
	status, err := agent.Client{Exec: c.providerOf(sb).Exec(sb.Allocation.Allocation, sb.Generation)}.Check(ctx)
	hangs := err != nil && time.Since(start) > c.cfg.Policy.Timeout/2
	if hangs || errors.Is(err, resident.ErrAbsent) || err == nil && c.workspaceFault(sb, status) != nil {
		c.Suspect(sb.ID)
	}
	return err == nil
}

// computeOf asks the provider about one generation.
func (c *Controller) computeOf(ctx context.Context, sb store.Sandbox, gen providers.Generation) (providers.Compute, error) {
	info, err := c.providerOf(sb).GetInfo(ctx, sb.Allocation.Allocation)
	if i := slices.IndexFunc(info.Computes, func(c providers.Compute) bool { return c.Generation == gen }); i >= 0 {
		return info.Computes[i], nil
	}
	if err != nil && providers.CodeOf(err) != providers.ErrNotFound {
		return providers.Compute{}, err
	}
	return providers.Compute{State: providers.StateAbsent}, nil
}

// onExit calls exited when the process ends, unless ctx ends first. It takes no thread meanwhile.
// A process that cannot be watched is left to the checks.
func onExit(ctx context.Context, pid int, exited func()) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	handle := os.NewFile(uintptr(fd), "pidfd")
	context.AfterFunc(ctx, func() { handle.Close() })
	go func() {
		raw, err := handle.SyscallConn()
		if err == nil && raw.Read(readable) == nil {
			exited()
		}
	}()
}

func readable(fd uintptr) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0
}

// sleep reports whether the whole time has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
