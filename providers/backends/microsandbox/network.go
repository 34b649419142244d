package microsandbox

import (
	"fmt"

	"github.com/wakeproof/wakeproof/providers"
)

// hostName is answered by the runtime's own name server, which passes any other on to the host's.
const hostName = "host.microsandbox.internal"

// networkFlags are the exceptions to --no-net. A restore inherits none of them.
func networkFlags(n *providers.Network) (flags []string) {
	if n == nil {
		return nil
	}
	allow := func(format string, args ...any) {
		flags = append(flags, "--net-rule", "allow"+fmt.Sprintf(format, args...))
	}
	// A query is allowed by the name in a rule, whatever its port. allow@dns would let every name out.
	// The port is that of the name server itself, so the rule opens nothing else.
	allow("@%s:udp:53", hostName)
	for _, port := range n.Publish {
		flags = append(flags, "--port", fmt.Sprintf("%s:%d/%s", port.Endpoint().Address, port.Guest, port.Transport))
		allow(":ingress@any:%s:%d", port.Transport, port.Guest)
	}
	for _, e := range n.Allow {
		to := e.Address.Addr().String()
		if e.Address.Addr() == providers.Loopback {
			to = "host"
		}
		allow("@%s:%s:%d", to, e.Transport, e.Address.Port())
	}
	for _, route := range n.Vsock {
		flags = append(flags, "--vsock", fmt.Sprintf("%s:%d", route.Socket, route.Port))
	}
	return flags
}
