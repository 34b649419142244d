package backends

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/docker"
	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd"
	"github.com/wakeproof/wakeproof/providers/helper"
)

var dockerBackend = Descriptor{
	Name:     providers.KindDocker,
	Open:     func(config providers.Config) (helper.Backend, error) { return docker.New(config) },
	Forms:    providers.FormArchive,
	Targets:  map[string]string{"docker": "provider: docker"},
	Keys:     []string{"runtime"},
	Defaults: "expect: none",
	ReadRuntime: func(text, path string) (string, error) {
		if strings.Contains(text, "://") {
			return text, nil
		}
		return "unix://" + path, nil
	},
	Find:  findDocker,
	Start: startDocker,
	Needs: func(context.Context, providers.Config) (Needs, error) {
		return Needs{Programs: []string{"dockerd", "containerd", "containerd-shim-runc-v2", "runc", "docker-init"}}, nil
	},
}

func findDocker(_ context.Context, s *Settings) error {
	if s.Runtime = cmp.Or(s.Runtime, os.Getenv("DOCKER_HOST")); s.Runtime != "" {
		_, err := docker.Connect(s.Runtime)
		return err
	}
	if err := dockerd.Available(); err != nil {
		return hostError("%v", err)
	}
	return nil
}

// startDocker starts a private daemon if none was named. The host's own is never used unasked.
func startDocker(ctx context.Context, config *providers.Config, opts Options) (stop func() error, err error) {
	if config.Runtime != "" {
		return nil, nil
	}
	daemon, err := dockerd.Start(ctx, filepath.Join(config.Home, "dockerd"))
	if err != nil {
		return nil, hostError("%v", err)
	}
	config.Runtime = daemon.Host
	if opts.OwnDaemon != nil {
		err = opts.OwnDaemon(daemon.Host)
	}
	return daemon.Close, err
}
