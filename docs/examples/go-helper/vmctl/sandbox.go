package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// sandbox is one generation of a machine, as msb knows it.
type sandbox struct {
	runtime
	name string
	// scratch takes the temporary files that a killed machine leaves.
	scratch string
	// marks are added to msb's environment.
	marks []string
}

// maxLayers bounds the root disk's chain, to which each checkpoint adds a layer.
const maxLayers = 8

func (s sandbox) do(ctx context.Context, args ...string) error {
	_, err := s.run(ctx, s.marks, args...)
	return err
}

func (s sandbox) mark() string { return "VMCTL_MACHINE=" + s.name }
func (s sandbox) alive() bool  { return len(marked(s.mark())) > 0 }
func (s sandbox) dir() string  { return filepath.Join(s.Home, "sandboxes", s.name) }

func (s sandbox) launch(ctx context.Context, size shape, args ...string) error {
	if err := os.MkdirAll(s.scratch, 0o700); err != nil {
		return err
	}
	s.marks = append(s.marks, s.mark(), "TMPDIR="+s.scratch)
	return s.do(ctx, append(args, "--quiet", "--name", s.name, "--memory", fmt.Sprint(size.MemoryMiB, "M"), "--cpus", strconv.Itoa(size.CPUs), "--no-net")...)
}

// boot mounts nothing of the host: /workspace lies on the root disk, and so in each checkpoint.
func (s sandbox) boot(ctx context.Context, size shape, g guest) error {
	if err := s.launch(ctx, size, "create", g.Tag, "--pull", "never", "--root-disk", "1024M"); err != nil {
		return err
	}
	return s.startDaemon(ctx, g)
}

func (s sandbox) restore(ctx context.Context, size shape, c checkpoint) error {
	return s.launch(ctx, size, "restore", c.Files[0])
}

// capture leaves the machine paused.
func (s sandbox) capture(ctx context.Context, dir string) (c checkpoint, err error) {
	if layers, _ := fs.Glob(os.DirFS(s.dir()), "*.qcow2"); len(layers) >= maxLayers {
		if err := s.do(ctx, "modify", s.name, "--compact"); err != nil {
			return c, err
		}
	}
	if err := errors.Join(os.Mkdir(dir, 0o700), s.do(ctx, "pause", s.name)); err != nil {
		return c, err
	}
	err = s.do(ctx, "snapshot", "create", "--quiet", "--full", "--integrity", "--dest-dir", dir, "--from-sandbox", s.name, "--group", "vm")
	if err != nil {
		return c, err
	}
	found, _ := fs.Glob(os.DirFS(dir), "vm/snap_*")
	if len(found) != 1 {
		return c, fmt.Errorf("msb left %d snapshots in %s", len(found), dir)
	}
	c.Files = []string{filepath.Join(dir, found[0]), filepath.Join(dir, "vm", "group.json")}
	c.ID, err = snapshotID(c.Files[0])
	return c, err
}

func (s sandbox) paused(ctx context.Context) (bool, error) {
	var shown struct{ Status string }
	out, err := s.run(ctx, s.marks, "status", s.name, "--format", "json")
	if err == nil {
		err = json.Unmarshal(out, &shown)
	}
	return strings.EqualFold(shown.Status, "paused"), err
}

func (s sandbox) unpause(ctx context.Context) error {
	if paused, err := s.paused(ctx); !paused {
		return err
	}
	return s.do(ctx, "resume", s.name)
}

// remove also ends a machine whose launch was cut short before msb had it on record.
func (s sandbox) remove(ctx context.Context) error {
	if err := s.do(ctx, "remove", "--force", s.name); err != nil && !errors.Is(err, errNoSandbox) {
		return err
	}
	if err := killMarked(ctx, s.mark()); err != nil {
		return err
	}
	return errors.Join(removeTree(s.dir()), removeTree(s.scratch))
}

// marked lists the processes that have an entry in their environment. That of a zombie is empty.
func marked(entry string) (pids []int) {
	all, _ := os.ReadDir("/proc")
	for _, each := range all {
		if pid, err := strconv.Atoi(each.Name()); err == nil && hasMark(pid, entry) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func hasMark(pid int, entry string) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return bytes.Contains(append([]byte{0}, env...), []byte("\x00"+entry+"\x00"))
}

// killMarked returns once none is left.
func killMarked(ctx context.Context, entry string) error {
	for pids := marked(entry); len(pids) > 0; pids = marked(entry) {
		for _, pid := range pids {
			// The handle stays with its process, so the second look rules out a PID that was used again.
			if process, err := os.FindProcess(pid); err == nil && hasMark(pid, entry) {
				_ = process.Signal(syscall.SIGKILL)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the processes %v do not exit: %w", pids, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}
