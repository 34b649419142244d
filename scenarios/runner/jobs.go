package runner

import (
	"context"
	"errors"
	"math/bits"
	"runtime"
	"slices"
	"sync"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Company says what a scenario can run beside.
type Company int

const (
	// Alone is for a scenario that times its guests, measures the host, or disturbs all sandboxes.
	Alone Company = iota
	// Others is for one that can run beside other scenarios.
	Others
	// Itself is for one that can also be run several times at once, each time for those of its checks
	// that no other has taken. Shards divide the cases of its families too.
	Itself
)

// company allows for the restart of a daemon, which every guest would feel.
func (sc *Scenario) company(t target.Target) Company {
	if sc.RestartsDaemon && t.Daemon.Restart != "" {
		return Alone
	}
	return sc.Beside
}

// Limits on running side by side.
const (
	// MaxJobs is the most that can be asked for.
	MaxJobs = 64
	// guestsPerJob is the most that a scenario which is not Alone has at a time.
	guestsPerJob = 3
	// A session needs guests of its own, which pay only for this many seconds of work, and this many checks.
	sessionSeconds, sessionChecks = 4, 4
)

// defaultJobs is as many as the host has room for. Guests often wait, so that is one more than the cores
// hold, except on an emulated CPU, where every operation is near its timeout already.
func defaultJobs(host audit.Host, t target.Target) int {
	jobs := min(runtime.GOMAXPROCS(0)/max(t.CPUs, 1), MaxJobs/4)
	if jobs > 1 && !emulation.CPU() {
		jobs++
	}
	for jobs > 1 && RoomFor(host, t.Memory, jobs*guestsPerJob) != nil {
		jobs--
	}
	return max(jobs, 1)
}

// Play runs those of the planned scenarios that belong to this shard. The error says why it stopped
// before their end.
func (r *Runner) Play(ctx context.Context, chosen ...*Scenario) error {
	defer r.Report.Arrange()
	if r.described != nil {
		r.work(ctx, newLedger(TargetScenario, r.Options.plan(TargetScenario)), 0)
		return r.mustStop(ctx)
	}
	chosen = slices.DeleteFunc(slices.Clone(chosen), func(sc *Scenario) bool { return len(r.deal.mine(sc)) == 0 })
	alone := func(sc *Scenario) bool { return r.jobs == 1 || sc.company(r.Options.Target) == Alone }
	for range max(r.Options.Repeat, 1) {
		for left := chosen; len(left) > 0; {
			n := len(left)
			if i := slices.IndexFunc(left, alone); i >= 0 {
				n = max(i, 1)
			}
			r.together(ctx, left[:n]...)
			if err := r.mustStop(ctx); err != nil {
				return err
			}
			left = left[n:]
		}
	}
	return nil
}

// mustStop returns the reason to start nothing more.
func (r *Runner) mustStop(ctx context.Context) error {
	switch replaced := r.Identify(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case replaced != nil:
		return replaced
	case r.described != nil:
		return errors.New("the helper could not describe itself")
	case r.hung.Load():
		return errors.New("the helper hangs")
	}
	return nil
}

// together runs scenarios side by side. The longest of those that cannot be divided start first, so
// that the others fill the gaps at the end.
func (r *Runner) together(ctx context.Context, scenarios ...*Scenario) {
	var ledgers []*ledger
	for _, sc := range scenarios {
		ledgers = append(ledgers, newLedger(sc, r.deal.mine(sc)))
	}
	slices.SortStableFunc(ledgers, func(a, b *ledger) int {
		if a.scenario.Beside != b.scenario.Beside {
			return int(a.scenario.Beside - b.scenario.Beside)
		}
		return b.scenario.Takes.In(r.Options.Profile) - a.scenario.Takes.In(r.Options.Profile)
	})
	var jobs sync.WaitGroup
	for range r.jobs {
		jobs.Go(func() {
			for l, part := r.join(ledgers); l != nil; l, part = r.join(ledgers) {
				if r.work(ctx, l, part); r.mustStop(ctx) != nil {
					return
				}
			}
		})
	}
	jobs.Wait()
}

// join gives a job the first scenario that has not begun, or else the one that most needs help. part
// counts the jobs that joined it before.
func (r *Runner) join(ledgers []*ledger) (chosen *ledger, part int) {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	most := 0
	for _, l := range ledgers {
		if l.joined == 0 {
			chosen = l
			break
		}
		if need := r.need(l); need > most {
			chosen, most = l, need
		}
	}
	if chosen == nil {
		return nil, 0
	}
	chosen.joined++
	return chosen, chosen.joined - 1
}

// need is the seconds that each job of a scenario has to do, or 0 if another would not pay.
func (r *Runner) need(l *ledger) int {
	seconds := l.scenario.Takes.In(r.Options.Profile) / l.joined
	open := l.open()
	unknown := r.Options.Check == "" && slices.ContainsFunc(open, func(p reports.Planned) bool { return p.Family })
	if l.scenario.company(r.Options.Target) != Itself || l.ended > 0 || seconds < sessionSeconds || !unknown && len(open) < sessionChecks*l.joined {
		return 0
	}
	return seconds
}

// Stagger rotates a list of work, so that each session of a scenario begins at a place of its own:
// the start, the middle, the quarters. Neighbours in the list then mostly share a guest.
func Stagger[T any](s *Session, list []T) []T {
	start := len(list) * int(bits.Reverse8(uint8(s.part))) >> 8
	return slices.Concat(list[start:], list[:start])
}
