package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
)

// DefaultPath is the PATH of an image that sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// plan is a recipe with its host files found.
type plan struct {
	guest, base, busybox string
	programs             []program
}

func planFor(ctx context.Context, recipe Recipe) (plan, error) {
	p := plan{guest: recipe.Guest, base: recipe.Base}
	var err error
	if p.base == "" {
		if p.busybox, err = Busybox(ctx); err != nil {
			return plan{}, err
		}
	}
	for _, name := range recipe.Programs {
		found, err := findProgram(ctx, name)
		if err != nil {
			return plan{}, err
		}
		p.programs = append(p.programs, found)
	}
	return p, nil
}

func (p plan) key(ctx context.Context) (string, error) {
	parts, inputs := []string{layout}, []string{p.guest, p.base + p.busybox}
	for _, program := range p.programs {
		parts = append(parts, filepath.Base(program.path))
		inputs = append(append(inputs, program.files()...), program.Data()...)
	}
	for _, input := range inputs {
		sum, err := cache.Fingerprint(ctx, input)
		if err != nil {
			return "", fmt.Errorf("guest image: %w", err)
		}
		parts = append(parts, sum)
	}
	return cache.Key(parts...), nil
}

// compose fills a tree's cache entry.
func (p plan) compose(ctx context.Context, dir string) error {
	files := tree.New()
	facts := source{Env: map[string]string{"PATH": DefaultPath}}
	if p.base == "" {
		if err := AddBusybox(ctx, files, p.busybox); err != nil {
			return err
		}
	} else {
		spool, err := os.Create(filepath.Join(dir, "spool"))
		if err != nil {
			return err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		if err := applyBase(ctx, p.base, spool, files, facts.Env); err != nil {
			return fmt.Errorf("image %s: %w", p.base, err)
		}
	}
	errs := []error{files.Copy(p.guest, providers.GuestBinary, 0o755), files.Mkdir("/tmp", 0o1777), files.Mkdir("/root", 0o700)}
	for _, name := range []string{providers.GuestWorkspace, "/dev", "/proc", "/sys", "/run", "/etc"} {
		errs = append(errs, files.Mkdir(name, 0o755))
	}
	for _, name := range []string{"changed", "chmodded", "deleted", "renamed", "replaced", "emptied/file"} {
		errs = append(errs, files.WriteFile(path.Join(providers.GuestSpareDir, name), "as it is in the image\n", 0o644))
	}
	// Some runtimes look the user up before they run anything.
	errs = append(errs, files.WriteDefault("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n", 0o644))
	for _, program := range p.programs {
		errs = append(errs, program.addTo(files))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("guest image: %w", err)
	}

	hash := sha256.New()
	err := writeFile(filepath.Join(dir, layerFile), 0o644, func(w io.Writer) error { return files.WriteTar(io.MultiWriter(w, hash)) })
	if err != nil {
		return err
	}
	facts.Digest = hex.EncodeToString(hash.Sum(nil))
	return errors.Join(
		writeFile(filepath.Join(dir, agentFile), 0o755, func(w io.Writer) error { return copyFile(w, p.guest) }),
		writeFile(filepath.Join(dir, factsFile), 0o644, func(w io.Writer) error { return json.NewEncoder(w).Encode(facts) }),
	)
}

// Busybox returns the path of the host's busybox, which must be linked statically.
func Busybox(ctx context.Context) (string, error) {
	found, err := findProgram(ctx, "busybox")
	if err != nil || found.Loader != "" {
		return "", errors.New("the guest image needs a statically linked busybox on PATH: install the package busybox-static")
	}
	return found.path, nil
}

// AddBusybox adds a minimal system: busybox, a link for each of its commands, and the user root.
func AddBusybox(ctx context.Context, files *tree.Tree, busybox string) error {
	commands, err := exec.CommandContext(ctx, busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("%s --list: %w", busybox, err)
	}
	errs := []error{
		files.WriteFile("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n", 0o644),
		files.WriteFile("/etc/group", "root:x:0:\nnogroup:x:65534:\n", 0o644),
		files.WriteFile("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n", 0o644),
		files.Mkdir("/var/tmp", 0o1777),
	}
	for _, dir := range []string{"/bin", "/usr/bin"} {
		for command := range strings.FieldsSeq(string(commands)) {
			errs = append(errs, files.Symlink("/bin/busybox", path.Join(dir, command)))
		}
	}
	return errors.Join(append(errs, files.Copy(busybox, "/bin/busybox", 0o755))...)
}

func writeFile(name string, mode os.FileMode, write func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func copyFile(w io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
