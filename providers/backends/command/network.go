package command

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/gateway"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// A target has a network in one of two ways. Its create names WP_NETNS, and puts the guest into the
// namespace that we make. Or it has the key network, and applies the ports and the policy itself.

func usesNamespace(config providers.Config) bool {
	return strings.Contains(config.Commands.Create, "WP_NETNS")
}

var hostForm = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?$`)

func checkNetwork(config providers.Config) error {
	switch {
	case config.Network == (providers.NetworkSupport{}):
		return nil
	case usesNamespace(config):
		return errors.New("the key network is for commands that set the network up themselves, and create takes ours, in WP_NETNS")
	case !hostForm.MatchString(config.Network.Host):
		return fmt.Errorf("network.host is %.80q; it must be the IPv4 address or the name at which a guest reaches this host's 127.0.0.1", config.Network.Host)
	}
	return nil
}

func (b *Backend) networkSupport() *providers.NetworkSupport {
	switch {
	case usesNamespace(b.config):
		return &providers.NetworkSupport{Host: gateway.HostName}
	case b.config.Network.Host != "":
		return &b.config.Network
	default:
		return nil
	}
}

// startNetwork returns the network's variables for create or resume. A frozen guest keeps its namespace.
func (b *Backend) startNetwork(ctx context.Context, c helper.Ref, s script) ([]string, error) {
	var namespace, nameServer string
	var publish, allow, vsock []string
	if n := c.Spec.Network; n != nil {
		for _, port := range n.Publish {
			publish = append(publish, fmt.Sprintf("%s:%d/%s", port.Endpoint().Address, port.Guest, port.Transport))
		}
		for _, e := range n.Allow {
			allow = append(allow, e.String())
		}
		for _, route := range n.Vsock {
			vsock = append(vsock, fmt.Sprintf("%s:%d", route.Socket, route.Port))
		}
		if usesNamespace(b.config) && (s.name == "create" || !b.keepsMemory()) {
			g, err := gateway.Start(ctx, b.marker(c), gateway.Ethernet, *n)
			if err != nil {
				return nil, err
			}
			namespace, nameServer = g.GuestNamespace, gateway.HostAddress.String()
		}
	}
	// All are set, so that none is inherited from whoever runs wakeproof.
	return []string{
		"WP_NETNS=" + namespace, "WP_NAME_SERVER=" + nameServer,
		"WP_PUBLISH=" + strings.Join(publish, "\n"), "WP_ALLOW=" + strings.Join(allow, "\n"), "WP_VSOCK=" + strings.Join(vsock, "\n"),
	}, nil
}

func (b *Backend) stopNetwork(ctx context.Context, c helper.Ref) error {
	if c.Spec.Network == nil || !usesNamespace(b.config) {
		return nil
	}
	return gateway.Stop(ctx, b.marker(c))
}
