// Package network is the scenario about a sandbox's ports, policy and connections. Every address that
// it or its guests touch is a listener that it opened on the host's loopback, a port that it published
// there, or the guest's own name server.
package network

import (
	"context"
	"errors"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

var (
	publishedPort = &runner.Check{
		Name: "published-port", Owner: runner.Helper, Family: true,
		Proves:  "After a resume, the first request to a published TCP or UDP port is answered, by the same process.",
		Hint:    "The restore leaves the port out, returns before it listens, or gives the guest an address that the guest does not know.",
		Sources: []string{"https://github.com/checkpoint-restore/criu/issues/80"},
	}
	stillAllowed = &runner.Check{
		Name: "allowed", Owner: runner.Helper, Family: true,
		Proves: "After a resume, the guest's first request to an address that its policy allows is answered.",
		Hint:   "The restore leaves the policy out, and the runtime's default denies the address.",
	}
	stillDenied = &runner.Check{
		Name: "denied", Owner: runner.Helper,
		Proves: "A guest that keeps trying, all through its capture and restore, never reaches what its policy denies.",
		Hint:   "The restore leaves the policy out, or applies it only after the guest has begun to run.",
	}
	namesResolve = &runner.Check{
		Name: "names", Owner: runner.Runtime,
		Proves: "After a resume, the guest's first query to its name server gets the same answer as before.",
		Hint:   "The name server has moved, the guest's resolv.conf was rewritten, or the restored policy denies queries.",
	}
	firstExchange = &runner.Check{
		Name: "first-exchange", Owner: runner.Runtime,
		Proves: "After a resume, the first exchange that the guest starts is prompt.",
		Hint:   "The guest remembers a hardware address that has changed, or its link comes up late.",
	}
	heldConnection = &runner.Check{
		Name: "held-connection", Owner: runner.Runtime, Family: true, About: []runner.Stage{runner.Suspending, runner.Resuming},
		Proves:  "A connection held across a suspension carries on with every byte in order, or fails promptly at both ends.",
		Hint:    "The restored network drops the old connection's packets without a reset, or the runtime cannot capture an open connection.",
		Sources: []string{"https://github.com/cloud-hypervisor/cloud-hypervisor/issues/7759"},
	}
	dialsAgain = &runner.Check{
		Name: "dials-again", Owner: runner.Runtime, Family: true, About: []runner.Stage{runner.Suspending, runner.Resuming},
		Proves:  "A daemon in the guest that keeps a connection to the host is connected again soon after a resume.",
		Hint:    "New connections fail after a restore that found one open, or the runtime cannot capture an open connection.",
		Sources: []string{"https://github.com/firecracker-microvm/firecracker/issues/5969"},
	}
	portWhileSuspended = &runner.Check{
		Name: "port-while-suspended", Owner: runner.Helper,
		Proves: "While a sandbox is suspended, no other sandbox answers at its ports, and each has its own afterwards.",
		Hint:   "The port still leads to an address or slot that the runtime has given to the next sandbox.",
	}
	portAfterDelete = &runner.Check{
		Name: "port-after-delete", Owner: runner.Helper,
		Proves: "After a sandbox is deleted, no sandbox answers at its ports.",
		Hint:   "A forwarding rule or proxy outlives the sandbox, and leads to whichever comes next.",
	}
)

// Scenario suspends one guest again for each check, so that each sees the first traffic after a resume.
var Scenario = &runner.Scenario{
	Name: "network", From: runner.Release, Needs: []target.Capability{target.Suspension, target.Network},
	Beside: runner.Others, Takes: runner.Seconds{20, 25, 90},
	Summary: "Published ports, the policy, names and held connections after a resume",
	Checks: []*runner.Check{
		publishedPort, stillAllowed, stillDenied, namesResolve, firstExchange, portWhileSuspended, heldConnection, dialsAgain, portAfterDelete,
	},
	Run: run,
}

// step is one check or case.
type step struct {
	check *runner.Check
	name  string
	body  func(context.Context, *runner.Result, *guest) error
}

var steps = []step{
	{publishedPort, "tcp", expectPublished(providers.TCP)},
	{publishedPort, "udp", expectPublished(providers.UDP)},
	{stillAllowed, "tcp", expectAllowed(providers.TCP)},
	{stillAllowed, "udp", expectAllowed(providers.UDP)},
	{stillDenied, "", expectDenied},
	{namesResolve, "", expectNames},
	{firstExchange, "", expectPrompt},
	{portWhileSuspended, "", expectPortsKept},
	{heldConnection, "inbound", inbound.expect},
	{heldConnection, "outbound", outbound.expect},
	{heldConnection, "vsock", overVsock.expect},
	{heldConnection, "vsock-reader", vsockReader.expect},
	{dialsAgain, "tcp", expectDialsAgain(providers.TCP)},
	{dialsAgain, "vsock", expectDialsAgain(vsock)},
	{portAfterDelete, "", expectPortsFreed},
}

func run(ctx context.Context, s *runner.Session) error {
	cases := map[*runner.Check][]string{}
	for _, step := range steps {
		cases[step.check] = append(cases[step.check], step.name)
	}
	for _, family := range []*runner.Check{publishedPort, stillAllowed, heldConnection, dialsAgain} {
		s.Cases(family, cases[family]...)
	}
	h, err := openHost(s)
	defer h.close()
	if err != nil {
		return err
	}
	var g *guest
	for _, step := range steps {
		err := s.Case(ctx, step.check, step.name, func(ctx context.Context, r *runner.Result) (err error) {
			if strings.HasPrefix(step.name, string(vsock)) && !h.support.Vsock {
				return runner.NotApplicable("the helper does not declare vsock routes")
			}
			if g == nil {
				if g, err = h.boot(ctx); err != nil {
					return err
				}
			}
			return step.body(ctx, r, g)
		})
		if err == nil {
			continue
		} else if g == nil || errors.Is(err, providers.ErrTimeout) {
			return err
		}
		g.retire(ctx) // It may be suspended, lost, or still sending: the next check gets a new one.
		g = nil
	}
	return nil
}
