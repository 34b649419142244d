package network

import (
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"time"

	traffic "github.com/wakeproof/wakeproof/fixtures/guest/network"
	"github.com/wakeproof/wakeproof/fixtures/host/ports"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

const (
	vsock     = traffic.Vsock
	vsockPort = 7077
)

var transports = []providers.Transport{providers.TCP, providers.UDP}

// host is the listeners that guests may and may not reach. One Peer answers at all of them.
type host struct {
	session *runner.Session
	support providers.NetworkSupport
	// patience is how long anything may take before it counts as hanging.
	patience time.Duration
	peer     *traffic.Peer
	allowed  []providers.Endpoint
	denied   []providers.Endpoint
	routes   []providers.VsockRoute
	held     []io.Closer
}

// openHost returns a host to close even along with an error.
func openHost(s *runner.Session) (h *host, err error) {
	h = &host{
		session: s, support: *s.Install.Description.Capabilities.Network, peer: traffic.NewPeer(),
		patience: min(20*time.Second, s.Options.Target.Timeout/4),
	}
	if h.allowed, err = h.listen(providers.Loopback); err != nil {
		return h, err
	}
	others, err := enclosedAddresses()
	if err != nil {
		return h, runner.Host.Own(err)
	}
	for _, address := range append([]netip.Addr{providers.Loopback}, others...) {
		denied, err := h.listen(address)
		if err != nil {
			return h, err
		}
		h.denied = append(h.denied, denied...)
	}
	if !h.support.Vsock {
		return h, nil
	}
	path := filepath.Join(s.Work.Dir, "vsock")
	listener, err := net.Listen("unix", path)
	if err != nil {
		return h, runner.Host.Errorf("%w; a socket's path has at most 107 bytes, so the --work-dir may be too long", err)
	}
	h.held, h.routes = append(h.held, listener), []providers.VsockRoute{{Port: vsockPort, Socket: path}}
	go h.peer.Serve(listener)
	return h, nil
}

func (h *host) close() {
	for _, held := range h.held {
		held.Close()
	}
	h.peer.Reset()
}

func (h *host) reserve() (uint16, error) {
	port, hold, err := ports.Reserve()
	if err == nil {
		h.held = append(h.held, hold)
	}
	return port, err
}

// listen opens one port for each transport.
func (h *host) listen(address netip.Addr) ([]providers.Endpoint, error) {
	port, err := h.reserve()
	if err != nil {
		return nil, err
	}
	at := netip.AddrPortFrom(address, port)
	stream, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return nil, runner.Host.Own(err)
	}
	h.held = append(h.held, stream)
	datagrams, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))
	if err != nil {
		return nil, runner.Host.Own(err)
	}
	h.held = append(h.held, datagrams)
	go h.peer.Serve(stream)
	go h.peer.ServeDatagrams(datagrams)
	return []providers.Endpoint{{Transport: providers.TCP, Address: at}, {Transport: providers.UDP, Address: at}}, nil
}

// enclosedAddresses returns the loopback interface's addresses outside 127.0.0.0/8, on a host that
// has no other interface, such as the lab. A runtime's default policy may treat them as the Internet,
// which it allows while it denies the host. Elsewhere, nothing could promise that they stay on the host.
func enclosedAddresses() (found []netip.Addr, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, iface := range interfaces {
		if iface.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			return nil, nil
		}
	}
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() && !prefix.Addr().IsLoopback() {
			found = append(found, prefix.Addr())
		}
	}
	return found, err
}
