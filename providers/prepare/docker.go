package prepare

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers/backends/docker"
	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
)

func resolveDocker(_ context.Context, r *Resolved) error {
	r.recipe.Forms = image.Archive
	if r.Config.Runtime = cmp.Or(r.Config.Runtime, os.Getenv("DOCKER_HOST")); r.Config.Runtime != "" {
		_, err := docker.Connect(r.Config.Runtime)
		return err
	}
	if err := dockerd.Available(); err != nil {
		return hostError("%v", err)
	}
	return nil
}

// startDocker starts a private daemon if none was named. The host's own is never used unasked.
func startDocker(ctx context.Context, r *Installation, opts Options) error {
	config := &r.Client.Config
	if config.Runtime != "" {
		return nil
	}
	daemon, err := dockerd.Start(ctx, filepath.Join(config.Home, "dockerd"))
	if err != nil {
		return hostError("%v", err)
	}
	config.Runtime, r.closers = daemon.Host, append(r.closers, daemon.Close)
	if opts.OwnDaemon == nil {
		return nil
	}
	return opts.OwnDaemon(daemon.Host)
}
