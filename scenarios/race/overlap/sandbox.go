package overlap

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// Func is an action or an invariant of the user's own. Any error but ErrSkip fails the schedule.
type Func func(ctx context.Context, s *Sandbox) error

// ErrSkip says that a Func does not apply just now.
var ErrSkip = errors.New("it does not apply")

// Own is what a user adds to the exploration.
type Own struct {
	Actions, Invariants map[string]Func
}

// Sandbox is one allocation, from nothing until it is killed.
type Sandbox struct {
	Allocation providers.Allocation
	// Notes are for a user's actions to tell their invariants what to expect of this sandbox.
	Notes map[string]string
	// Rand is seeded by the move of the action that runs. A replay draws the same.
	Rand *rand.Rand

	target *Target
	manner
	// state is as of the last settling.
	state State
	// highest is the highest generation that was asked for, and current the one that calls are about.
	highest, current providers.Generation
	snapshot         providers.Snapshot
	// boot is what the guest first said of itself, and pids its processes on the host.
	boot string
	pids []int

	round
	clock  int64
	events []*event
	// moves are those that applied, with their points by name.
	moves    []Move
	missed   []Move
	timeline []string
	// waited says that a call has had to wait for another.
	waited bool
}

// manner is how a schedule is run.
type manner struct {
	// detailed follows every call, for the timeline.
	detailed bool
	// hasty waits only briefly for what may never come. It serves shrinking, and decides nothing.
	hasty bool
}

// round is what has been begun since the sandbox was last settled.
type round struct {
	attempts []*attempt
	calls    []*call
	// killed and failed say that a helper was, or that a runtime did.
	killed, failed bool
	// open says that a move was made.
	open bool
}

func (t *Target) newSandbox(m manner) (*Sandbox, error) {
	alloc, err := install.NewAllocation(t.Install.Run.Dir)
	return &Sandbox{Allocation: alloc, Notes: map[string]string{}, target: t, manner: m, state: Nothing}, providers.OwnerHost.Own(err)
}

// Exec runs a command in the guest. Its error is ErrSkip if there is no guest, or if the helper
// refuses while other calls are under way.
func (s *Sandbox) Exec(ctx context.Context, cmd providers.Command) (providers.Result, error) {
	if s.target.standIn {
		return providers.Result{}, providers.OwnerWakeproof.Errorf("the stand-in runs no commands; explore the real runtime")
	}
	if !s.open && s.state != Running && s.state != Restored || s.current == 0 {
		return providers.Result{}, fmt.Errorf("no guest runs: %w", ErrSkip)
	}
	result, err := s.exec(ctx, cmd)
	if _, refused := errors.AsType[*providers.Error](err); refused && len(s.attempts) > 0 {
		err = errors.Join(err, ErrSkip)
	}
	return result, err
}

func (s *Sandbox) exec(ctx context.Context, cmd providers.Command) (providers.Result, error) {
	req := s.request(providers.OpRunCommand)
	req.Command = cmd
	c, err := s.ask(ctx, nil, req)
	switch {
	case err != nil:
		return providers.Result{}, err
	case c.reply.Error != nil:
		return providers.Result{}, c.reply.Error
	case c.reply.Result == nil:
		return providers.Result{}, providers.Errorf(providers.ErrUnconfirmed, "the helper gave no reply")
	}
	return *c.reply.Result, nil
}

// own runs a Func of the user's.
func (s *Sandbox) own(ctx context.Context, name string, f Func) (applied bool, _ error) {
	err := f(ctx, s)
	switch owner := providers.OwnerOf(err); {
	case err == nil || errors.Is(err, ErrSkip):
		return err == nil, nil
	case violationIn(err) != nil || ctx.Err() != nil || owner != "" && !owner.IsTarget():
		return true, err
	}
	return true, Rule{Name: name, Promise: "It is one of your own."}.broken("%v", err)
}

func violationIn(err error) *Violation {
	v, _ := errors.AsType[*Violation](err)
	return v
}

func (s *Sandbox) tick() int64 {
	s.clock++
	return s.clock
}

// wait is how long to wait for what a sound helper does at once.
func (s *Sandbox) wait() time.Duration {
	if s.hasty {
		return s.target.patience / 6
	}
	return s.target.patience + time.Second // It is past any deadline that was set before.
}

// discard gets rid of a sandbox in any state, without relying on its helper.
func (s *Sandbox) discard(ctx context.Context) error {
	for _, c := range s.calls {
		c.release()
	}
	ctx, in := context.WithoutCancel(ctx), s.target.Install
	if err := proc.KillMarked(ctx, in.Run.AllocationMarker(s.Allocation.ID)); err != nil {
		return err
	}
	client := s.target.client
	client.Timeout = s.wait()
	req := providers.Request{Op: providers.OpKill, Config: client.Config, Allocation: s.Allocation, OperationID: providers.OperationID(providers.NewID())}
	req.AsOperator = s.target.model.Traits.NeedsOperator
	if _, err := client.Do(s.target.context(ctx), req); err != nil && !s.target.standIn && len(in.Description.ExtraDirs) > 0 {
		return nil // The run's own sweep tries again, and says what a runtime's store may still hold.
	}
	if err := in.Run.Abandon(ctx, req); err != nil {
		return err
	}
	return install.RemoveAllocation(s.Allocation)
}
