package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// runtime is an msb 0.7, and the home that all its machines share.
type runtime struct {
	MSB       string `json:"msb"`
	Libkrunfw string `json:"libkrunfw"`
	Home      string `json:"home"`
}

var (
	errNoSandbox = errors.New("msb has no such sandbox")
	errDamaged   = errors.New("the checkpoint is damaged")
	// msb calls these integrity failures too, but EPERM, EIO, ENOMEM, ENOSPC and their like may pass.
	hostTrouble = regexp.MustCompile(`\(os error (1|4|5|11|12|13|23|24|28)\)`)
)

// command names the home by a short path, because msb keeps Unix sockets below it.
func (r runtime) command(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.MSB, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "MSB_") })
	cmd.Dir, cmd.Env = r.Home, slices.Concat(inherited, env, []string{
		"MSB_HOME=/proc/self/cwd", "MSB_BACKEND=local", "MSB_PATH=" + r.MSB, "MSB_LIBKRUNFW_PATH=" + r.Libkrunfw, "NO_COLOR=1",
	})
	return cmd
}

// run reads msb's words, since it exits 1 whatever went wrong.
func (r runtime) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := r.command(ctx, env, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	said := strings.Join(strings.Fields(stderr.String()), " ")
	switch {
	case err == nil:
		return out, nil
	case strings.Contains(said, "error: sandbox not found"):
		err = errNoSandbox
	case hostTrouble.MatchString(said):
	case strings.Contains(said, "error: snapshot not found"), strings.Contains(said, "error: snapshot integrity check failed"):
		err = errDamaged
	}
	return nil, fmt.Errorf("msb %s: %w: %.500s", args[0], cmp.Or(ctx.Err(), err), said)
}

func (r runtime) version(ctx context.Context) (string, error) {
	out, err := r.run(ctx, nil, "--version")
	return strings.TrimPrefix(strings.TrimSpace(string(out)), "msb "), err
}

// load loads an image once for all machines.
func (r runtime) load(ctx context.Context, digest, archive string) error {
	lock, err := lockFile(filepath.Join(r.Home, "images.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	loaded := filepath.Join(r.Home, "loaded-"+filepath.Base(digest))
	if _, err := os.Stat(loaded); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Metrics would leave a file in /dev/shm.
	if err := writeFile(filepath.Join(r.Home, "config.json"), []byte(`{"sandbox_defaults":{"metrics_sample_interval_ms":0}}`)); err != nil {
		return err
	}
	if _, err := r.run(ctx, nil, "load", "--quiet", "--input", archive); err != nil {
		return err
	}
	if err := syncTree(r.Home); err != nil { // A checkpoint depends on its image.
		return err
	}
	return writeFile(loaded, nil)
}

// verify also refuses a checkpoint that is whole, but is another one.
func (r runtime) verify(ctx context.Context, c checkpoint) error {
	if _, err := r.run(ctx, nil, "snapshot", "verify", c.Files[0]); err != nil {
		return err
	}
	id, err := snapshotID(c.Files[0])
	if err == nil && id != c.ID {
		return fmt.Errorf("%w: it is %.80q, and was %q", errDamaged, id, c.ID)
	}
	return err
}

func snapshotID(dir string) (string, error) {
	var descriptor struct {
		ID string `json:"snapshot_id"`
	}
	data, err := os.ReadFile(filepath.Join(dir, "snapshot.json"))
	if err == nil {
		err = json.Unmarshal(data, &descriptor)
	}
	return descriptor.ID, err
}
