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

// output runs msb. It exits 2 for arguments that it rejects, and 1 whatever else went wrong, so only
// its words tell those causes apart.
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
	owner := providers.OwnerRuntime
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case cmd.ProcessState == nil, strings.Contains(said, "(os error 28)"):
		owner = providers.OwnerHost
	case cmd.ProcessState.ExitCode() == 2:
		owner = providers.OwnerWakeproof
	case strings.Contains(said, "permits path substitution"):
		owner, said = providers.OwnerHost, said+" (choose a --work-dir below directories that only you or root can change)"
	case args[0] == "load":
		owner = providers.OwnerWakeproof // The image is ours.
	case strings.Contains(said, "error: verification incomplete"):
		err = ErrNoHashes
	case strings.Contains(said, "error: sandbox not found"):
		err = ErrNoSandbox
	case strings.Contains(said, "error: snapshot not found"), strings.Contains(said, "error: snapshot integrity check failed"):
		err = ErrSnapshotRefused
	}
	return nil, owner.Errorf("msb %s: %w: %s", args[0], err, cmp.Or(said, "it printed nothing"))
}

func (c CLI) run(ctx context.Context, args ...string) error {
	_, err := c.output(ctx, nil, args...)
	return err
}

// Probe implements Native.
func (c CLI) Probe(ctx context.Context) (Release, error) {
	out, err := c.output(ctx, nil, "--version")
	if err != nil {
		return Release{}, providers.Errorf(providers.ErrHost, "%s does not run here (it needs glibc, libgcc_s and libcap-ng): %v", c.Home.Runtime, err)
	}
	version, ok := strings.CutPrefix(strings.TrimSpace(string(out)), "msb ")
	if !ok {
		return Release{}, providers.Errorf(providers.ErrBadRequest, "%s is not msb: its version is %.80q", c.Home.Runtime, out)
	}
	d, err := c.dialect(ctx, version)
	return Release{Name: "microsandbox", Version: version, FullSnapshots: d.Full, Network: d.Full}, err
}

// LoadImage implements Native.
func (c CLI) LoadImage(ctx context.Context, archive string) error {
	return c.run(ctx, "load", "--quiet", "--input", archive)
}

func (m Machine) flags() []string {
	return append([]string{
		"--quiet", "--name", m.Name, "--memory", strconv.Itoa(m.MemoryMiB) + "M", "--cpus", strconv.Itoa(m.CPUs),
		"--no-net", "--volume", m.Workspace + ":" + providers.GuestWorkspace,
	}, networkFlags(m.Network)...)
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
	d, err := c.dialect(ctx, "")
	if err != nil {
		return err
	}
	args := []string{"snapshot", "create", "--quiet", "--full", "--dest-dir", dir}
	if d.ByGroup {
		args = append(args, "--sandbox", name, Group)
	} else {
		args = append(args, "--from-sandbox", name, "--group", Group)
	}
	if integrity {
		args = append(args, "--integrity")
	}
	return c.run(ctx, args...)
}

// Verify implements Native.
func (c CLI) Verify(ctx context.Context, snapshot string) error {
	return c.onSnapshot(ctx, snapshot, "verify")
}

// Restore implements Native.
func (c CLI) Restore(ctx context.Context, snapshot string, m Machine, mode providers.RestoreMode) error {
	d, err := c.dialect(ctx, "")
	if err != nil {
		return err
	}
	args := append([]string{"restore", snapshot}, m.flags()...)
	if mode == providers.RestoreForked && d.CowMem {
		args = append(args, "--cow-mem")
	} else if mode == providers.RestoreForked {
		args = append(args, "--forked")
	}
	_, err = c.output(ctx, m.HostEnv, args...)
	return err
}

// RemoveSnapshot implements Native.
func (c CLI) RemoveSnapshot(ctx context.Context, snapshot string) error {
	return c.onSnapshot(ctx, snapshot, "remove", "--quiet", "--force")
}
