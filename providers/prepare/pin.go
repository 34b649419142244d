package prepare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// checkRuntimePin boots a guest to see what it runs on, since even a compiled program may only start another.
func (r *Installation) checkRuntimePin(ctx context.Context) error {
	pin := r.Target.SHA256.Runtime
	if pin == "" {
		return nil
	}
	if err := r.lookAtGuest(ctx); err != nil {
		return &DescribeError{fmt.Errorf("booting a guest to check sha256.runtime: %w", err)}
	}
	files, err := r.Identity()
	switch i := withHash(files, pin); {
	case err != nil && i >= 0:
		return fmt.Errorf("%w. The pin is that of the wrapper %s: move it to sha256.wrapper, and pin the program itself", err, files[i].Path)
	case err == nil && (i < 0 || files[i].Role != RoleRuntime):
		return errors.New("sha256.runtime is set, but this target has no runtime file to check, and its helper names no process that runs the guest: give the program itself as runtime")
	}
	return err
}

func (r *Installation) lookAtGuest(ctx context.Context) error {
	dir := filepath.Join(r.Client.Config.Home, "pin-check")
	alloc := providers.Allocation{ID: "pin-check", Sandbox: "pin-check", StateDir: dir + "/state", SnapshotDir: dir + "/snapshots", WorkspaceDir: dir + "/workspace"}
	attempt := func() providers.Attempt {
		return providers.Attempt{Allocation: alloc, ID: providers.OperationID(providers.NewID())}
	}
	end := func() error {
		if err := r.Client.Kill(context.WithoutCancel(ctx), attempt()); err != nil {
			return err
		}
		return remove.Tree(dir)
	}
	// A server's home outlives it, and so may the guest of a check that was cut short.
	if _, err := os.Stat(alloc.StateDir); err == nil {
		if err := end(); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(alloc.SnapshotDir, 0o700), os.MkdirAll(alloc.WorkspaceDir, 0o700), os.MkdirAll(alloc.StateDir, 0o700)); err != nil {
		return providers.OwnerHost.Own(err)
	}
	_, err := r.Client.Create(ctx, attempt(), 1, r.Spec)
	if err == nil {
		_, err = r.Client.InspectCompute(ctx, alloc, 1)
	}
	return errors.Join(err, end())
}
