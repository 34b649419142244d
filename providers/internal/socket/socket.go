// Package socket reaches Unix sockets however deep their directory is. A socket's address is limited
// to 107 bytes, so it goes through a descriptor of the directory.
package socket

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// Address returns a short name for path, which holds in this process until release is called.
func Address(path string) (address string, release func(), err error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)), func() { dir.Close() }, nil
}

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	address, release, err := Address(path)
	if err != nil {
		return nil, err
	}
	defer release()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return conn, nil
}
