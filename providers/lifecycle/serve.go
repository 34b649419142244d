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
	p, err := Open(ctx, cfg, Parts{Store: db, Runtime: runtime, Directories: HostDirectories{}})
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler{p, db}.routes(), BaseContext: func(net.Listener) context.Context { return p.life },
		ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
	}
	go func() { p.end(server.Serve(listener)) }()
	if cfg.Ready != nil {
		cfg.Ready()
	}

	for p.life.Err() == nil {
		lost := lease.Wait(p.life)
		if p.life.Err() == nil {
			p.cfg.Log.Warn("the connection that holds the lease is lost; taking it again", "error", lost)
			lease = p.regain(db, lease)
		}
	}
	_ = server.Close()
	// A kick that saw the plane alive has started its worker once the lock is free.
	p.mu.Lock()
	for _, w := range p.workers {
		if w.cancelTimer != nil {
			w.cancelTimer()
		}
	}
	p.mu.Unlock()
	runtime.workers.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(p.life)
}

// regain waits out a restart of PostgreSQL, and ends the plane if another server got in first.
func (p *Controller) regain(db *store.Store, lease *store.Lease) *store.Lease {
	for lease.Release(); p.life.Err() == nil; {
		next, err := db.Acquire(p.life)
		if err == nil || errors.Is(err, ErrLeaseHeld) {
			// The lock alone does not tell: its holder may be this server's own dead session.
			if errors.Is(db.Holds(p.life, p.epoch), ErrLeaseLost) {
				p.end(ErrLeaseLost)
			}
		}
		if err == nil {
			return next
		}
		select {
		case <-p.life.Done():
		case <-time.After(p.cfg.Policy.Backoff):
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
