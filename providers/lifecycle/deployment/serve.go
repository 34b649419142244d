package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/bridge"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
)

// Options say what to serve.
type Options struct {
	// Dir is the data directory, as an absolute path.
	Dir    string
	Target target.Target
	// Programs are host programs to add to the guest image.
	Programs []string
	// Database is a postgres.Options.Source. It and Installation default to those of the last start.
	Database     string
	Installation providers.InstallationID
	Maintenance  lifecycle.Maintenance
	// Policy takes its Timeout from the target.
	Policy lifecycle.Policy
	Log    *slog.Logger
	// Ready is called once the socket answers.
	Ready func(providers.InstallationID)
}

func (o Options) validate() error {
	if !regexp.MustCompile(`^[a-z0-9-]{0,64}$`).MatchString(string(o.Installation)) {
		return fmt.Errorf("an installation's name is at most 64 characters of a-z, 0-9 and '-', not %.80q", o.Installation)
	}
	return cmp.Or(o.Maintenance.Validate(), o.Policy.Validate(), postgres.CheckSource(o.Database))
}

// Serve runs the control plane until ctx ends. An error that has no owner is a mistake in the options.
func Serve(ctx context.Context, opts Options) (err error) {
	opts.Policy.Timeout = opts.Target.Timeout
	if err := opts.validate(); err != nil {
		return err
	}
	resolve := sync.OnceValues(func() (*prepare.Resolved, error) {
		resolved, err := prepare.Resolve(ctx, opts.Target)
		if err == nil {
			resolved.Spec, err = resolved.SpecWith(ctx, opts.Programs...)
		}
		return resolved, err
	})
	// A target that cannot work makes no new directory.
	if _, err := os.Stat(filepath.Join(opts.Dir, recordName)); err != nil {
		if _, err := resolve(); err != nil {
			return err
		}
	}
	d := &deployment{dir: opts.Dir, log: opts.Log, images: images{dir: filepath.Join(opts.Dir, "images"), kept: map[string]string{}}}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := d.open(ctx, opts.Database); errors.Is(err, lifecycle.ErrLeaseHeld) {
		return err
	} else if err != nil {
		return providers.OwnerHost.Own(err)
	}
	if err := d.images.rescue(ctx, filepath.Join(d.dir, "state")); err != nil {
		return err
	}
	resolved, err := resolve()
	if err != nil {
		return err
	}
	return d.serve(ctx, resolved, opts)
}

func (d *deployment) serve(parent context.Context, resolved *prepare.Resolved, opts Options) error {
	guest, err := d.images.keep(parent, store.Guest{Spec: resolved.Spec, Firmware: resolved.Config.Firmware})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	inPlace := d.guard(ctx, fail)

	// The runtime is not touched until the first call, because a refused change of provider must make none.
	installation := cmp.Or(opts.Installation, d.record.Installation)
	var runtime *prepare.Installation
	attach := sync.OnceValue(func() error {
		home := filepath.Join(d.dir, "homes", string(d.marked(installation)))
		err := os.MkdirAll(home, 0o700)
		if err == nil {
			runtime, err = prepare.Open(ctx, resolved, bridge.To(helper.Process{Path: resolved.Helper}), d.marked(installation), home, prepare.Options{})
		}
		if err != nil {
			fail(err)
		}
		return err
	})
	err = lifecycle.Serve(ctx, lifecycle.Config{
		Caller: providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
			if err := inPlace(); err != nil {
				return providers.Reply{}, err
			}
			if err := attach(); err != nil {
				return providers.Reply{}, err
			}
			firmware := req.Config.Firmware
			req.Config = runtime.Client.Config
			req.Config.Firmware = firmware
			reply, err := runtime.Client.Caller.Call(ctx, req)
			return reply, cmp.Or(inPlace(), err)
		}),
		Provider: providers.Config{Provider: resolved.Config.Provider, Installation: installation, Firmware: guest.Firmware},
		Spec:     guest.Spec, Dir: d.dir, Socket: Socket(d.dir), Database: d.db.URL,
		Maintenance: opts.Maintenance, Policy: opts.Policy, Log: d.log,
		Fenced: func(epoch store.Epoch) error {
			d.record.Epoch = epoch
			return d.save()
		},
		Revise: func(ctx context.Context, sandboxes []store.Sandbox, commit func(lifecycle.Revision) error) error {
			d.record.Installation, guest.Spec.Env = installation, nil
			return relocation{d, runtime.Client.Config, guest}.all(ctx, sandboxes, commit)
		},
		Retain: func(guests []store.Guest) {
			if err := d.images.retain(guests); err != nil {
				d.log.Warn("an image that nothing uses could not be removed", "error", err)
			}
		},
		Ready: func() { opts.Ready(installation) },
	})
	if parent.Err() == nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	if runtime != nil {
		err = errors.Join(err, runtime.Close())
	}
	return err
}

// guard ends the server if its PostgreSQL ends or its directory is moved. Under the old paths every
// guest would look gone. inPlace looks at once.
func (d *deployment) guard(ctx context.Context, fail context.CancelCauseFunc) (inPlace func() error) {
	served, _ := os.Stat(d.dir)
	inPlace = func() error {
		if now, _ := os.Stat(d.dir); !os.SameFile(served, now) {
			fail(providers.OwnerHost.Errorf("%s was moved or removed while it was served: serve it again where it is now", d.dir))
			return context.Cause(ctx)
		}
		return nil
	}
	go func() {
		for tick := time.Tick(time.Second); inPlace() == nil; {
			select {
			case <-tick:
			case <-d.server.Exited():
				fail(providers.OwnerHost.Errorf("PostgreSQL has ended; its log is in %s", filepath.Join(d.dir, "postgres")))
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return inPlace
}
