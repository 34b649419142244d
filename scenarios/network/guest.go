package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	traffic "github.com/wakeproof/wakeproof/fixtures/guest/network"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// guest is a sandbox with a network, and the process in it that makes and answers traffic.
type guest struct {
	*host
	box    *sandbox.Sandbox
	client traffic.Client
	// process is that process's first reply.
	process traffic.Reply
	// port is published for both transports.
	port uint16
	// hostAddress is where the guest reaches the host's loopback.
	hostAddress netip.Addr
}

// boot starts a guest that may reach the allowed listeners, and any others that are given.
func (h *host) boot(ctx context.Context, alsoAllowed ...providers.Endpoint) (*guest, error) {
	port, err := h.reserve()
	if err != nil {
		return nil, err
	}
	box, err := sandbox.New(h.session)
	if err != nil {
		return nil, err
	}
	box.Spec.Network = &providers.Network{Allow: slices.Concat(h.allowed, alsoAllowed), Vsock: h.routes}
	for _, transport := range transports {
		box.Spec.Network.Publish = append(box.Spec.Network.Publish, providers.PublishedPort{Transport: transport, Host: port, Guest: traffic.Port})
	}
	if _, err := box.Create(ctx); err != nil {
		return nil, err
	}
	g := &guest{host: h, box: box, port: port, client: traffic.Client{Exec: box.Exec, Patience: h.patience}}
	if g.process, err = g.client.Start(ctx); err != nil {
		return nil, runner.Booting.Expect("a process that listens in the guest", err)
	}
	if g.hostAddress, err = netip.ParseAddr(h.support.Host); err == nil {
		return g, nil
	}
	reply, err := g.client.Resolve(ctx, h.support.Host)
	g.hostAddress = reply.Address
	return g, g.beforehand(outcome(h.support.Host+" to resolve", reply, err))
}

// retire removes a guest's compute, to spare the host. The session audits what is left, and keeps the guest under --keep.
func (g *guest) retire(ctx context.Context) {
	if g.session.Options.Keep <= 0 {
		_ = g.box.Discard(ctx)
	} else {
		_, _ = g.client.Quiet(ctx)
	}
}

// published is where the host reaches the guest.
func (g *guest) published(transport providers.Transport) providers.Endpoint {
	return providers.PublishedPort{Transport: transport, Host: g.port}.Endpoint()
}

// sees returns a listener's address as the guest must dial it.
func (g *guest) sees(listener providers.Endpoint) providers.Endpoint {
	if listener.Address.Addr() == providers.Loopback {
		listener.Address = netip.AddrPortFrom(g.hostAddress, listener.Address.Port())
	}
	return listener
}

// outlet is where the guest may reach the host's Peer.
func (g *guest) outlet(transport providers.Transport) providers.Endpoint {
	if transport == vsock {
		return providers.Endpoint{Transport: vsock, Address: netip.AddrPortFrom(providers.Loopback, vsockPort)}
	}
	return g.sees(g.allowed[slices.Index(transports, transport)])
}

// outcome makes a failure of a guest that gave no reply, or of one whose network was in trouble.
func outcome(expected string, reply traffic.Reply, err error) error {
	if err == nil && reply.Trouble != "" {
		return runner.Failf(expected, "%s", reply.Trouble)
	}
	return replied(err)
}

func replied(err error) error {
	return runner.Verifying.Expect("a reply from the guest's process", err)
}

// beforehand is for an error from before the suspension. If the network never worked, there is no telling
// what a suspension does to it.
func (g *guest) beforehand(err error) error {
	if err == nil || g.box.Cycles > 0 || errors.Is(err, runner.Verifying) || providers.OwnerOf(err) != "" {
		return err
	}
	return runner.Undecidedf(runner.Helper, "the network does not work even before a suspension: %w", err)
}

// quiet leaves the guest with no connection.
func (g *guest) quiet(ctx context.Context) error {
	_, err := g.client.Quiet(ctx)
	g.peer.Reset()
	return replied(err)
}

func (h *host) cycleCount() int { return h.session.Options.Profile.Sized(1, 1, 10) }

// cycles runs before, a suspension, a resume and at once after, as often as the profile says.
func (g *guest) cycles(ctx context.Context, before, after func(context.Context) error) error {
	return g.session.Cycles(g.cycleCount(), func(int) error {
		if err := g.beforehand(before(ctx)); err != nil {
			return fmt.Errorf("before the suspension: %w", err)
		}
		return runner.Sequence(ctx, g.box.Sleep, g.box.Wake, after, g.box.Consume)
	})
}

// stillWorks shows that something works both before a suspension, at which no connection is open, and
// at the first try after it.
func (g *guest) stillWorks(ctx context.Context, try func(context.Context) error) error {
	return g.cycles(ctx, func(ctx context.Context) error { return runner.Sequence(ctx, try, g.quiet) }, try)
}
