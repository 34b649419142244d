package prepare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// checkRuntimePin boots a guest to see what it runs on, since even a compiled program may only start another.
func (r *Installation) checkRuntimePin(ctx context.Context) error {
	pin := r.Target.SHA256.Runtime
	if pin == "" {
		return nil
	}
	if err := r.LookAtGuest(ctx); err != nil {
		return &DescribeError{fmt.Errorf("booting a guest to check sha256.runtime: %w", err)}
	}
	files, _ := r.Identity() // One guest cannot differ from itself.
	find := func(role string) File {
		return append(slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Role != role }), File{})[0]
	}
	runtime, wrapper := find(RoleRuntime), find(RoleWrapper)
	switch {
	case runtime.SHA256 == pin:
		return nil
	case runtime.SHA256 == "":
		return errors.New("sha256.runtime is set, but the helper names no process that the guest runs on: give the program itself as runtime")
	case wrapper.SHA256 == pin:
		return fmt.Errorf("sha256.runtime is the hash of %s, which only starts %s: move it to sha256.wrapper, and pin that program, which has %s", wrapper.Path, runtime.Path, runtime.SHA256)
	}
	return fmt.Errorf("sha256.runtime is %s, but guests run on %s, which has %s", pin, runtime.Path, runtime.SHA256)
}

// LookAtGuest boots a guest and removes it, so that Identity knows what guests run on.
func (r *Installation) LookAtGuest(ctx context.Context) error {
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
