package providers

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
)

// Network is all the traffic that a guest may have: whatever it does not list is denied. It goes
// with create and, anew, with each resume, and only to a helper that declares Capabilities.Network.
type Network struct {
	Publish []PublishedPort `json:"publish,omitempty"`
	Allow   []Endpoint      `json:"allow,omitempty"`
	// Vsock is given only to a helper that declares NetworkSupport.Vsock.
	Vsock []VsockRoute `json:"vsock,omitempty"`
}

// Transport is TCP or UDP.
type Transport string

// The transports.
const (
	TCP Transport = "tcp"
	UDP Transport = "udp"
)

// Loopback is the host's address for published ports. A guest reaches it at NetworkSupport.Host.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// PublishedPort leads from a port of the host's Loopback to one of the guest.
type PublishedPort struct {
	Transport Transport `json:"transport"`
	Host      uint16    `json:"host"`
	Guest     uint16    `json:"guest"`
}

// Endpoint is the host's end of the port.
func (p PublishedPort) Endpoint() Endpoint {
	return Endpoint{Transport: p.Transport, Address: netip.AddrPortFrom(Loopback, p.Host)}
}

// Endpoint is a listener on the host. Its address is Loopback, except on a host with no route out,
// such as the lab. A helper may leave any other address out.
type Endpoint struct {
	Transport Transport      `json:"transport"`
	Address   netip.AddrPort `json:"address"`
}

func (e Endpoint) String() string { return fmt.Sprintf("%s/%s", e.Address, e.Transport) }

// VsockRoute leads from a vsock port of the host (CID 2) to a Unix socket.
type VsockRoute struct {
	Port   uint32 `json:"port"`
	Socket string `json:"socket"`
}

// NetworkSupport declares that a helper takes a Network.
type NetworkSupport struct {
	// Host is where a guest reaches the host's Loopback: an IPv4 address, or a name that the guest's
	// name server answers by itself.
	Host string `json:"host"`
	// Vsock says that it takes vsock routes too.
	Vsock bool `json:"vsock,omitempty"`
}

// Validate refuses what no backend could put into its runtime's arguments. Nil is valid.
func (n *Network) Validate() error {
	if n == nil {
		return nil
	}
	endpoints := append([]Endpoint(nil), n.Allow...)
	for _, p := range n.Publish {
		if p.Guest == 0 {
			return errors.New("a published port has no guest port")
		}
		endpoints = append(endpoints, p.Endpoint())
	}
	for _, e := range endpoints {
		if e.Transport != TCP && e.Transport != UDP || !e.Address.Addr().Is4() || e.Address.Port() == 0 {
			return fmt.Errorf("%.80q is not a TCP or UDP port of an IPv4 address", e)
		}
	}
	for _, route := range n.Vsock {
		if route.Port == 0 || !filepath.IsAbs(route.Socket) {
			return fmt.Errorf("a vsock route needs a port and an absolute path; got %d and %.200q", route.Port, route.Socket)
		}
	}
	return nil
}
