package microsandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
)

// maxQuoted bounds what is kept of msb's own output.
const maxQuoted = 64 << 10

// CLI implements Native on the msb command line.
type CLI struct{ Home Home }

func (c CLI) command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, c.Home.Runtime, args...)
	cmd.Dir, cmd.Env = c.Home.Dir, c.Home.Environ()
	return cmd, c.Home.Prepare()
}

// output runs msb. It exits 1 whatever went wrong, so only its words tell the causes apart.
func (c CLI) output(ctx context.Context, env []string, args ...string) ([]byte, error) {
	cmd, err := c.command(ctx, args...)
	if err != nil {
		return nil, err
	}
	stdout, stderr := providers.Capped{Limit: maxQuoted}, providers.Capped{Limit: maxQuoted}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), &stdout, &stderr
	if err = cmd.Run(); err == nil {
		return stdout.Bytes, nil
	}
	said := strings.Join(strings.Fields(string(stderr.Bytes)), " ")
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case strings.Contains(said, "error: sandbox not found"):
		err = ErrNoSandbox
	case strings.Contains(said, "error: snapshot not found"), strings.Contains(said, "error: snapshot integrity check failed"):
		err = ErrSnapshotRefused
	}
	return nil, fmt.Errorf("msb %s: %w: %s", args[0], err, cmp.Or(said, "it printed nothing"))
}

func (c CLI) run(ctx context.Context, args ...string) error {
	_, err := c.output(ctx, nil, args...)
	return err
}

// Probe implements Native. It asks the program what it can do, and so needs no table of releases.
func (c CLI) Probe(ctx context.Context) (Release, error) {
	out, err := c.output(ctx, nil, "--version")
	if err != nil {
		return Release{}, providers.Errorf(providers.ErrHost, "%s does not run here (it needs glibc, libgcc_s and libcap-ng): %v", c.Home.Runtime, err)
	}
	version, ok := strings.CutPrefix(strings.TrimSpace(string(out)), "msb ")
	if !ok {
		return Release{}, providers.Errorf(providers.ErrBadRequest, "%s is not msb: its version is %.80q", c.Home.Runtime, out)
	}
	help, err := c.output(ctx, nil, "snapshot", "create", "--help")
	return Release{Name: "microsandbox", Version: version, FullSnapshots: bytes.Contains(help, []byte("--full "))}, err
}

// LoadImage implements Native.
func (c CLI) LoadImage(ctx context.Context, archive string) error {
	return c.run(ctx, "load", "--quiet", "--input", archive)
}

func (m Machine) flags() []string {
	return []string{
		"--quiet", "--name", m.Name, "--memory", strconv.Itoa(m.MemoryMiB) + "M", "--cpus", strconv.Itoa(m.CPUs),
		"--no-net", "--volume", m.Workspace + ":" + providers.GuestWorkspace,
	}
}

// Create implements Native.
func (c CLI) Create(ctx context.Context, m Machine) error {
	args := []string{"create", m.Image, "--pull", "never", "--root-disk", strconv.Itoa(RootDiskMiB) + "M"}
	_, err := c.output(ctx, m.HostEnv, append(args, m.flags()...)...)
	return err
}

// Status implements Native.
func (c CLI) Status(ctx context.Context, name string) (string, error) {
	out, err := c.output(ctx, nil, "status", name, "--format", "json")
	if err != nil {
		return "", err
	}
	var sandbox struct {
		Status string `json:"status"`
	}
	if err := json.Unmarshal(out, &sandbox); err != nil || sandbox.Status == "" {
		return "", fmt.Errorf("msb status printed %.200q, which holds no status", out)
	}
	return sandbox.Status, nil
}

// Exec implements Native. Without --stream, msb holds all output in memory, and loses the session
// when the input is a few megabytes long.
func (c CLI) Exec(ctx context.Context, name string, command providers.Command, stdout, stderr io.Writer) error {
	cmd, err := c.command(ctx, append([]string{"exec", "--quiet", "--stream", name, "--"}, command.Argv...)...)
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(command.Stdin), stdout, stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("msb exec: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// Pause implements Native.
func (c CLI) Pause(ctx context.Context, name string) error {
	return c.run(ctx, "pause", name)
}

// Resume implements Native.
func (c CLI) Resume(ctx context.Context, name string) error {
	return c.run(ctx, "resume", name)
}

// Compact implements Native.
func (c CLI) Compact(ctx context.Context, name string) error {
	return c.run(ctx, "modify", name, "--compact")
}

// Remove implements Native. With --quiet, msb would not say why it failed.
func (c CLI) Remove(ctx context.Context, name string) error {
	return c.run(ctx, "remove", "--force", name)
}

// Capture implements Native.
func (c CLI) Capture(ctx context.Context, name, dir string, integrity bool) error {
	args := []string{"snapshot", "create", "--quiet", "--full", "--from-sandbox", name, "--dest-dir", dir, "--group", Group}
	if integrity {
		args = append(args, "--integrity")
	}
	return c.run(ctx, args...)
}

// Verify implements Native.
func (c CLI) Verify(ctx context.Context, snapshot string) error {
	return c.run(ctx, "snapshot", "verify", snapshot)
}

// Restore implements Native.
func (c CLI) Restore(ctx context.Context, snapshot string, m Machine, mode providers.RestoreMode) error {
	args := append([]string{"restore", snapshot}, m.flags()...)
	if mode == providers.RestoreForked {
		args = append(args, "--forked")
	}
	_, err := c.output(ctx, m.HostEnv, args...)
	return err
}

// RemoveSnapshot implements Native.
func (c CLI) RemoveSnapshot(ctx context.Context, snapshot string) error {
	return c.run(ctx, "snapshot", "remove", "--quiet", "--force", snapshot)
}
