// Package dockertest gives a test a Docker daemon.
package dockertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd"
)

// Host returns DOCKER_HOST if it is set, or else the address of a private daemon that ends with the test.
func Host(t testing.TB) string {
	t.Helper()
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		return host
	}
	daemon, err := dockerd.Start(t.Context(), filepath.Join(t.TempDir(), "dockerd"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := daemon.Close(); err != nil {
			t.Error(err)
		}
	})
	return daemon.Host
}
