package compare

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/bench"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

const crossHint = "The two disagree on the snapshot format, the journal or the way to reach a guest. Drain sandboxes before the switch, and waive this check."

var (
	upgrade = &runner.Check{
		Name: "upgrade", Owner: runner.Runtime, About: runner.AllStages, Family: true, Hint: crossHint,
		Proves:  "The candidate takes over what the baseline left: a suspended sandbox, a running one, a lost reply and an open attempt.",
		Sources: []string{"https://github.com/tinylabscom/mvm/issues/3517"},
	}
	rollback = &runner.Check{
		Name: "rollback", Owner: runner.Runtime, About: runner.AllStages, Family: true, Hint: crossHint,
		Proves: "The baseline takes over the same from the candidate, so that the upgrade can be undone.",
	}
)

func (c *Comparison) crossVersion() *runner.Scenario {
	return &runner.Scenario{
		Name: "cross-version", Compares: true, Needs: []target.Capability{target.Suspension},
		Takes:   runner.Seconds{40, 40, 40},
		Summary: "Sandboxes move from baseline to candidate, and back",
		Checks:  []*runner.Check{upgrade, rollback},
		Run:     func(ctx context.Context, s *runner.Session) error { return runCrossVersion(ctx, s, c.Pairs.Baseline) },
	}
}

// legacy is a state in which a sandbox can be when its helper is replaced.
type legacy struct {
	name string
	// leave puts a running sandbox into the state. take, under the other helper, has it running again.
	leave, take func(*handover, context.Context) error
}

var legacies = []legacy{
	{"suspended", (*handover).Sleep, (*handover).wake},
	{"running", nil, nil},
	{"lost-reply", (*handover).loseReply, (*handover).findReceipt},
	{"open-attempt", (*handover).killHelper, (*handover).settle},
}

// handover is one sandbox on its way from one side to the other.
type handover struct {
	*sandbox.Sandbox
	from, to *runner.Runner
	// installation is the sandbox's alone, because a runtime may migrate its store beyond recall.
	installation *install.Installation
	attempt      providers.Attempt
	outcome      string
}

func runCrossVersion(ctx context.Context, s *runner.Session, baseline *runner.Runner) error {
	if !baseline.Install.Description.Capabilities.Suspension {
		return runner.NotApplicable("the baseline does not declare the capability suspension")
	}
	for _, l := range legacies {
		s.Cases(upgrade, l.name)
		s.Cases(rollback, l.name)
	}
	for _, check := range []*runner.Check{upgrade, rollback} {
		for _, l := range legacies {
			h := &handover{from: baseline, to: s.Runner}
			if check == rollback {
				h.from, h.to = h.to, h.from
			}
			err := s.Case(ctx, check, l.name, func(ctx context.Context, r *runner.Result) error {
				mark := baseline.Install.Interposer.Mark()
				err := h.run(ctx, s, l)
				if r.Detail = h.outcome; err != nil {
					r.AddExchanges("baseline's helper", baseline.Install.Interposer.Since(mark))
				}
				return err
			})
			h.clear(ctx, err)
			if errors.Is(err, providers.ErrTimeout) {
				return err
			}
		}
	}
	return nil
}

func (h *handover) run(ctx context.Context, s *runner.Session, l legacy) error {
	if err := h.prepare(ctx, s, l); err != nil && h.from != s.Runner {
		return bench.OfBaseline(err)
	} else if err != nil {
		return err
	}
	h.serveBy(h.to)
	var err error
	if l.take != nil {
		err = l.take(h, ctx)
	}
	switch {
	case errors.Is(err, providers.ErrSourceLost) && h.from.Install.Description.Capabilities.CaptureEndsSource:
		h.outcome, err = "settled as source_lost, which the helper that began it declares possible", nil
	case err == nil:
		// Taking over includes the next suspension, and the end.
		err = runner.Sequence(ctx, h.Verify, h.cycle)
	}
	if err == nil {
		return h.Close(ctx)
	}
	heir := "the candidate"
	if h.to != s.Runner {
		heir = "the baseline"
	}
	if runner.VerdictOf(err) != reports.Fail {
		return err
	}
	sandboxes := reports.LeftSandboxes[l.name]
	return runner.Failf(fmt.Sprintf("%s to take over %s", heir, sandboxes), "%s would lose their memory: %w", sandboxes, err)
}

func (h *handover) prepare(ctx context.Context, s *runner.Session, l legacy) (err error) {
	if h.installation, err = install.Open(ctx, h.from.Install.Resolved, s.Work, s.InstallOptions()); err != nil {
		return err
	}
	if h.Sandbox, err = sandbox.NewOn(s, h.from.Install); err != nil {
		return err
	}
	h.serveBy(h.from)
	if err := h.Start(ctx); err != nil {
		return err
	}
	if err := h.Write(ctx); err != nil || l.leave == nil {
		return err
	}
	return l.leave(h, ctx)
}

// serveBy replaces helper, runtime and settings, as an upgrade in place does.
func (h *handover) serveBy(side *runner.Runner) {
	own := h.installation.Client.Config
	h.Client = side.Install.Client
	h.Client.Config.Installation, h.Client.Config.Home = own.Installation, own.Home
}

// clear has the sandbox's maker remove what a failure left. The run's cleanup takes the rest.
func (h *handover) clear(ctx context.Context, failure error) {
	if h.Sandbox != nil && ctx.Err() == nil && !errors.Is(failure, providers.ErrTimeout) {
		h.serveBy(h.from)
		_ = h.Close(ctx)
	}
	if h.installation != nil {
		_ = h.installation.Close()
	}
}

func (h *handover) wake(ctx context.Context) error { return runner.Sequence(ctx, h.Wake, h.Consume) }

func (h *handover) cycle(ctx context.Context) error {
	_, err := h.Cycle(ctx)
	return err
}

// suspendUnder makes a suspend that meets a fault, and reports whether its reply failed to come.
func (h *handover) suspendUnder(ctx context.Context, fault interposer.Fault) (unanswered bool, err error) {
	defer h.from.Install.Interposer.Inject(interposer.Starts(providers.OpSuspend), fault).Remove()
	h.attempt = h.Attempt()
	h.Snapshot, err = h.Client.Suspend(ctx, h.attempt, h.Generation, h.Spec)
	if runner.Is[*providers.NoReplyError](err) && !errors.Is(err, providers.ErrTimeout) {
		return true, nil
	}
	return false, err
}

func (h *handover) loseReply(ctx context.Context) error {
	_, err := h.suspendUnder(ctx, interposer.LoseReply())
	return err
}

func (h *handover) findReceipt(ctx context.Context) (err error) {
	if h.Snapshot, err = h.Client.Suspend(ctx, h.attempt.Observe(), h.Generation, h.Spec); err != nil {
		return runner.Expect("the receipt of the finished suspend", err)
	}
	return h.wake(ctx)
}

// killHelper aims at the middle of a suspend, and earlier each time that the helper is too quick for it.
func (h *handover) killHelper(ctx context.Context) error {
	t, err := h.Suspend(ctx)
	for delay := t.Took / 2; err == nil && delay > 0; delay /= 2 {
		if err := h.wake(ctx); err != nil {
			return err
		}
		var killed bool
		if killed, err = h.suspendUnder(ctx, interposer.KillHelperAfter(delay)); killed {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return runner.Undecidedf(runner.Wakeproof, "the helper finished every suspend before it could be killed")
}

// settle accepts either outcome of the open attempt, if it is true.
func (h *handover) settle(ctx context.Context) error {
	reply, err := h.ObserveSettled(ctx, providers.Request{
		Op: providers.OpSuspend, Allocation: h.Allocation, OperationID: h.attempt.ID, Generation: h.Generation, Spec: h.Spec,
	})
	switch {
	case err == nil:
		h.Snapshot, h.outcome = *reply.Snapshot, "settled with a snapshot, which restored"
		return h.wake(ctx)
	case errors.Is(err, providers.ErrCaptureFailed) || errors.Is(err, providers.ErrAttemptClosed):
		h.outcome = fmt.Sprintf("settled as %s, and the source ran on", providers.CodeOf(err))
		return nil
	default:
		return runner.Expect("the open attempt to be settled", err)
	}
}
