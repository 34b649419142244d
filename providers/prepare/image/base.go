package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
)

var platform = v1.Platform{OS: "linux", Architecture: "amd64"}

// maxBase bounds a user's image once it is decompressed.
const maxBase = 64 << 30

// applyBase adds the user's archive to files and env. The layers are decompressed into spool.
func applyBase(ctx context.Context, archive string, spool *os.File, files *tree.Tree, env map[string]string) error {
	scratch := spool.Name() + ".d"
	defer remove.Tree(scratch)
	img, err := openBase(archive, scratch)
	if err != nil {
		return err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return err
	}
	if got := config.Platform(); got != nil && !got.Satisfies(platform) {
		return fmt.Errorf("it is for %q, and guests are %s", got, platform)
	}
	for _, setting := range config.Config.Env {
		key, value, _ := strings.Cut(setting, "=")
		env[key] = value
	}
	layers, err := img.Layers()
	if err != nil {
		return err
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		return fmt.Errorf("it has %d layers, and its configuration lists %d", len(layers), len(config.RootFS.DiffIDs))
	}
	var offset int64
	for i, layer := range layers {
		size, err := spoolLayer(spool, layer, config.RootFS.DiffIDs[i], maxBase-offset)
		if err == nil {
			err = errors.Join(files.Apply(io.NewSectionReader(spool, offset, size)), ctx.Err())
		}
		if err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
		offset += size
	}
	return addSettings(files, config.Config)
}

// addSettings leaves the image's user, working directory and owners where the guest finds them. The
// archive that a runtime loads names neither of the first two, since the agent must start as root.
func addSettings(files *tree.Tree, config v1.Config) error {
	if err := files.Mkdir(config.WorkingDir, 0o755); err != nil {
		return fmt.Errorf("its working directory: %w", err)
	}
	owned, err := files.Owned()
	if err != nil {
		return err
	}
	settings, err := json.Marshal(providers.ImageSettings{User: config.User, Dir: config.WorkingDir, Owned: owned})
	return errors.Join(err, files.WriteFile(providers.GuestImageSettings, string(settings), 0o644))
}

func spoolLayer(spool io.Writer, layer v1.Layer, want v1.Hash, room int64) (int64, error) {
	content, err := layer.Uncompressed()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(spool, hash), io.LimitReader(content, room))
	switch got := fmt.Sprintf("%x", hash.Sum(nil)); {
	case err != nil:
		return 0, err
	case size == room:
		return 0, fmt.Errorf("the image is larger than %d GiB", maxBase>>30)
	case got != want.Hex:
		return 0, fmt.Errorf("it is damaged: its SHA-256 is %s, and the image says %s", got, want.Hex)
	}
	return size, nil
}

// openBase reads an archive, compressed or not, in either format. `docker save` writes both at once.
func openBase(archive, scratch string) (v1.Image, error) {
	open := func() (io.ReadCloser, error) { return openDecompressed(archive) }
	if _, err := tarball.LoadManifest(open); err == nil {
		return tarball.Image(open, nil)
	}
	if err := unpackLayout(open, scratch); err != nil {
		return nil, fmt.Errorf("it is not an OCI or Docker archive: %w", err)
	}
	index, err := ocilayout.ImageIndexFromPath(scratch)
	if err != nil {
		return nil, errors.New("it is not an OCI or Docker archive: it has neither index.json nor manifest.json; make one with `docker save`")
	}
	images, err := imagesFor(index, 0)
	if err != nil {
		return nil, err
	}
	if len(images) != 1 {
		return nil, fmt.Errorf("it must hold one image for %s, and holds %d", platform, len(images))
	}
	return images[0], nil
}

func imagesFor(index v1.ImageIndex, depth int) ([]v1.Image, error) {
	if depth > 4 {
		return nil, errors.New("its indexes are nested too deeply")
	}
	images, err := partial.FindImages(index, func(d v1.Descriptor) bool { return d.Platform == nil || d.Platform.Satisfies(platform) })
	if err != nil {
		return nil, err
	}
	nested, err := partial.FindIndexes(index, func(v1.Descriptor) bool { return true })
	if err != nil {
		return nil, err
	}
	for _, inner := range nested {
		more, err := imagesFor(inner, depth+1)
		if err != nil {
			return nil, err
		}
		images = append(images, more...)
	}
	return images, nil
}

// unpackLayout extracts regular files only, so that no name can lead out of dir.
func unpackLayout(open tarball.Opener, dir string) error {
	stream, err := open()
	if err != nil {
		return err
	}
	defer stream.Close()
	for archive := tar.NewReader(io.LimitReader(stream, maxBase)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		name := filepath.Join(dir, filepath.Clean("/"+header.Name))
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		if err := writeFile(name, 0o600, func(w io.Writer) error { _, err := io.Copy(w, archive); return err }); err != nil {
			return err
		}
	}
}
