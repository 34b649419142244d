package network

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	traffic "github.com/wakeproof/wakeproof/fixtures/guest/network"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// reach has the guest ask the host's Peer once, and returns how long that took.
func (g *guest) reach(ctx context.Context, to providers.Endpoint) (time.Duration, error) {
	expected := fmt.Sprintf("the guest to reach %s, which its policy allows", to)
	reply, err := g.client.Ask(ctx, to, providers.NewID())
	if err = outcome(expected, reply, err); err == nil && reply.Answer != g.peer.Identity() {
		err = runner.Failf(expected, "another process answered")
	}
	return reply.Took, err
}

func expectAllowed(transport providers.Transport) func(context.Context, *runner.Result, *guest) error {
	return func(ctx context.Context, _ *runner.Result, g *guest) error {
		return g.stillWorks(ctx, func(ctx context.Context) error {
			_, err := g.reach(ctx, g.outlet(transport))
			return err
		})
	}
}

func expectNames(ctx context.Context, r *runner.Result, g *guest) error {
	name := g.support.Host
	if _, err := netip.ParseAddr(name); err == nil {
		return runner.NotApplicable("the helper declares the host by its address, and so no name that resolves without the outside world")
	}
	r.Detailf("%s is %s", name, g.hostAddress)
	return g.stillWorks(ctx, func(ctx context.Context) error {
		expected := fmt.Sprintf("%s to resolve to %s", name, g.hostAddress)
		reply, err := g.client.Resolve(ctx, name)
		if err = outcome(expected, reply, err); err == nil && reply.Address != g.hostAddress {
			return runner.Failf(expected, "it is now %s", reply.Address)
		}
		return err
	})
}

// An exchange is prompt within promptBase and promptFactor times what it took before. That is below
// the 5 s after which Linux first doubts a neighbour's address, and above what a busy host adds.
const (
	promptBase   = 3 * time.Second
	promptFactor = 10
)

func expectPrompt(ctx context.Context, r *runner.Result, g *guest) error {
	var usual, slowest time.Duration
	err := g.cycles(ctx, func(ctx context.Context) (err error) {
		if usual, err = g.reach(ctx, g.outlet(providers.TCP)); err != nil {
			return err
		}
		return g.quiet(ctx)
	}, func(ctx context.Context) error {
		took, err := g.reach(ctx, g.outlet(providers.TCP))
		slowest = max(slowest, took)
		if limit := promptBase + promptFactor*usual; err == nil && took > limit {
			return runner.Failf(fmt.Sprintf("the first exchange within %s", round(limit)), "it took %s, against %s before the suspension", round(took), round(usual))
		}
		return err
	})
	r.Detailf("it took at most %s", round(slowest))
	r.Measure("slowest first exchange", float64(reports.MillisOf(slowest)), reports.UnitMillis)
	return err
}

func round(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

// reachable returns those of the denied listeners that a guest does reach when its policy allows them.
func (h *host) reachable(ctx context.Context) (found []providers.Endpoint, err error) {
	control, err := h.boot(ctx, h.denied...)
	if err != nil {
		return nil, err
	}
	defer control.retire(ctx)
	for _, listener := range h.denied {
		// Only the loopback is owed to it.
		if _, err := control.reach(ctx, control.sees(listener)); err == nil {
			found = append(found, listener)
		} else if listener.Address.Addr() == providers.Loopback {
			return nil, runner.Undecidedf(runner.Helper, "a denial would prove nothing, since the control failed: %w", err)
		}
	}
	return found, nil
}

func expectDenied(ctx context.Context, r *runner.Result, g *guest) error {
	listeners, err := g.reachable(ctx)
	if err != nil {
		return err
	}
	var targets []traffic.Target
	for _, listener := range listeners {
		targets = append(targets, traffic.Target{To: g.sees(listener), Word: providers.NewID()})
	}
	breach := func(when string) error {
		for i, target := range targets {
			if !g.peer.Heard(target.Word).IsZero() {
				return runner.Failf(fmt.Sprintf("the guest never to reach %s, which its policy denies", listeners[i]), "it got through %s", when)
			}
		}
		return nil
	}
	rounds := 0
	keepTrying := func(ctx context.Context) error {
		_, err := g.client.KeepTrying(ctx, targets)
		return replied(err)
	}
	// The guest ends with a last round and waits for it, so whatever got through has been heard by then.
	stop := func(when string) func(context.Context) error {
		return func(ctx context.Context) error {
			reply, err := g.client.Quiet(ctx)
			if rounds += reply.Rounds; err == nil && reply.Rounds == 0 {
				return runner.Undecidedf(runner.Wakeproof, "the guest made no attempt")
			} else if err != nil {
				return replied(err)
			}
			return breach(when)
		}
	}
	so := func(when string) func(context.Context) error {
		return func(context.Context) error { return breach(when) }
	}
	if err := runner.Sequence(ctx, keepTrying, stop("before this suspension")); err != nil {
		return err
	}
	err = g.session.Cycles(g.cycleCount(), func(int) error {
		return runner.Sequence(ctx, keepTrying, g.box.Sleep, so("while it was being suspended"),
			g.box.Wake, so("while it was being resumed"), stop("after the resume"), g.box.Consume)
	})
	r.Detailf("%d attempts at each of %v, which a control guest reached", rounds, listeners)
	return err
}
