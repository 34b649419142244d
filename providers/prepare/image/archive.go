package image

import (
	"compress/gzip"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// archive returns the tree as a Docker archive, and its tag. The tag names the content, so a
// runtime that has loaded it once need not load it again.
func (s source) archive(ctx context.Context) (file, tag string, err error) {
	var env []string
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		env = append(env, key+"="+s.Env[key])
	}
	key := cache.Key(append([]string{layout, s.Digest}, env...)...)
	tag = "wakeproof-guest:" + key
	dir, err := cache.Entry(ctx, "archive", key, func(dir string) error {
		return writeArchive(filepath.Join(dir, "image.tar"), tag, filepath.Join(s.dir, layerFile), env)
	})
	return filepath.Join(dir, "image.tar"), tag, err
}

func writeArchive(file, tag, layerPath string, env []string) error {
	// The archive never leaves the host, and inflating is slow on an emulated CPU.
	layer, err := tarball.LayerFromFile(layerPath, tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return err
	}
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: env, Cmd: []string{"/bin/sh"}},
	})
	if err != nil {
		return err
	}
	if img, err = mutate.AppendLayers(img, layer); err != nil {
		return err
	}
	ref, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(file, ref, img)
}
