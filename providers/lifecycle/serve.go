package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers/internal/socket"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Serve runs a control plane and its API until ctx ends, and then returns nil. Guests outlive it.
func Serve(ctx context.Context, cfg Config) (err error) {
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return err
	}
	db, err := store.Open(ctx, cfg.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	lease, err := db.Acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { lease.Release() }()
	if err := db.Migrate(ctx); err != nil {
		return err
	}
	listener, unlisten, err := listen(cfg.Socket)
	if err != nil {
		return err
	}
	defer unlisten()

	runtime := new(hostRuntime)
	c, err := Open(ctx, cfg, Parts{Store: db, Runtime: runtime, Directories: HostDirectories{}})
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler{c, db}.routes(), BaseContext: func(net.Listener) context.Context { return c.life },
		ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
	}
	go func() { c.end(server.Serve(listener)) }()
	if cfg.Ready != nil {
		cfg.Ready()
	}

	for c.life.Err() == nil {
		lost := lease.Wait(c.life)
		if c.life.Err() == nil {
			c.cfg.Log.Warn("the connection that holds the lease is lost; taking it again", "error", lost)
			lease = c.regain(db, lease)
		}
	}
	_ = server.Close()
	// A kick that saw the controller alive has started its worker once the lock is free.
	c.mu.Lock()
	for _, w := range c.workers {
		if w.cancelTimer != nil {
			w.cancelTimer()
		}
	}
	for _, t := range c.tracked {
		t.cancelExpiry()
	}
	c.mu.Unlock()
	runtime.workers.Wait()
	c.monitor.watches.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(c.life)
}

// regain waits out a restart of PostgreSQL, and ends the controller if another server got in first.
func (c *Controller) regain(db *store.Store, lease *store.Lease) *store.Lease {
	for lease.Release(); c.life.Err() == nil; {
		next, err := db.Acquire(c.life)
		if err == nil || errors.Is(err, ErrLeaseHeld) {
			// The lock alone does not tell: its holder may be this server's own dead session.
			if errors.Is(db.Holds(c.life, c.epoch), ErrLeaseLost) {
				c.end(ErrLeaseLost)
			}
		}
		if err == nil {
			return next
		}
		select {
		case <-c.life.Done():
		case <-time.After(c.cfg.Policy.Backoff):
		}
	}
	return lease
}

// listen makes a socket that only this user can reach.
func listen(path string) (_ net.Listener, unlisten func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, nil, err
	}
	address, release, err := socket.Address(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			release()
			err = fmt.Errorf("listening on %s: %w", path, err)
		}
	}()
	if conn, err := net.Dial("unix", address); err == nil {
		conn.Close()
		return nil, nil, errors.New("another server answers there")
	}
	if info, err := os.Lstat(address); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, nil, errors.New("it exists, and is not a socket")
	}
	_ = os.Remove(address)
	// Linux gives the file the mode of the unbound socket, so there is no moment at which others can connect.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmod error
		err := raw.Control(func(fd uintptr) { chmod = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmod)
	}}
	listener, err := config.Listen(context.Background(), "unix", address)
	if err != nil {
		return nil, nil, err
	}
	return listener, func() { listener.Close(); release() }, nil
}
