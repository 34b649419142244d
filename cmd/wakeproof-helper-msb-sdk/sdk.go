package main

import (
	"context"
	"errors"

	msb "github.com/superradcompany/microsandbox/sdk/go"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox"
)

// sdk implements microsandbox.Native, in a process that has entered the home.
type sdk struct{ home microsandbox.Home }

// Probe asks the runtime itself, because the SDK knows only its own version.
func (s sdk) Probe(ctx context.Context) (microsandbox.Release, error) {
	if _, err := msb.ResolveRuntime(msb.RuntimeConfig{}); err != nil {
		return microsandbox.Release{}, classify(err)
	}
	release, err := microsandbox.CLI{Home: s.home}.Probe(ctx)
	release.Name += " through the Go SDK " + msb.SDKVersion()
	return release, err
}

func (sdk) LoadImage(ctx context.Context, archive string) error {
	_, err := msb.Image.Load(ctx, archive)
	return classify(err)
}

func mounts(m microsandbox.Machine) map[string]msb.MountConfig {
	return map[string]msb.MountConfig{providers.GuestWorkspace: msb.Mount.Bind(m.Workspace, msb.MountOptions{})}
}

func (s sdk) Create(ctx context.Context, m microsandbox.Machine) error {
	if err := setenv(m.HostEnv); err != nil {
		return err
	}
	sandbox, err := msb.CreateSandbox(ctx, m.Name, msb.WithDetached(),
		msb.WithImage(m.Image), msb.WithPullPolicy(msb.PullPolicyNever), msb.WithRootDisk(msb.RootDisk.Managed(microsandbox.RootDiskMiB)),
		msb.WithMemory(uint32(m.MemoryMiB)), msb.WithCPUs(uint8(m.CPUs)), msb.WithNetwork(msb.NetworkPolicy.None()), msb.WithMounts(mounts(m)))
	if err != nil {
		return s.launchError(err)
	}
	return classify(sandbox.Close())
}

func (s sdk) Restore(ctx context.Context, snapshot string, m microsandbox.Machine, mode providers.RestoreMode) error {
	if err := setenv(m.HostEnv); err != nil {
		return err
	}
	sandbox, err := msb.RestoreSandbox(ctx, snapshot, m.Name, msb.WithRestoreConfig(msb.RestoreConfig{
		MemoryMiB: new(uint32(m.MemoryMiB)), CPUs: new(uint8(m.CPUs)), PullPolicy: msb.PullPolicyNever,
		NetworkPolicy: msb.NetworkPolicy.None(), Volumes: mounts(m), CowMemory: mode == providers.RestoreForked,
	}))
	if err != nil {
		return s.launchError(err)
	}
	return classify(sandbox.Close())
}

// with lends a handle that does not own the machine, so that closing it stops nothing.
func with(ctx context.Context, name string, do func(*msb.Sandbox) error) error {
	sandbox, err := msb.GetSandbox(ctx, name)
	if err != nil {
		return classify(err)
	}
	return classify(errors.Join(do(sandbox), sandbox.Close()))
}

func (sdk) Status(ctx context.Context, name string) (string, error) {
	var status msb.SandboxStatus
	err := with(ctx, name, func(sandbox *msb.Sandbox) (err error) {
		status, err = sandbox.Status(ctx)
		return err
	})
	return string(status), err
}

func (sdk) Pause(ctx context.Context, name string) error {
	return with(ctx, name, func(sandbox *msb.Sandbox) error { return sandbox.Pause(ctx) })
}

func (sdk) Resume(ctx context.Context, name string) error {
	return with(ctx, name, func(sandbox *msb.Sandbox) error { return sandbox.Resume(ctx) })
}

func (sdk) Compact(ctx context.Context, name string) error {
	return with(ctx, name, func(sandbox *msb.Sandbox) error {
		_, err := sandbox.Compact(ctx, msb.DiskCompactionOptions{})
		return err
	})
}

func (sdk) Remove(ctx context.Context, name string) error {
	return with(ctx, name, func(sandbox *msb.Sandbox) error { return sandbox.Destroy(ctx, msb.WithDestroyForce()) })
}

func (sdk) Capture(ctx context.Context, name, dir string, integrity bool) error {
	_, err := msb.CreateSnapshot(ctx, msb.SnapshotCreateOptions{
		FromSandbox: name, DestDir: dir, Group: microsandbox.Group, Full: true, RecordIntegrity: integrity,
	})
	return classify(err)
}

func (sdk) Verify(ctx context.Context, snapshot string) error {
	opened, err := msb.OpenSnapshot(ctx, snapshot)
	if err == nil {
		_, err = opened.Verify(ctx)
	}
	return classify(err)
}

func (sdk) RemoveSnapshot(ctx context.Context, snapshot string) error {
	const force = true
	return classify(msb.RemoveSnapshot(ctx, snapshot, force))
}
