package docker_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/docker"
	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd/dockertest"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestBackend covers what the provider-contract scenario cannot see from outside.
func TestBackend(t *testing.T) {
	ctx, host := t.Context(), dockertest.Host(t)
	built, err := image.Build(ctx, image.Recipe{Guest: testkit.Binary(t, "wakeproof-guest"), Forms: providers.FormArchive})
	must(t, err)
	b, err := docker.New(providers.Config{Runtime: host})
	must(t, err)
	workspace := t.TempDir()
	const user = 4321
	must(t, os.Chown(workspace, user, user))
	ref := helper.Ref{
		Installation: providers.InstallationID(workspace), Generation: 1,
		Allocation: providers.Allocation{ID: "a", Sandbox: "s", WorkspaceDir: workspace},
		Spec:       providers.Spec{MemoryMiB: 128, CPUs: 1, Image: built.Image},
	}
	must(t, b.Boot(ctx, ref))

	stranger := ref
	stranger.Allocation.Sandbox = "another"
	_, inspectErr := b.Inspect(ctx, stranger)
	_, execErr := b.Exec(ctx, stranger, providers.Command{Argv: []string{"true"}})
	for _, err := range []error{inspectErr, execErr, b.Remove(ctx, stranger)} {
		if !errors.Is(err, providers.ErrNotOwner) {
			t.Errorf("a call on a container with other labels returned %v", err)
		}
	}

	// The command ignores its input, which must not cost it its result.
	got, err := b.Exec(ctx, ref, providers.Command{
		Argv:  []string{"sh", "-c", "cd /workspace && mkdir -p a/b && echo kept >a/b/file && ln -s /etc/passwd a/link && chmod 0 a/b && echo done"},
		Stdin: make([]byte, 4<<20),
	})
	if err != nil || string(got.Stdout) != "done\n" {
		t.Errorf("writing the workspace: %+v, %v", got, err)
	}
	must(t, b.Remove(ctx, ref))
	must(t, b.Remove(ctx, ref))

	if data, err := os.ReadFile(filepath.Join(workspace, "a/b/file")); string(data) != "kept\n" {
		t.Errorf("the workspace holds %q, %v", data, err)
	}
	must(t, filepath.WalkDir(workspace, func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		if uid := info.Sys().(*syscall.Stat_t).Uid; uid != user || info.IsDir() && info.Mode()&0o700 != 0o700 {
			t.Errorf("%s has owner %d and mode %s: the workspace's owner cannot remove it", path, uid, info.Mode())
		}
		return nil
	}))
	client, err := docker.Connect(host)
	must(t, err)
	left, err := client.ContainerList(ctx, container.ListOptions{
		All: true, Filters: filters.NewArgs(filters.Arg("label", docker.LabelInstallation+"="+workspace)),
	})
	if err != nil || len(left) > 0 {
		t.Errorf("containers left: %v, %v", left, err)
	}
}

func TestADaemonThatCannotBeUsed(t *testing.T) {
	if _, err := docker.New(providers.Config{Runtime: "tcp://127.0.0.1:1"}); err == nil || !strings.Contains(err.Error(), "must be on this host") {
		t.Errorf("a TCP address gave %v", err)
	}
	b, err := docker.New(providers.Config{Runtime: filepath.Join(t.TempDir(), "none.sock")})
	must(t, err)
	if _, err := b.Describe(t.Context()); !errors.Is(err, providers.ErrHost) {
		t.Errorf("a missing daemon gave %v", err)
	}
}
