package network

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	traffic "github.com/wakeproof/wakeproof/fixtures/guest/network"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// connection is a way to hold one. Both ends keep sending, since TCP tells an end that its peer has
// gone only when it sends. vsock has an event for that, so there a silent reader must be woken too.
type connection struct {
	transport providers.Transport
	fromHost  bool
	silent    bool
}

var (
	inbound     = connection{transport: providers.TCP, fromHost: true}
	outbound    = connection{transport: providers.TCP}
	overVsock   = connection{transport: vsock}
	vsockReader = connection{transport: vsock, silent: true}
)

const aConnection = "a connection between host and guest"

// open returns the host's end.
func (c connection) open(ctx context.Context, g *guest, name string) (*traffic.Stream, error) {
	if c.fromHost {
		conn, err := traffic.Dial(g.published(c.transport), g.patience)
		if err == nil {
			err = g.peer.Hold(conn, name, false)
		}
		if err != nil {
			return nil, runner.Expect(aConnection, err)
		}
	} else if reply, err := g.client.Hold(ctx, g.outlet(c.transport), name, c.silent); err != nil || reply.Trouble != "" {
		return nil, outcome(aConnection, reply, err)
	}
	if !traffic.Eventually(g.patience, func() bool { return g.peer.Stream(name) != nil }) {
		return nil, runner.Failf(aConnection, "it did not reach the host")
	}
	return g.peer.Stream(name), nil
}

// fate is what a sound target does to a held connection.
type fate string

const (
	carriedOn fate = "carried on, with every byte in order"
	failed    fate = "failed promptly at both ends"
)

// judge follows a connection from now on. sent is what the host has sent so far: only later records
// prove that the connection lives. inGuest and onHost are Stream.Await for the two ends.
func (c connection) judge(sent uint64, inGuest func(beyond uint64) (traffic.StreamState, error), onHost func(beyond uint64) traffic.StreamState) (fate, error) {
	guest, err := inGuest(sent)
	if err != nil {
		return "", err
	}
	var host traffic.StreamState
	alive := !guest.Over() && guest.Received > sent
	if alive && !c.silent {
		host = onHost(guest.Sent)
		alive = !host.Over() && host.Received > guest.Sent
		if host.Over() {
			if guest, err = inGuest(math.MaxUint64); err != nil {
				return "", err
			}
		}
	} else if !alive {
		host = onHost(math.MaxUint64)
	}
	const expected = "the connection to carry on, or to fail promptly at both ends"
	switch {
	case guest.Wrong != "":
		return "", runner.Failf(expected, "the guest received wrong data: %s", guest.Wrong)
	case host.Wrong != "":
		return "", runner.Failf(expected, "the host received wrong data: %s", host.Wrong)
	case alive:
		return carriedOn, nil
	case guest.Over() && host.Over():
		return failed, nil
	case guest.Over():
		return "", runner.Failf(expected, "it hangs on the host, while the guest's end failed (%s)", guest.Ended)
	case host.Over():
		return "", runner.Failf(expected, "it hangs in the guest, while the host's end failed (%s)", host.Ended)
	default:
		return "", runner.Failf(expected, "it hangs at both ends")
	}
}

func (c connection) expect(ctx context.Context, r *runner.Result, g *guest) error {
	var stream *traffic.Stream
	var name string
	var fates []string
	var opened time.Time
	follow := func(patience time.Duration) (fate, error) {
		client := traffic.Client{Exec: g.box.Exec, Patience: patience}
		inGuest := func(beyond uint64) (traffic.StreamState, error) {
			reply, err := client.Await(ctx, name, beyond)
			return reply.Stream, outcome(aConnection, reply, err)
		}
		return c.judge(stream.State().Sent, inGuest, func(beyond uint64) traffic.StreamState { return stream.Await(beyond, patience) })
	}
	err := g.cycles(ctx, func(ctx context.Context) (err error) {
		name = providers.NewID()
		if stream, err = c.open(ctx, g, name); err != nil {
			return err
		}
		fate, err := follow(g.patience)
		if opened = time.Now(); fate == failed {
			inGuest, _ := g.client.Await(ctx, name, 0) // It has just answered the same.
			return runner.Failf(aConnection, "it failed at once, on the host (%s) and in the guest (%s)", stream.State(), inGuest.Stream)
		}
		return err
	}, func(ctx context.Context) error {
		// TCP doubles its pause while the other end is away, and may then stay silent as long again.
		fate, err := follow(min(g.patience+time.Since(opened), g.session.Options.Target.Timeout/2))
		if err != nil {
			return err
		}
		if !slices.Contains(fates, string(fate)) {
			fates = append(fates, string(fate))
		}
		return g.quiet(ctx)
	})
	r.Detailf("it %s", strings.Join(fates, "; another time it "))
	return err
}

func expectDialsAgain(transport providers.Transport) func(context.Context, *runner.Result, *guest) error {
	return func(ctx context.Context, r *runner.Result, g *guest) error {
		if _, err := g.client.DialOut(ctx, g.outlet(transport)); err != nil {
			return replied(err)
		}
		var slowest time.Duration
		connected := func(context.Context) error {
			word := g.peer.Rename()
			if !traffic.Eventually(g.patience, func() bool { return !g.peer.Heard(word).IsZero() }) {
				return runner.Failf(fmt.Sprintf("the guest's daemon to be connected within %s", g.patience), "the host has not heard from it")
			}
			return nil
		}
		err := g.cycles(ctx, connected, func(ctx context.Context) error {
			start := time.Now()
			err := connected(ctx)
			slowest = max(slowest, time.Since(start))
			return err
		})
		if err != nil {
			return err
		}
		r.Detailf("connected at most %s after the resume", round(slowest))
		r.Measure("slowest reconnection", float64(reports.MillisOf(slowest)), reports.UnitMillis)
		return g.quiet(ctx)
	}
}
