package qemu

import (
	"context"
	"fmt"
	"strings"

	"github.com/wakeproof/wakeproof/providers/backends/gateway"
)

// QEMU's user network is either open to all that the host can reach, or restricted and then without
// UDP. So it is left open, and QEMU runs in a gateway's namespace, where there is nothing else to reach.

// networkArgs adds the network card of a guest that has one.
func (m machine) networkArgs() []string {
	if m.Spec.Network == nil {
		return nil
	}
	netdev := []string{"user,id=network,ipv6=off"}
	for _, port := range m.Spec.Network.Publish {
		netdev = append(netdev, fmt.Sprintf("hostfwd=%s:%s-%s:%d", port.Transport, port.Endpoint().Address, gateway.GuestAddress, port.Guest))
	}
	return []string{"-netdev", strings.Join(netdev, ","), "-device", "virtio-net-device,netdev=network"}
}

// networkSetting tells the guest's init how to set that card up. The kernel passes it on as a variable.
func (m machine) networkSetting() string {
	if m.Spec.Network == nil {
		return ""
	}
	return fmt.Sprintf(" WAKEPROOF_NETWORK=%s,%s", gateway.GuestAddress, gateway.HostAddress)
}

// startNetwork returns the command that QEMU's own must follow.
func (m machine) startNetwork(ctx context.Context) ([]string, error) {
	if m.Spec.Network == nil {
		return nil, nil
	}
	g, err := gateway.Start(ctx, m.Name(), gateway.Forwarded, *m.Spec.Network)
	if err != nil {
		return nil, err
	}
	return g.Enter()
}

func (m machine) stopNetwork(ctx context.Context) error {
	if m.Spec.Network == nil {
		return nil
	}
	return gateway.Stop(ctx, m.Name())
}
