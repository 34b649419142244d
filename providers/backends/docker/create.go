package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/client"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// create makes a container with no network, loading the image first if the daemon lacks it.
func (b *Backend) create(ctx context.Context, c helper.Ref, name string, argv []string) (id string, err error) {
	config := &container.Config{
		Image:       c.Spec.Image.Tag,
		Entrypoint:  argv,
		User:        "0:0",
		Labels:      labels(c),
		StopSignal:  "SIGKILL", // A daemon that shuts down has nothing to wait for.
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}
	for key, value := range c.Spec.Env {
		config.Env = append(config.Env, key+"="+value)
	}
	host := &container.HostConfig{
		NetworkMode: "none",
		Mounts:      []mount.Mount{{Type: mount.TypeBind, Source: c.Allocation.WorkspaceDir, Target: providers.GuestWorkspace}},
		Resources:   container.Resources{Memory: int64(c.Spec.MemoryMiB) << 20, NanoCPUs: int64(c.Spec.CPUs) * 1e9},
	}
	made, err := b.client.ContainerCreate(ctx, config, host, nil, nil, name)
	if errdefs.IsNotFound(err) {
		if err := b.load(ctx, c.Spec.Image.Archive); err != nil {
			return "", owned(fmt.Errorf("loading %s: %w", c.Spec.Image.Archive, err), providers.OwnerWakeproof)
		}
		made, err = b.client.ContainerCreate(ctx, config, host, nil, nil, name)
	}
	return made.ID, owned(err, providers.OwnerRuntime)
}

// owned gives an error of the daemon its owner, which is usual unless the error says otherwise.
func owned(err error, usual providers.Owner) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "no space left on device"):
		return providers.OwnerHost.Own(err)
	case errdefs.IsInvalidArgument(err):
		return providers.OwnerWakeproof.Own(err)
	default:
		return usual.Own(err)
	}
}

func (b *Backend) load(ctx context.Context, path string) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	response, err := b.client.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// A failure comes as a message in a response that began with success.
	for messages := json.NewDecoder(response.Body); ; {
		var message struct{ ErrorDetail struct{ Message string } }
		switch err := messages.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.ErrorDetail.Message != "":
			return errors.New(message.ErrorDetail.Message)
		}
	}
}
