// Package docker runs sandboxes as Docker containers. It declares no suspension. It talks to one
// local daemon, in which it loads the guest image and touches only containers that carry its labels.
package docker

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// The labels of every container.
const (
	LabelInstallation = "wakeproof.installation"
	LabelSandbox      = "wakeproof.sandbox"
	LabelAllocation   = "wakeproof.allocation"
	LabelGeneration   = "wakeproof.generation"
)

// Backend implements helper.Backend.
type Backend struct {
	client *client.Client
}

// New returns the backend for the daemon at config.Runtime. It makes no call yet.
func New(config providers.Config) (*Backend, error) {
	c, err := Connect(config.Runtime)
	if err != nil {
		return nil, providers.Errorf(providers.ErrBadRequest, "%v", err)
	}
	return &Backend{client: c}, nil
}

// Connect returns a client of the daemon at a Unix socket, given as a path or a unix:// address.
func Connect(address string) (*client.Client, error) {
	path := strings.TrimPrefix(address, "unix://")
	if !filepath.IsAbs(path) {
		return nil, fmt.Errorf("the Docker daemon must be on this host, to mount the workspace: its address is %q, not a socket such as unix:///run/docker.sock", address)
	}
	return client.NewClientWithOpts(client.WithHost("unix://"+path), client.WithAPIVersionNegotiation())
}

// Describe implements helper.Backend.
func (b *Backend) Describe(ctx context.Context) (providers.Description, error) {
	version, err := b.client.ServerVersion(ctx)
	if err != nil {
		return providers.Description{}, providers.Errorf(providers.ErrHost, "%v", err)
	}
	return providers.Description{
		RuntimeName:    "docker",
		RuntimeVersion: version.Version,
		Virtualization: providers.VirtualizationNone,
		Capabilities:   providers.Capabilities{Workspace: providers.WorkspaceDirectory},
	}, nil
}

// Boot implements helper.Backend.
func (b *Backend) Boot(ctx context.Context, c helper.Ref) error {
	id, err := b.create(ctx, c, c.Name(), []string{providers.GuestBinary, "agent"})
	if err != nil {
		return err
	}
	return owned(b.client.ContainerStart(ctx, id, container.StartOptions{}), providers.OwnerRuntime)
}

// Inspect implements helper.Backend.
func (b *Backend) Inspect(ctx context.Context, c helper.Ref) (providers.Compute, error) {
	compute := providers.Compute{Generation: c.Generation, State: providers.StateAbsent}
	found, err := b.find(ctx, c, c.Name())
	if err != nil || found == nil || !found.State.Running {
		return compute, err
	}
	compute.State, compute.PIDs = providers.StateRunning, []int{found.State.Pid}
	if found.State.Paused {
		compute.State = providers.StatePaused
	}
	return compute, nil
}

// Remove implements helper.Backend.
func (b *Backend) Remove(ctx context.Context, c helper.Ref) error {
	if err := b.remove(ctx, c, c.Name()); err != nil {
		return err
	}
	return b.returnWorkspace(ctx, c)
}

func labels(c helper.Ref) map[string]string {
	return map[string]string{
		LabelInstallation: string(c.Installation),
		LabelSandbox:      string(c.Allocation.Sandbox),
		LabelAllocation:   string(c.Allocation.ID),
		LabelGeneration:   strconv.FormatInt(int64(c.Generation), 10),
	}
}

// find returns nil if no container has the name, and refuses one that is not c's.
func (b *Backend) find(ctx context.Context, c helper.Ref, name string) (*container.InspectResponse, error) {
	found, err := b.client.ContainerInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, owned(err, providers.OwnerRuntime)
	}
	for label, want := range labels(c) {
		if got := found.Config.Labels[label]; got != want {
			return nil, providers.Errorf(providers.ErrNotOwner, "container %s has the label %s=%q, not %q", name, label, got, want)
		}
	}
	return &found, nil
}

func (b *Backend) remove(ctx context.Context, c helper.Ref, name string) error {
	found, err := b.find(ctx, c, name)
	if err != nil || found == nil {
		return err
	}
	err = b.client.ContainerRemove(ctx, found.ID, container.RemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) {
		// The daemon is still carrying out the request of a helper that died.
		_, err = b.wait(ctx, found.ID, container.WaitConditionRemoved)
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return owned(err, providers.OwnerRuntime)
}

func (b *Backend) wait(ctx context.Context, id string, until container.WaitCondition) (exitCode int64, err error) {
	ended, failed := b.client.ContainerWait(ctx, id, until)
	select {
	case end := <-ended:
		if end.Error != nil {
			return 0, fmt.Errorf("waiting for container %.12s: %s", id, end.Error.Message)
		}
		return end.StatusCode, nil
	case err := <-failed:
		return 0, err
	}
}
