package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// metapackages lead to the kernel for virtual machines on Debian and on Ubuntu.
var metapackages = []string{"linux-image-cloud-amd64", "linux-image-virtual"}

// DistributionKernel returns the distribution's kernel, which it downloads into the cache and never
// installs. The cached one is kept when a newer comes out, so that nights stay comparable.
func DistributionKernel(ctx context.Context) (Kernel, error) {
	dir, err := cache.Entry(ctx, "kernel", cache.Key(layout), func(dir string) error { return fetchKernel(ctx, dir) })
	if err != nil {
		return Kernel{}, fmt.Errorf("fetching the guest kernel (or name your own with `firmware`): %w", err)
	}
	release, err := os.ReadFile(filepath.Join(dir, "release"))
	return Kernel{
		Release: string(release), BzImage: filepath.Join(dir, "vmlinuz"), ELF: filepath.Join(dir, "vmlinux"),
		key: string(release), ModuleDir: findModules(string(release), dir),
	}, err
}

func fetchKernel(ctx context.Context, dir string) error {
	packages, err := kernelPackages(ctx)
	if err != nil {
		return err
	}
	if _, err := run(ctx, dir, "apt-get", append([]string{"download"}, packages...)...); err != nil {
		return fmt.Errorf("%w (if the package lists are old, run `apt-get update` as root)", err)
	}
	debs, _ := fs.Glob(os.DirFS(dir), "*.deb")
	for _, deb := range debs {
		if _, err := run(ctx, dir, "dpkg-deb", "--extract", deb, "."); err != nil {
			return err
		}
		if err := os.Remove(filepath.Join(dir, deb)); err != nil {
			return err
		}
	}
	image, err := findImage(dir)
	if err != nil {
		return fmt.Errorf("%s: %w", strings.Join(packages, ", "), err)
	}
	if err := os.Rename(image, filepath.Join(dir, "vmlinuz")); err != nil {
		return err
	}
	bzImage, err := os.Open(filepath.Join(dir, "vmlinuz"))
	if err != nil {
		return err
	}
	defer bzImage.Close()
	header, err := readBootHeader(bzImage)
	if err == nil {
		err = writeFile(filepath.Join(dir, "vmlinux"), 0o644, header.unpack)
	}
	if err != nil {
		return fmt.Errorf("unpacking %s: %w", filepath.Base(image), err)
	}
	return writeFile(filepath.Join(dir, "release"), 0o644, func(w io.Writer) error { _, err := io.WriteString(w, header.release); return err })
}

// findImage looks everywhere: packages have kept the kernel in /boot, and beside its modules.
func findImage(dir string) (string, error) {
	var images []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), "vmlinuz") {
			images = append(images, path)
		}
		return err
	})
	if err != nil || len(images) != 1 {
		return "", cmp.Or(err, fmt.Errorf("%d files are named vmlinuz, and there should be one", len(images)))
	}
	return images[0], nil
}

var kernelDependency = regexp.MustCompile(`(?m)^\s*Depends: (linux-[a-z-]+-\d\S+)`)

// kernelPackages follows a metapackage to the packages of one kernel release, however it is split.
func kernelPackages(ctx context.Context) ([]string, error) {
	var packages []string
	for asked := metapackages; len(asked) > 0; {
		out, err := run(ctx, "", "apt-cache", append([]string{"depends"}, asked...)...)
		if errors.Is(err, exec.ErrNotFound) {
			return nil, errors.New("this host has no apt")
		} else if err != nil {
			return nil, fmt.Errorf("%w (run `apt-get update` as root)", err)
		}
		asked = nil
		for _, match := range kernelDependency.FindAllStringSubmatch(out, -1) {
			if !slices.Contains(packages, match[1]) {
				asked, packages = append(asked, match[1]), append(packages, match[1])
			}
		}
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("apt knows none of %s: run `apt-get update` as root", strings.Join(metapackages, ", "))
	}
	return packages, nil
}

func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", program, args[0], err, strings.TrimSpace(string(out)))
	}
	return string(out), nil
}
