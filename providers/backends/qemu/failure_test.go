package qemu_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
)

func (g *guest) wrap(script string) {
	g.client.Config.Runtime = testkit.WriteFile(g.tb, "qemu", "#!/bin/sh\n"+`[ "$1" = --version ] && exec qemu-system-x86_64 "$@"`+"\n"+script+"\n")
}

func expectOwner(t *testing.T, err error, owner providers.Owner, said string) {
	t.Helper()
	if err == nil || providers.OwnerOf(err) != owner || !strings.Contains(err.Error(), said) {
		t.Errorf("got %v, owned by %q; want %q, owned by %q", err, providers.OwnerOf(err), said, owner)
	}
}

const (
	rejectsFlags = `exec qemu-system-x86_64 "$@" -device no-such-device`
	crashes      = `ulimit -c 0; kill -SEGV $$`
)

func TestAFailedBootIsTheRuntimesOnlyIfItCrashed(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*guest)
		owner   providers.Owner
		said    string
	}{
		"flags rejected": {func(g *guest) { g.wrap(rejectsFlags) }, providers.OwnerWakeproof, "'no-such-device' is not a valid device"},
		"crash":          {func(g *guest) { g.wrap(crashes) }, providers.OwnerRuntime, "segmentation fault"},
		"killed":         {func(g *guest) { g.wrap("kill -KILL $$") }, providers.OwnerHost, "killed"},
		"init fails": {
			func(g *guest) { g.spec.Image.Disk = testkit.WriteFile(g.tb, "root", strings.Repeat("\x00", 1<<16)) },
			providers.OwnerWakeproof, "wakeproof init: mounting /dev/vd",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGuest(t, providers.SnapshotMapped, 192)
			c.arrange(g)
			_, err := g.client.Create(t.Context(), g.attempt(), 1, g.spec)
			expectOwner(t, err, c.owner, c.said)
		})
	}
}

func TestASilentBootIsReportedBeforeTheDeadline(t *testing.T) {
	t.Parallel()
	g := newGuest(t, providers.SnapshotMapped, 192)
	g.wrap(`exec qemu-system-x86_64 "$@" -S`)
	_, err := g.client.Do(t.Context(), providers.Request{
		Op: providers.OpCreate, Allocation: g.alloc, OperationID: "silent", Generation: 1, Spec: g.spec, Deadline: time.Now().Add(10 * time.Second),
	})
	expectOwner(t, err, providers.OwnerWakeproof, "no answer")
}

func TestAFailedRestoreIsOursOnlyIfQEMUNeverSawTheSnapshot(t *testing.T) {
	t.Parallel()
	g := newGuest(t, providers.SnapshotMapped, 192)
	const forks = `qemu-system-x86_64 "$@"; exit $?` // The memory to capture is then a child's.
	g.wrap(forks)
	g.create()
	g.load(16)
	snap := g.suspend()
	resume := func(script string) error {
		g.wrap(script)
		g.gen++
		_, err := g.client.Resume(t.Context(), g.attempt(), snap, g.gen, g.spec)
		return err
	}
	expectOwner(t, resume(rejectsFlags), providers.OwnerWakeproof, "no-such-device")
	expectOwner(t, resume(crashes), providers.OwnerRuntime, "crashed")
	check(t, resume(forks))
	g.verify()
	check(t, g.client.KillCompute(t.Context(), g.attempt(), g.gen))

	// These stand for a QEMU that captured the wrong bytes.
	reseal := func() { snap.Seal = must(qemu.Reseal(t.Context(), snap.Paths[0], g.alloc.WorkspaceDir))(t) }
	check(t, os.Truncate(memoryOf(snap), 0))
	check(t, os.Truncate(memoryOf(snap), 192<<20))
	reseal()
	expectOwner(t, resume(forks), providers.OwnerRuntime, "did not restore")
	check(t, os.Truncate(filepath.Join(snap.Paths[0], qemu.StateFile), 100))
	reseal()
	expectOwner(t, resume(forks), providers.OwnerRuntime, "QEMU said")
}

func TestTheTellingLineIsTheCauseAndNotWhatFollows(t *testing.T) {
	const panicked = "[    2.1] Kernel panic - not syncing: Attempted to kill init!\r\n[    2.2] Call Trace:\r\n"
	for output, want := range map[string]string{
		"": "",
		"[    0.3] ACPI: no tables\r\nwakeproof init: no disk\r\n" + panicked: "wakeproof init: no disk",
		"[    0.3] ACPI: no tables\r\n" + panicked:                            "[    2.1] Kernel panic - not syncing: Attempted to kill init!",
		"qemu: warning: old flag\nqemu: bad flag\nTry --help\n":               "qemu: bad flag",
		"[    0.3] first\n[    0.4] last\n\n":                                 "",
	} {
		if got := qemu.TellingLine(output); got != want {
			t.Errorf("%q: got %q, want %q", output, got, want)
		}
	}
}
