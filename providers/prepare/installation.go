package prepare

import (
	"context"
	"errors"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/host/kvm"
)

// Installation is one installation of a target, ready for calls.
type Installation struct {
	*Resolved
	// Client calls the helper. Its Config is the complete one.
	Client      providers.Client
	Description providers.Description

	watch *runtimeWatch
	stop  func() error
}

// Options say what a run accepts of the host.
type Options = backends.Options

// DescribeError says that the helper failed one of its very first calls.
type DescribeError struct{ Cause error }

func (e *DescribeError) Error() string { return e.Cause.Error() }
func (e *DescribeError) Unwrap() error { return e.Cause }

// Open starts what the installation needs in its home, and asks the helper what it can do.
// The Installation is valid along with a *DescribeError, and is then to be closed as usual.
func Open(ctx context.Context, resolved *Resolved, caller providers.Caller, id providers.InstallationID, home string, opts Options) (*Installation, error) {
	r := &Installation{Resolved: resolved, watch: newRuntimeWatch()}
	r.Client = providers.Client{Caller: r.watched(caller), Config: r.Config, Timeout: r.Target.Timeout}
	r.Client.Config.Installation, r.Client.Config.Home = id, home
	var err error
	if start := r.Target.Backend().Start; start != nil {
		r.stop, err = start(ctx, &r.Client.Config, opts)
	}
	if err == nil {
		if r.Description, err = r.Client.Describe(ctx); err != nil && !errors.Is(err, providers.ErrHost) && ctx.Err() == nil {
			return r, &DescribeError{err}
		}
	}
	if err == nil {
		err = r.checkVirtualization(opts)
	}
	if err == nil {
		if err = r.checkRuntimePin(ctx); errors.As(err, new(*DescribeError)) {
			return r, err
		}
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Installation) watched(next providers.Caller) providers.Caller {
	return providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		return r.watch.call(ctx, next, req)
	})
}

// Through returns the same installation with another way to its helper. Closing it stops nothing.
func (r *Installation) Through(caller providers.Caller) *Installation {
	same := *r
	same.Client.Caller, same.stop = r.watched(caller), nil
	return &same
}

func (r *Installation) checkVirtualization(opts Options) error {
	claimed := r.Description.Virtualization
	if claimed == providers.VirtualizationKVM && !opts.StandIn {
		if err := kvm.Check(); err != nil {
			return hostError("%v. This target needs it: run the command under `wakeproof lab --`", err)
		}
	}
	switch {
	case opts.RequireKVM && claimed != providers.VirtualizationKVM:
		return hostError("--require-kvm was given, but this target's virtualization is %q", claimed)
	case opts.RequireKVM && emulation.CPU():
		return hostError("--require-kvm was given, but this host's CPU is emulated")
	}
	return nil
}

// Close stops what Open started. Sandboxes are for their owners to remove.
func (r *Installation) Close() error {
	stop := r.stop
	if r.stop = nil; stop == nil {
		return nil
	}
	return stop()
}
