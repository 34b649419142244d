// Package image builds the guest image and fetches the guest kernel. It reads host programs and the
// user's archives, runs apt-cache, apt-get download and dpkg-deb, and writes only to the cache.
package image

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
)

// layout is part of every cache key. Raise it when the same inputs come to give another image.
const layout = "2"

// Recipe says what an image holds.
type Recipe struct {
	// Guest is the path of wakeproof-guest.
	Guest string
	// Base is the path of the user's OCI or Docker archive. Without one, the image is busybox.
	Base string
	// Programs are host programs, by name or path, to put in /usr/local/bin with their libraries.
	Programs []string
	Forms    providers.ImageForm
	// Kernel is the one that will boot the Disk.
	Kernel Kernel
}

// Built is an image in the forms that were asked for.
type Built struct {
	providers.Image
	// Env is the image's ENV. Only an Archive carries it, so it belongs in the Spec, under the
	// target's own settings.
	Env map[string]string
}

// Build returns the recipe's image from the cache, making the parts that are missing.
func Build(ctx context.Context, recipe Recipe) (Built, error) {
	source, err := cachedTree(ctx, recipe)
	if err != nil {
		return Built{}, err
	}
	built := Built{Env: source.Env}
	built.Digest, built.Agent = source.Digest, filepath.Join(source.dir, agentFile)
	if recipe.Forms&providers.FormRootfs != 0 {
		if built.Rootfs, err = source.emit(ctx, "rootfs", "rootfs", (*tree.Tree).WriteDir); err != nil {
			return Built{}, err
		}
	}
	if recipe.Forms&providers.FormArchive != 0 {
		if built.Archive, built.Tag, err = source.archive(ctx); err != nil {
			return Built{}, err
		}
	}
	if recipe.Forms&providers.FormDisk != 0 {
		if built.Disk, err = source.emit(ctx, "disk", "root.ext4", (*tree.Tree).WriteDisk); err != nil {
			return Built{}, err
		}
		init, err := os.ReadFile(built.Agent)
		if err != nil {
			return Built{}, err
		}
		if built.Initrd, err = recipe.Kernel.Initrd(ctx, recipe.Kernel.guestModules(), Executable{"init", init}); err != nil {
			return Built{}, err
		}
	}
	return built, nil
}

// The files of a tree's cache entry.
const (
	layerFile = "layer.tar"
	factsFile = "image.json"
	agentFile = "wakeproof-guest"
)

// source is a composed tree in the cache, from which each form is made.
type source struct {
	Digest string            `json:"digest"`
	Env    map[string]string `json:"env"`
	dir    string
}

func cachedTree(ctx context.Context, recipe Recipe) (source, error) {
	plan, err := planFor(ctx, recipe)
	if err != nil {
		return source{}, err
	}
	key, err := plan.key(ctx)
	if err != nil {
		return source{}, err
	}
	dir, err := cache.Entry(ctx, "tree", key, func(dir string) error { return plan.compose(ctx, dir) })
	if err != nil {
		return source{}, err
	}
	facts, err := os.ReadFile(filepath.Join(dir, factsFile))
	if err != nil {
		return source{}, err
	}
	cached := source{dir: dir}
	return cached, json.Unmarshal(facts, &cached)
}

func (s source) emit(ctx context.Context, kind, name string, write func(*tree.Tree, string) error) (string, error) {
	dir, err := cache.Entry(ctx, kind, cache.Key(layout, s.Digest), func(dir string) error {
		layer, err := os.Open(filepath.Join(s.dir, layerFile))
		if err != nil {
			return err
		}
		defer layer.Close()
		files := tree.New()
		if err := files.Apply(layer); err != nil {
			return err
		}
		return write(files, filepath.Join(dir, name))
	})
	return filepath.Join(dir, name), err
}
