// Package msbrelease finds the msb and libkrunfw that a target names, and fetches a numbered release
// from the makers' npm package. It writes only to the cache, and reaches the network only through npm.
package msbrelease

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

const npmPackage = "@superradcompany/microsandbox-linux-x64-gnu"

// Default is the release of a target that names no runtime.
const Default = "0.7.2"

// IsNumber reports whether a target's runtime is a release's number, and not a path. The pattern is
// compiled here because the helper, which starts often, never needs it.
func IsNumber(runtime string) bool {
	return regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`).MatchString(runtime)
}

// known holds the SHA-256 of each release's package archive.
var known = map[string]string{
	"0.6.18": "33d6e3110495a9faa066af50a57e5104ddd3a980ab7513af33ad0fc64fd76c7b",
	"0.7.2":  "7aacbb9ab86a152813d005c6ba12551b104997be9234a010a3473e4b2e9703e0",
}

// ErrFetch says that this host could not fetch a release. Any other error is in the target.
var ErrFetch = errors.New("cannot fetch microsandbox")

// Files are the paths of msb and libkrunfw.
type Files struct{ Runtime, Firmware string }

// Resolve completes the files that a target names. A Runtime that is a number is fetched, unless it
// is in the cache; its package must have the pinned hash, or else the known one.
func Resolve(ctx context.Context, files Files, pin string) (Files, error) {
	if release := files.Runtime; IsNumber(release) {
		dir, err := fetch(ctx, release, cmp.Or(pin, known[release]))
		if err != nil {
			return Files{}, err
		}
		files.Runtime = filepath.Join(dir, "bin", "msb")
	}
	runtime, err := filepath.EvalSymlinks(files.Runtime)
	if err != nil {
		return Files{}, fmt.Errorf("runtime: %w", err)
	}
	if files.Firmware == "" {
		files.Firmware, err = firmwareBeside(runtime)
	} else if _, err = os.Stat(files.Firmware); err != nil {
		err = fmt.Errorf("firmware: %w", err)
	}
	return files, err
}

// firmwareBeside looks where the makers' archives and installer put libkrunfw.
func firmwareBeside(runtime string) (string, error) {
	for _, dir := range []string{filepath.Dir(runtime), filepath.Join(filepath.Dir(runtime), "..", "lib")} {
		entries, _ := os.ReadDir(dir) // The error below covers a directory that is not there.
		var found []string
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "libkrunfw.so") && entry.Type().IsRegular() {
				found = append(found, filepath.Join(dir, entry.Name()))
			}
		}
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return "", fmt.Errorf("%s holds %d versions of libkrunfw: name one with the key firmware", dir, len(found))
		}
	}
	return "", fmt.Errorf("there is no libkrunfw beside %s or in ../lib: name it with the key firmware", runtime)
}

func fetch(ctx context.Context, release, wantHash string) (string, error) {
	spec := npmPackage + "@" + release
	if wantHash == "" {
		return "", fmt.Errorf("wakeproof knows no hash for microsandbox %s: set sha256.package to the SHA-256 of the file that `npm pack %s` writes, or give runtime as a path", release, spec)
	}
	return cache.Entry(ctx, "microsandbox", cache.Key(release, wantHash), func(dir string) error {
		var said bytes.Buffer
		npm := exec.CommandContext(ctx, "npm", "pack", "--ignore-scripts", "--loglevel=error", "--pack-destination", dir, spec)
		npm.Dir, npm.Stderr = dir, &said
		out, err := npm.Output()
		if err != nil {
			return fmt.Errorf("%w %s with npm (without npm or a network, give runtime as a path): %w: %.500s", ErrFetch, release, err, bytes.TrimSpace(said.Bytes()))
		}
		archive := filepath.Join(dir, filepath.Base(strings.TrimSpace(string(out))))
		hash, err := cache.FileSHA256(archive)
		if err != nil {
			return fmt.Errorf("%w %s: %w", ErrFetch, release, err)
		}
		if hash != wantHash {
			return fmt.Errorf("the package of microsandbox %s has the SHA-256 %s, but %s was expected; nothing in it was run", release, hash, wantHash)
		}
		return errors.Join(unpack(archive, dir), os.Remove(archive))
	})
}

// unpack takes bin/msb and lib/libkrunfw from a package whose hash has been checked.
func unpack(archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := strings.TrimPrefix(header.Name, "package/")
		if firmware, _ := path.Match("lib/libkrunfw.so*", name); header.Typeflag == tar.TypeReg && (firmware || name == "bin/msb") {
			if err := extract(files, filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
}

func extract(content io.Reader, name string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
