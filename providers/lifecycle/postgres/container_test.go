package postgres_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/wakeproof/wakeproof/providers/backends/docker/dockerd/dockertest"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
)

// installedServer packs the host's PostgreSQL as a root file system, so that nothing is pulled.
func installedServer(t *testing.T, bin string) io.Reader {
	root := tree.New()
	mirror := func(path string) {
		if err := root.Mirror(path); err != nil {
			t.Fatal(err)
		}
	}
	for _, program := range []string{bin + "/initdb", bin + "/postgres", "/bin/sh", "/bin/rm", "/bin/mv"} {
		linkage := must(tree.Link(t.Context(), program))(t)
		for _, path := range append(linkage.Libraries, linkage.Loader, program) {
			mirror(path)
		}
	}
	version := filepath.Dir(bin)
	mirror(version + "/lib/plpgsql.so")
	mirror(version + "/lib/dict_snowball.so")
	for _, dir := range []string{"/usr/share/postgresql/" + filepath.Base(version), "/usr/share/zoneinfo/Etc"} {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				mirror(path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	var archive bytes.Buffer
	if err := root.WriteTar(&archive); err != nil {
		t.Fatal(err)
	}
	return &archive
}

func TestContainerKeepsData(t *testing.T) {
	tag := "wakeproof-test-" + strings.ToLower(rand.Text())
	t.Setenv("DOCKER_HOST", dockertest.Host(t))
	t.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true") // Its image would have to be pulled.
	t.Setenv(postgres.ImageVariable, tag)

	docker := must(client.New(client.FromEnv))(t)
	defer docker.Close()
	bin := must(postgres.BinDir())(t)
	imported := must(docker.ImageImport(t.Context(), client.ImageImportSource{Source: installedServer(t, bin), SourceName: "-"}, tag,
		client.ImageImportOptions{Changes: []string{"ENV PATH=" + bin + ":/bin"}}))(t)
	must(io.Copy(io.Discard, imported))(t)
	imported.Close()

	keepsData(t, postgres.Container)

	// A daemon refuses to remove an image that a container still uses.
	must(docker.ImageRemove(t.Context(), tag, client.ImageRemoveOptions{}))(t)
}
