package guestinit

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// networkSetting is a variable from the kernel's command line: the guest's address, a comma, and that
// of its name server. Without it the guest has no network card.
const networkSetting = "WAKEPROOF_NETWORK"

// needless spares a guest without a network the time that its drivers take to load.
func needless(module string) bool {
	return os.Getenv(networkSetting) == "" && (strings.HasSuffix(module, "failover.ko") || strings.HasSuffix(module, "virtio_net.ko"))
}

func raiseNetwork() error {
	guest, nameServer, given := strings.Cut(os.Getenv(networkSetting), ",")
	if err := raise("lo", netip.Addr{}); err != nil || !given {
		return err
	}
	address, err := netip.ParseAddr(guest)
	if err != nil {
		return err
	}
	if err := raise("eth0", address); err != nil {
		return fmt.Errorf("setting up eth0, for which the kernel needs virtio_net: %w", err)
	}
	_ = os.Remove("/etc/resolv.conf") // An image may have none, or a link that leads nowhere.
	return errors.Join(os.Unsetenv(networkSetting), os.MkdirAll("/etc", 0o755), os.WriteFile("/etc/resolv.conf", []byte("nameserver "+nameServer+"\n"), 0o644))
}

// raise gives an interface its address, if that is valid, with the mask of its class.
func raise(name string, address netip.Addr) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	if address.IsValid() {
		if err := errors.Join(request.SetInet4Addr(address.AsSlice()), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request)); err != nil {
			return err
		}
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
