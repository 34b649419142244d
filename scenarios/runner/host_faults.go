package runner

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// excuse puts a failure down to the host if the host could not have given the target a fair trial.
func (s *Session) excuse(err error) error {
	verdict := VerdictOf(err)
	if verdict == reports.Pass || verdict == reports.NotApplicable {
		return err
	}
	for _, failed := range s.dependencies {
		if cause := failed(); cause != nil {
			return Undecidedf(Host, "%s, which may be why: %s", cause.Error(), err.Error())
		}
	}
	if verdict != reports.Fail {
		return err
	}
	// A capture that ran out of room has removed its files again, so the disk need not look full.
	if free := audit.FreeDisk(s.Work.Dir); free < int64(s.Options.Target.Memory)+guestOverhead {
		s.hostFault = fmt.Sprintf("the work directory's disk has only %d MiB free", free>>20)
	} else if stall := s.stalls.since(s.started); stall > 0 {
		s.hostFault = fmt.Sprintf("wakeproof itself was stopped for %s", stall.Round(100*time.Millisecond))
	} else if damage := cache.Damage(); damage != nil {
		s.hostFault = damage.Error()
	}
	if s.hostFault != "" {
		return Undecidedf(Host, "%s, which may be why: %s", s.hostFault, err.Error())
	}
	return err
}

// DependOn names a server of the harness's own, by a function that says whether it has failed. If it
// does, no later failure of the session is the target's. Call done before stopping the server.
func (s *Session) DependOn(failed func() error) (done func()) {
	i := len(s.dependencies)
	s.dependencies = append(s.dependencies, failed)
	return func() {
		last := failed()
		s.dependencies[i] = func() error { return last }
	}
}

// stallWatch notices when this process does not run, as after Ctrl-Z or in a frozen cgroup. Its
// timeouts then pass through no fault of the target.
type stallWatch struct {
	shortest time.Duration

	mu          sync.Mutex
	seen, ended time.Time
	length      time.Duration
}

const stallTick = 100 * time.Millisecond

// watchStalls watches until ctx ends, for stalls that are long enough to matter to the timeout.
func watchStalls(ctx context.Context, timeout time.Duration) *stallWatch {
	w := &stallWatch{shortest: min(max(timeout/2, 5*stallTick), 3*time.Second), seen: time.Now()}
	go func() {
		for Sleep(ctx, stallTick) == nil {
			w.since(time.Time{})
		}
	}()
	return w
}

// since returns the length of the latest stall, if it ended after t.
func (w *stallWatch) since(t time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if gap := now.Sub(w.seen); gap > w.shortest {
		w.ended, w.length = now, gap
	}
	if w.seen = now; w.ended.After(t) {
		return w.length
	}
	return 0
}

// guestOverhead is the memory and the disk that a guest takes beside its own RAM.
const guestOverhead = 128 << 20

// RoomFor says whether the host can hold that many guests, each with a snapshot, a damaged copy and a spare.
func (r *Runner) RoomFor(guest target.Size, guests int) error {
	return RoomFor(audit.DescribeHost(r.Work.Dir), guest, guests)
}

// RoomFor is Runner.RoomFor for a host that has been described.
func RoomFor(host audit.Host, guest target.Size, guests int) error {
	memory, disk := int64(guests)*(int64(guest)+guestOverhead), int64(guests)*(2*int64(guest)+guestOverhead)
	switch {
	case host.AvailableMemory < memory:
		return providers.Errorf(providers.ErrHost, "this needs %d MiB of memory, and the host has %d MiB available", memory>>20, host.AvailableMemory>>20)
	case host.FreeDisk < disk:
		return providers.Errorf(providers.ErrHost, "this needs %d MiB of disk in the work directory, which has %d MiB free", disk>>20, host.FreeDisk>>20)
	}
	return nil
}
