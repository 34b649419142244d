package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// flagRuntime is a runtime whose sandbox is one file, named by WP_SANDBOX alone.
var flagRuntime = providers.Commands{
	Create:  `touch "$WP_STATE/$WP_SANDBOX"`,
	Exec:    `[ "$2" = errand ] || exec "$@"`,
	Status:  `[ -e "$WP_STATE/$WP_SANDBOX" ] || exit 3`,
	Suspend: `mv "$WP_STATE/$WP_SANDBOX" "$WP_SNAPSHOT/memory"`,
	Resume:  `cp "$WP_SNAPSHOT/memory" "$WP_STATE/$WP_SANDBOX"`,
	Kill:    `rm -f "$WP_STATE/$WP_SANDBOX"`,
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// boot starts generation 1 of flagRuntime, as changed.
func boot(t *testing.T, change func(*providers.Config)) (*Backend, helper.Ref) {
	t.Helper()
	config := providers.Config{Home: t.TempDir(), Commands: flagRuntime}
	change(&config)
	b, err := New(config)
	must(t, err)
	awkward := filepath.Join(t.TempDir(), `it's "$(exit 9)" a dir`)
	ref := helper.Ref{Installation: "i", Generation: 1, Allocation: providers.Allocation{
		ID: "a", StateDir: awkward + "/state", SnapshotDir: awkward + "/snapshots", WorkspaceDir: awkward + "/workspace",
	}}
	must(t, b.Boot(t.Context(), ref))
	return b, ref
}

func wantState(t *testing.T, b *Backend, ref helper.Ref, want providers.State) {
	t.Helper()
	if got, err := b.Inspect(t.Context(), ref); err != nil || got.State != want {
		t.Fatalf("generation %d is %q (%v), want %s", ref.Generation, got.State, err, want)
	}
}

func TestAnOldGenerationNeverAnswersForItsSuccessor(t *testing.T) {
	for _, retention := range []providers.Retention{providers.RetainSnapshot, providers.RetainMemory} {
		b, first := boot(t, func(c *providers.Config) { c.Retention = retention })
		snap, err := b.Capture(t.Context(), first, "s")
		must(t, err)
		if (len(snap.Paths) == 0) != (retention == providers.RetainMemory) {
			t.Errorf("retention %s gave the paths %q", retention, snap.Paths)
		}
		if retention == providers.RetainSnapshot {
			must(t, b.Remove(t.Context(), first))
		}
		snap.ID, snap.Generation = "s", 1
		second := first
		second.Generation = 2
		must(t, b.Restore(t.Context(), second, snap))
		wantState(t, b, first, providers.StateAbsent)
		must(t, b.Remove(t.Context(), first))
		wantState(t, b, second, providers.StateRunning)
	}
}

func TestOnlyExit3IsADefiniteNo(t *testing.T) {
	for exit, definite := range map[int]bool{1: false, 3: true, 127: false} {
		b, ref := boot(t, func(c *providers.Config) {
			c.Commands.Status = fmt.Sprint("echo the reason >&2; exit ", exit)
			c.Commands.Verify = c.Commands.Status
		})
		if _, err := b.Inspect(t.Context(), ref); (err == nil) != definite {
			t.Errorf("status exited %d, and Inspect returned %v", exit, err)
		}
		err := b.Check(t.Context(), ref, providers.Snapshot{ID: "s"})
		if errors.Is(err, providers.ErrCheckpointUnusable) != definite || !strings.Contains(fmt.Sprint(err), "the reason") {
			t.Errorf("verify exited %d, and Check returned %v", exit, err)
		}
	}
}

func TestAfterAFailedCapture(t *testing.T) {
	const pauseAndFail = `rm "$WP_STATE/$WP_SANDBOX"; exit 1`
	for name, test := range map[string]struct {
		suspend, thaw string
		want          providers.State
	}{
		"no thaw":                  {"exit 1", "", providers.StateAbsent},
		"thaw works":               {pauseAndFail, flagRuntime.Create, providers.StateRunning},
		"thaw refuses what runs":   {"exit 1", "exit 1", providers.StateRunning},
		"thaw fails":               {pauseAndFail, "exit 1", providers.StatePaused},
		"thaw says the guest died": {pauseAndFail, "exit 3", providers.StateAbsent},
	} {
		t.Run(name, func(t *testing.T) {
			b, ref := boot(t, func(c *providers.Config) { c.Commands.Suspend, c.Commands.Thaw = test.suspend, test.thaw })
			if _, err := b.Capture(t.Context(), ref, "s"); err == nil {
				t.Fatal("the capture succeeded")
			}
			if err := b.Thaw(t.Context(), ref); (err == nil) != (test.want == providers.StateRunning) {
				t.Errorf("Thaw returned %v", err)
			}
			wantState(t, b, ref, test.want)
		})
	}
}

func TestADaemonThatKeepsTheStreamsHoldsNothingUp(t *testing.T) {
	const daemon = `exec 3<&0; WP_TEST_DAEMON="$WP_STATE" sleep 3600 <&3 & `
	b, ref := boot(t, func(c *providers.Config) {
		c.Commands.Create = daemon + c.Commands.Create
		c.Commands.Exec = daemon + c.Commands.Exec
	})
	t.Cleanup(func() {
		must(t, proc.KillMarked(context.Background(), "WP_TEST_DAEMON="+filepath.Join(ref.ScratchDir(), "state")))
	})
	input := bytes.Repeat([]byte("\x00\xff\r\n"), 1<<18)
	got, err := b.Exec(t.Context(), ref, providers.Command{Argv: []string{"sh", "-c", "head -c 500000; echo e >&2; exit 7"}, Stdin: input})
	must(t, err)
	if !bytes.Equal(got.Stdout, input[:500000]) || string(got.Stderr) != "e\n" || got.ExitCode != 7 {
		t.Errorf("got %d bytes, %q and exit code %d", len(got.Stdout), got.Stderr, got.ExitCode)
	}
}

func TestAKillThatKillsNothingIsAnError(t *testing.T) {
	b, ref := boot(t, func(c *providers.Config) { c.Commands.Kill = "true" })
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := b.Remove(ctx, ref); err == nil {
		t.Error("Remove succeeded")
	}
	wantState(t, b, ref, providers.StateRunning)
}

func TestTheEnvironmentStaysOutOfArguments(t *testing.T) {
	b, ref := boot(t, func(c *providers.Config) {
		c.Dir = t.TempDir()
		c.Commands.Exec = `echo "$@" >>arguments; cat >>input`
	})
	ref.Spec.Env = map[string]string{"TOKEN": "hunter2"}
	must(t, b.Boot(t.Context(), ref))
	_, err := b.Exec(t.Context(), ref, providers.Command{Argv: []string{"true"}})
	must(t, err)
	for file, want := range map[string]bool{"arguments": false, "input": true} {
		data, err := os.ReadFile(filepath.Join(b.config.Dir, file))
		must(t, err)
		if bytes.Contains(data, []byte("hunter2")) != want {
			t.Errorf("%s: %s", file, data)
		}
	}
}

func TestARuntimeWithItsOwnStore(t *testing.T) {
	b, ref := boot(t, func(c *providers.Config) { c.Commands.Artifacts = `printf '/no such/a\r\n\n/no such/b\n'` })
	snap, err := b.Capture(t.Context(), ref, "s")
	if must(t, err); !slices.Equal(snap.Paths, []string{"/no such/a", "/no such/b"}) {
		t.Errorf("paths: %q", snap.Paths)
	}
	if err := b.Check(t.Context(), ref, snap); !errors.Is(err, providers.ErrCheckpointUnusable) {
		t.Errorf("Check of missing files returned %v", err)
	}
}

func TestDescribe(t *testing.T) {
	for _, test := range []struct {
		create   string
		declared providers.Mounting
		want     providers.WorkspaceKind
	}{
		{`run -v "$WP_WORKSPACE"`, "", providers.WorkspaceDirectory},
		{`./create.sh`, "", providers.WorkspaceNone},
		{`./create.sh`, providers.MountDirectory, providers.WorkspaceDirectory},
		{`cp -r "$WP_WORKSPACE" .`, providers.MountNone, providers.WorkspaceNone},
	} {
		b := Backend{config: providers.Config{Commands: providers.Commands{Create: test.create}, Workspace: test.declared}}
		if d, err := b.Describe(t.Context()); err != nil || d.Capabilities != (providers.Capabilities{Workspace: test.want}) {
			t.Errorf("%+v: got %+v, %v", test, d.Capabilities, err)
		}
	}
	b, _ := boot(t, func(c *providers.Config) { c.Commands.Version = "no-such-runtime --version" })
	if _, err := b.Describe(t.Context()); !errors.Is(err, providers.ErrHost) || !strings.Contains(err.Error(), "no-such-runtime") {
		t.Errorf("a missing runtime gave %v", err)
	}
}

func TestAnErrorKeepsTheEndOfALongComplaint(t *testing.T) {
	b, ref := boot(t, func(c *providers.Config) {
		c.Commands.Suspend = `printf 'failed: %020000d: the cause\nstack' 0 >&2; exit 1`
	})
	_, err := b.Capture(t.Context(), ref, "s")
	if text := fmt.Sprint(err); !strings.Contains(text, "failed: 0") || !strings.HasSuffix(text, "the cause") || len(text) > maxQuoted {
		t.Errorf("got %q", text)
	}
}
