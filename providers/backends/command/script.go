package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/reaper"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

const (
	// exitNo is a definite no from status, verify or thaw.
	exitNo = 3
	// maxPrinted bounds what is read of a script's standard output.
	maxPrinted = 1 << 20
	// maxQuoted bounds what an error quotes of a script's complaint.
	maxQuoted = 1 << 10
)

// script is one entry of a target's commands.
type script struct{ name, text string }

// scriptError is a script's failure, with the start of what it said.
type scriptError struct {
	name  string
	cause error
	said  string
}

func (e *scriptError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the %s command failed (%v): %s", e.name, e.cause, e.said), ": ")
}

func (e *scriptError) Unwrap() error { return e.cause }

// quote shortens a complaint. Of a very long first line it keeps both ends, since the cause tends to come last.
func quote(ctx context.Context, output []byte) string {
	said := strings.TrimSpace(secrets.Head(ctx, output, maxPrinted))
	if first, _, _ := strings.Cut(said, "\n"); len(first) > maxQuoted {
		return fmt.Sprintf("%s ... %s", first[:maxQuoted/4], first[len(first)-maxQuoted/4:])
	}
	return said[:min(len(said), maxQuoted)]
}

func saidNo(err error) bool {
	var exit interface{ ExitCode() int }
	return errors.As(err, &exit) && exit.ExitCode() == exitNo
}

// variables makes WP_STATE and returns the environment of a script that acts on c.
func variables(c helper.Ref, snapshot providers.SnapshotID) ([]string, error) {
	state := filepath.Join(c.ScratchDir(), "state")
	env := []string{
		"WP_SANDBOX=" + c.Prefix(),
		"WP_NAME=" + c.Name(),
		"WP_STATE=" + state,
		"WP_WORKSPACE=" + c.Allocation.WorkspaceDir,
		"WP_ROOTFS=" + c.Spec.Image.Rootfs,
		"WP_IMAGE=" + c.Spec.Image.Archive,
		"WP_IMAGE_TAG=" + c.Spec.Image.Tag,
		"WP_AGENT=" + c.Spec.Image.Agent,
		"WP_MEMORY_MIB=" + strconv.Itoa(c.Spec.MemoryMiB),
		"WP_CPUS=" + strconv.Itoa(c.Spec.CPUs),
	}
	if snapshot != "" {
		env = append(env, "WP_SNAPSHOT="+c.SnapshotPath(snapshot))
	}
	return env, os.MkdirAll(state, 0o700)
}

// shell prepares a script in a session of its own, so that all of it can be ended at a deadline.
func (b *Backend) shell(ctx context.Context, s script, env, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", s.text, s.name}, args...)...)
	cmd.Dir = b.config.Dir
	cmd.Env = append(append(cmd.Environ(), runtimeEnv(b.config.Runtime)...), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// runFor runs a script that acts on c. An optional script that is absent succeeds.
func (b *Backend) runFor(ctx context.Context, s script, c helper.Ref, snapshot providers.SnapshotID, args ...string) (string, error) {
	if s.text == "" {
		return "", nil
	}
	env, err := variables(c, snapshot)
	if err != nil {
		return "", err
	}
	if s.name == "create" || s.name == "resume" {
		network, err := b.startNetwork(ctx, c, s)
		if err != nil {
			return "", err
		}
		env = append(append(env, b.marker(c)), network...)
	}
	return b.run(ctx, s, env, args...)
}

// marker is in the environment of what create and resume leave running. Under RetainMemory, all
// generations are the same processes.
func (b *Backend) marker(c helper.Ref) string {
	if b.keepsMemory() {
		return "WAKEPROOF_SCRIPTS_OF=" + c.Prefix()
	}
	return "WAKEPROOF_SCRIPTS_OF=" + c.Name()
}

// execute runs the scripts that start or capture a guest under a reaper, so that what they leave
// stays in sight of a later helper. The others are short and frequent, and are spared its cost.
func execute(ctx context.Context, s script, cmd *exec.Cmd, streams [3]*os.File) error {
	if s.name != "create" && s.name != "resume" && s.name != "suspend" {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = streams[0], streams[1], streams[2]
		return cmd.Run()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	holder := reaper.Reaper{Env: cmd.Environ()}
	child, err := holder.Start(cmd, streams)
	holder.Release()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(-child.PID, syscall.SIGKILL) })()
	return child.Wait()
}

// run returns what a script printed. Its streams are unlinked files, not pipes: a daemon that
// inherits them neither holds up the helper nor dies of SIGPIPE once the helper has gone. Even its
// input is one, because some runtimes change the owner of what they are given.
func (b *Backend) run(ctx context.Context, s script, env []string, args ...string) (string, error) {
	var streams [3]*os.File
	for i := range streams {
		f, err := os.CreateTemp(b.config.Home, "stream-")
		if err != nil {
			return "", err
		}
		defer f.Close()
		if err := os.Remove(f.Name()); err != nil {
			return "", err
		}
		streams[i] = f
	}
	if err := execute(ctx, s, b.shell(ctx, s, env, args), streams); err != nil {
		said, readErr := io.ReadAll(io.MultiReader(io.NewSectionReader(streams[2], 0, maxPrinted), io.NewSectionReader(streams[1], 0, 2*maxQuoted)))
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return "", b.owned(&scriptError{name: s.name, cause: errors.Join(err, readErr), said: quote(ctx, said)})
	}
	out, err := io.ReadAll(io.NewSectionReader(streams[1], 0, maxPrinted+1))
	if len(out) > maxPrinted {
		return "", fmt.Errorf("the %s command printed more than %d bytes", s.name, maxPrinted)
	}
	return string(out), err
}

// poll asks until the answer is yes, an error comes or ctx ends. It starts fast, since it is timed.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
