package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/providers"
)

// place is an address, on the host or inside.
type place struct {
	address netip.AddrPort
	control func(network, address string, raw syscall.RawConn) error
}

func (p place) listener() *net.ListenConfig { return &net.ListenConfig{Control: p.control} }

func (p place) dial(network string) (net.Conn, error) {
	return (&net.Dialer{Control: p.control, Timeout: time.Minute}).Dial(network, p.address.String())
}

// serveRelay opens every port, answers the parent, and relays until it is killed or a port fails.
func serveRelay(p plan, parent, complaints *os.File) error {
	in, g, err := startInside(p, complaints)
	if err != nil {
		return err
	}
	namespace, err := in.ask(guestNamespace)
	if err != nil {
		return err
	}
	g.GuestNamespace = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), namespace)
	within := func(address netip.Addr, port uint16) place { return place{netip.AddrPortFrom(address, port), in.move} }
	host := providers.Loopback
	if p.Link == Ethernet {
		host = HostAddress
	}

	group, failed := errgroup.WithContext(context.Background())
	names, err := within(host, 53).listener().ListenPacket(failed, "udp4", netip.AddrPortFrom(host, 53).String())
	if err != nil {
		return err
	}
	group.Go(func() error { return serveNames(names) })
	for _, port := range p.Network.Publish {
		guest := within(providers.Loopback, port.Host)
		if p.Link == Ethernet {
			guest = within(GuestAddress, port.Guest)
		}
		err = errors.Join(err, forward(group, port.Transport, place{address: port.Endpoint().Address}, guest))
	}
	for _, allowed := range p.Network.Allow {
		if allowed.Address.Addr() == providers.Loopback {
			err = errors.Join(err, forward(group, allowed.Transport, within(host, allowed.Address.Port()), place{address: allowed.Address}))
		}
	}
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(parent).Encode(g), parent.Close(), complaints.Close()); err != nil {
		return err
	}
	<-failed.Done()
	return context.Cause(failed)
}

// forward listens at from before it returns.
func forward(group *errgroup.Group, transport providers.Transport, from, to place) error {
	if transport == providers.UDP {
		conn, err := from.listener().ListenPacket(context.Background(), "udp4", from.address.String())
		if err == nil {
			group.Go(func() error { return relayDatagrams(conn, to) })
		}
		return err
	}
	config := from.listener()
	config.SetMultipathTCP(false) // A socket from inside is plain TCP.
	listener, err := config.Listen(context.Background(), "tcp4", from.address.String())
	if err != nil {
		return err
	}
	group.Go(func() error {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			go relayStream(conn.(*net.TCPConn), to)
		}
	})
	return nil
}

// relayStream passes an orderly end on as one, and anything else as a reset.
func relayStream(near *net.TCPConn, to place) {
	defer near.Close()
	conn, err := to.dial("tcp4")
	if err != nil {
		_ = near.SetLinger(0)
		return
	}
	far := conn.(*net.TCPConn)
	defer far.Close()
	carry := func(dst, src *net.TCPConn) {
		// Hiding the types keeps io.Copy from splice, which takes two more descriptors each way.
		if _, err := io.Copy(struct{ io.Writer }{dst}, struct{ io.Reader }{src}); err != nil || dst.CloseWrite() != nil {
			_, _ = near.SetLinger(0), far.SetLinger(0)
			_, _ = near.Close(), far.Close()
		}
	}
	var both sync.WaitGroup
	both.Go(func() { carry(near, far) })
	carry(far, near)
	both.Wait()
}

const (
	maxDatagram = 64 << 10
	// sessionLife is how long a sender of datagrams keeps its socket after the last one in either direction.
	sessionLife = time.Minute
)

// relayDatagrams gives each sender a socket of its own, so that replies find their way back.
func relayDatagrams(near net.PacketConn, to place) error {
	var mu sync.Mutex
	sessions := map[string]net.Conn{}
	answer := func(sender net.Addr, far net.Conn) {
		for buffer := make([]byte, maxDatagram); ; {
			n, err := far.Read(buffer)
			if err != nil {
				break
			}
			_ = far.SetReadDeadline(time.Now().Add(sessionLife))
			_, _ = near.WriteTo(buffer[:n], sender) // A datagram may be lost.
		}
		mu.Lock()
		defer mu.Unlock()
		delete(sessions, sender.String())
		far.Close()
	}
	for buffer := make([]byte, maxDatagram); ; {
		n, sender, err := near.ReadFrom(buffer)
		if err != nil {
			return err
		}
		mu.Lock()
		far := sessions[sender.String()]
		if far == nil {
			if far, err = to.dial("udp4"); err == nil {
				sessions[sender.String()] = far
				go answer(sender, far)
			}
		}
		if err == nil {
			_ = far.SetReadDeadline(time.Now().Add(sessionLife))
			_, _ = far.Write(buffer[:n])
		}
		mu.Unlock()
	}
}
