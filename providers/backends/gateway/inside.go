package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// inside is the relay's handle on the process in the namespace. Only root could enter there and come
// back, but a socket stays in the namespace where it was made: so that process hands out sockets.
type inside struct {
	mu      sync.Mutex
	channel int
}

// guestNamespace is the one request that is not a socket's type.
const guestNamespace = 0

func startInside(p plan, complaints *os.File) (*inside, Gateway, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, Gateway{}, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "channel")
	defer theirs.Close()
	cmd := p.command(insideName, theirs, complaints)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		// The user stays who they are, so the runtime that enters later gains no capability.
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN},
		}
	}
	if err := cmd.Start(); err != nil {
		return nil, Gateway{}, fmt.Errorf("making a network namespace: %w. %s", err, rightsHint)
	}
	return &inside{channel: pair[0]}, Gateway{PID: cmd.Process.Pid}, nil
}

const rightsHint = "It takes root or unprivileged user namespaces, which AppArmor restricts on Ubuntu 24.04: see docs/install.md"

var errInsideEnded = errors.New("the process in the namespace has ended")

// ask returns a descriptor from inside.
func (in *inside) ask(request byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if unix.Send(in.channel, []byte{request}, unix.MSG_NOSIGNAL) != nil {
		return 0, errInsideEnded
	}
	rights := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := unix.Recvmsg(in.channel, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil || n == 0 {
		return 0, errInsideEnded
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return 0, errors.Join(err, unix.EMFILE)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}

// move is a Control function of package net. It swaps a new socket for one from inside.
func (in *inside) move(network, _ string, raw syscall.RawConn) error {
	kind := byte(unix.SOCK_STREAM)
	if network == "udp4" {
		kind = unix.SOCK_DGRAM
	}
	theirs, err := in.ask(kind)
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	return errors.Join(raw.Control(func(fd uintptr) { err = unix.Dup3(theirs, int(fd), unix.O_CLOEXEC) }), err)
}

// serveInside sets the namespace up, and hands out descriptors until the relay has gone.
func serveInside(p plan, relay, complaints *os.File) error {
	if err := raise("lo"); err != nil {
		return fmt.Errorf("raising the loopback: %w. %s", err, rightsHint)
	}
	// The name server's port is bound by the relay, which has no rights here. A container may have made
	// the setting read-only, but there the relay is root.
	if os.Geteuid() != 0 {
		if err := os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0); err != nil {
			return err
		}
	}
	namespace := "/proc/self/ns/net"
	if p.Link == Ethernet {
		var err error
		if namespace, err = addEthernet(); err != nil {
			return fmt.Errorf("making a veth pair: %w", err)
		}
	}
	complaints.Close()
	for request := make([]byte, 1); ; {
		if _, err := relay.Read(request); err != nil {
			return err
		}
		var fd int
		var err error
		if request[0] == guestNamespace {
			fd, err = unix.Open(namespace, unix.O_RDONLY, 0)
		} else {
			fd, err = unix.Socket(unix.AF_INET, int(request[0])|unix.SOCK_NONBLOCK, 0)
		}
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Sendmsg(int(relay.Fd()), request, unix.UnixRights(fd), nil, 0), unix.Close(fd)); err != nil {
			return err
		}
	}
}

// addEthernet makes the guest's namespace, and returns its path. Every compute gets the same hardware
// addresses, which a restored guest remembers.
func addEthernet() (namespace string, err error) {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		namespace = fmt.Sprintf("/proc/self/task/%d/ns/net", unix.Gettid())
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			done <- err
			return
		}
		done <- errors.Join(
			netlink.LinkAdd(&netlink.Veth{
				LinkAttrs: netlink.LinkAttrs{Name: "eth0", HardwareAddr: net.HardwareAddr{2, 0, 10, 0, 2, 15}, TxQLen: -1},
				PeerName:  "guest", PeerHardwareAddr: net.HardwareAddr{2, 0, 10, 0, 2, 2}, PeerNamespace: netlink.NsPid(os.Getpid()), PeerTxQLen: -1,
			}),
			raise("lo"), raise("eth0", GuestAddress),
		)
		select {} // The thread holds the namespace.
	}()
	if err := <-done; err != nil {
		return "", err
	}
	return namespace, raise("guest", HostAddress)
}

func raise(name string, addresses ...netip.Addr) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(24, 32)}}); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}
