package qemu_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
)

func started(t *testing.T) *guest {
	t.Parallel()
	g := newGuest(t, providers.SnapshotMapped, 193) // The last block of RAM is a short one.
	g.create()
	g.load(16)
	return g
}

func memoryOf(snap providers.Snapshot) string { return filepath.Join(snap.Paths[0], qemu.MemoryFile) }

func inode(t *testing.T, path string) uint64 {
	return must(os.Stat(path))(t).Sys().(*syscall.Stat_t).Ino
}

func TestACaptureReusesAConsumedSnapshotsMemoryButNeverAKeptOnes(t *testing.T) {
	g := started(t)
	kept := g.suspend()
	before := must(blocks.Hash(t.Context(), memoryOf(kept)))(t)
	g.resume(kept)
	g.write()
	second := g.suspend()
	if difference := before.Difference(must(blocks.Hash(t.Context(), memoryOf(kept)))(t)); difference != "" {
		t.Fatalf("a snapshot that was not deleted was altered: %s", difference)
	}

	// The workspace has moved on, so the older memory must not meet it.
	_, err := g.client.Resume(t.Context(), g.attempt(), kept, g.gen+1, g.spec)
	if !errors.Is(err, providers.ErrCheckpointUnusable) || !strings.Contains(err.Error(), "workspace") {
		t.Fatalf("restoring the older snapshot: %v", err)
	}

	// An extra name would count as a keeper, so the file is recognised by a descriptor.
	old := must(os.Open(memoryOf(second)))(t)
	defer old.Close()
	g.resume(second)
	g.consume(second)
	g.write()
	third := g.suspend()
	if inode(t, memoryOf(third)) != must(old.Stat())(t).Sys().(*syscall.Stat_t).Ino {
		t.Error("the capture wrote all of memory again")
	}
	g.resume(third)
	g.verify()
}

func TestPagesWrittenByAFailedCaptureAreNotForgotten(t *testing.T) {
	g := started(t)
	snap := g.suspend()
	g.resume(snap)
	g.consume(snap)

	backend := must(qemu.New(g.client.Config))(t)
	ref := helper.Ref{Installation: "test", Allocation: g.alloc, Generation: g.gen, Spec: g.spec}
	for range 2 {
		g.write()
		must(backend.Capture(t.Context(), ref, "abandoned"))(t)
		check(t, errors.Join(backend.Thaw(t.Context(), ref), backend.DeleteSnapshot(t.Context(), ref, "abandoned")))
		g.verify()
	}
	g.write()
	g.resume(g.suspend())
	g.verify()
}

func TestDamageToAFreshCaptureIsFoundWhetherItWasWrittenWholeOrInPlace(t *testing.T) {
	g := started(t)
	backend := must(qemu.New(g.client.Config))(t)
	for _, how := range []string{"whole", "in place"} {
		ref := helper.Ref{Installation: "test", Allocation: g.alloc, Generation: g.gen, Spec: g.spec}
		snap := must(backend.Capture(t.Context(), ref, "damaged"))(t)
		snap.ID = "damaged"
		check(t, backend.Verify(t.Context(), ref, snap))
		memory := must(os.OpenFile(memoryOf(snap), os.O_WRONLY, 0))(t)
		must(memory.WriteAt([]byte("damage"), int64(g.spec.MemoryMiB)<<20-100))(t)
		check(t, memory.Close())
		if err := backend.Verify(t.Context(), ref, snap); !errors.Is(err, providers.ErrCheckpointUnusable) {
			t.Errorf("written %s: %v", how, err)
		}
		if how == "whole" {
			check(t, errors.Join(backend.Thaw(t.Context(), ref), backend.DeleteSnapshot(t.Context(), ref, snap.ID)))
			snap = g.suspend()
			g.resume(snap)
			g.consume(snap)
		}
	}
}

func TestEitherModeRestoresTheOthersSnapshots(t *testing.T) {
	g := started(t)
	for _, mode := range []providers.SnapshotMode{providers.SnapshotStream, providers.SnapshotStream, providers.SnapshotMapped, providers.SnapshotStream} {
		g.write()
		snap := g.suspend()
		g.client.Config.Snapshot = mode
		g.resume(snap)
		g.consume(snap)
		g.verify()
	}
}

func TestTheWorkspaceDropsAFencedRestoresWritesAndKeepsTheLastOnes(t *testing.T) {
	g := started(t)
	snap := g.suspend()
	g.resume(snap)
	g.sh("echo fenced > /workspace/fenced; sync")
	check(t, g.client.KillCompute(t.Context(), g.attempt(), g.gen))
	g.resume(snap)
	g.sh("echo kept > /workspace/kept; sync")
	check(t, g.client.Kill(t.Context(), g.attempt()))

	g.alloc.ID, g.alloc.StateDir = "second", filepath.Join(g.alloc.StateDir, "second")
	check(t, os.Mkdir(g.alloc.StateDir, 0o700))
	g.create()
	if got := g.sh("cd /workspace; cat fenced kept 2>/dev/null; true"); got != "kept\n" {
		t.Errorf("the next allocation found %q", got)
	}
	if entries := must(os.ReadDir(g.alloc.WorkspaceDir))(t); len(entries) != 1 {
		t.Errorf("the workspace directory holds %v", entries)
	}
}

func TestCommandsKeepTheirOwnResultsWhenPortsAreShared(t *testing.T) {
	g := started(t)
	// A caller that gives up leaves its reply in the port for the next one to find.
	ctx, giveUp := context.WithCancel(t.Context())
	g.sh("mkfifo /tmp/started /tmp/finish")
	done := make(chan struct{})
	go func() {
		_, _ = g.exec(ctx, providers.Command{Argv: []string{"sh", "-c", "echo > /tmp/started; cat /tmp/finish; yes stale | head -c 300000"}})
		close(done)
	}()
	g.sh("cat /tmp/started")
	giveUp()
	<-done
	g.sh("echo > /tmp/finish")

	var group errgroup.Group
	for i := range 2 * port.Count {
		group.Go(func() error {
			want := fmt.Sprint("answer ", i)
			result, err := g.exec(t.Context(), providers.Command{Argv: []string{"cat"}, Stdin: []byte(want)})
			if err == nil && string(result.Stdout) != want {
				err = fmt.Errorf("got %.40q, want %q", result.Stdout, want)
			}
			return err
		})
	}
	check(t, group.Wait())
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"format_version":1,"mode":"mapped","state":{"size":5,"blocks":{"0":"00ff"}},"memory":{"size":9,"blocks":{}}}`))
	f.Add([]byte(`{"format_version":2,"state":"other"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := qemu.ParseManifest(data); err != nil && !errors.Is(err, providers.ErrCheckpointUnusable) {
			t.Fatalf("a manifest that cannot be read must be a definite refusal, not %v", err)
		}
	})
}
