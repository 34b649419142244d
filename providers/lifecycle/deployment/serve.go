package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/prepare"
)

// Serve runs the control plane for a target until ctx ends. It supplies cfg's caller, provider,
// directory, socket and database, and the installation that was served last if cfg names none.
func (d *Deployment) Serve(ctx context.Context, target *prepare.Resolved, cfg lifecycle.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failures := make(chan error, 1)
	fail := func(err error) {
		select {
		case failures <- err:
		default:
		}
		cancel()
	}
	go func() {
		select {
		case <-d.server.Exited():
			fail(providers.Errorf(providers.ErrHost, "PostgreSQL has ended; its log is in %s", filepath.Join(d.dir, "postgres")))
		case <-ctx.Done():
		}
	}()

	// The runtime is not touched until the first call, because a refused change of provider must make none.
	installation := cmp.Or(cfg.Provider.Installation, d.record.Installation)
	var r *prepare.Installation
	attach := sync.OnceValue(func() error {
		home := filepath.Join(d.dir, "homes", string(installation))
		err := os.MkdirAll(home, 0o700)
		if err == nil {
			r, err = prepare.Open(ctx, target, helper.Process{Path: target.Helper}, installation, home, prepare.Options{})
		}
		if err != nil {
			fail(err)
		}
		return err
	})
	cfg.Caller = providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		if err := attach(); err != nil {
			return providers.Reply{}, err
		}
		req.Config = r.Client.Config
		return r.Client.Caller.Call(ctx, req)
	})
	cfg.Provider = providers.Config{Provider: target.Config.Provider, Installation: installation}
	cfg.Dir, cfg.Socket, cfg.Database = d.dir, Socket(d.dir), d.url
	ready := cfg.Ready
	cfg.Ready = func() {
		d.record.Installation = installation
		if err := d.save(); err != nil {
			fail(fmt.Errorf("recording the installation: %w", err))
		} else {
			ready()
		}
	}

	err := lifecycle.Serve(ctx, cfg)
	select {
	case err = <-failures:
	default:
	}
	if r != nil {
		err = errors.Join(err, r.Close())
	}
	return err
}
