package msbtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/fixtures/lab"
	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
)

// setup is what the test on the host tells its copy in the lab.
type setup struct {
	CLI, SDK string
	Config   providers.Config
	Spec     providers.Spec
}

// TestBackend covers what no scenario of the quick profile reaches. All of it shares one guest,
// because each boot in the lab is slow.
func TestBackend(t *testing.T) {
	if !emulation.InLab() {
		rerunInLab(t)
		return
	}
	var s setup
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		t.Fatal(err)
	}
	// Far too long for the sockets that msb keeps in its home.
	s.Config.Home = filepath.Join(t.TempDir(), strings.Repeat("deep ", 30))
	g := guest{t: t, setup: s, gen: 1}
	var err error
	g.alloc, err = install.NewAllocation(t.TempDir())
	g.must(errors.Join(err, os.Mkdir(s.Config.Home, 0o700)))
	_, err = g.client(s.CLI).Create(t.Context(), g.attempt(), g.gen, s.Spec)
	g.must(err)
	g.sh(`echo "$SECRET" >/kept && echo "$SECRET" >/workspace/kept && sync`)

	snap := g.suspend()
	g.sdkJudgesTheSnapshot(snap)

	// The second capture is of a guest whose memory is mapped from a file that has been deleted.
	for cycle := range 2 {
		g.must(g.resume(s.CLI, snap))
		if cycle == 0 && len(g.find(s.Config.Home, ".ram")) != 1 {
			t.Error("the forked restore made no copy of the guest's memory")
		}
		g.must(g.client(s.CLI).DeleteSnapshot(t.Context(), g.attempt(), snap))
		if left := g.find(s.Config.Home, ".ram"); len(left) > 0 {
			t.Errorf("the deleted snapshot's memory is still in %s", left)
		}
		if cycle == 0 {
			snap = g.suspend()
		}
	}
	if got := g.sh(`cat /kept /workspace/kept; echo "$SECRET"`); got != strings.Repeat("a b\n", 3) {
		t.Errorf("after two restores, the files and the environment hold %q", got)
	}
	// The backend counts these files to decide when to merge them.
	if layers, _ := filepath.Glob(filepath.Join(s.Config.Home, "msb/sandboxes/*/*.qcow2")); len(layers) != 2 {
		t.Errorf("after two restores, the root disk's layers are %q of %q", layers, g.find(s.Config.Home, ".qcow2"))
	}
	g.aCrashedGuestStaysDown()
}

func rerunInLab(t *testing.T) {
	files := defaultRelease(t)
	built, err := image.Build(t.Context(), image.Recipe{Guest: testkit.Binary(t, "wakeproof-guest"), Forms: providers.FormArchive})
	if err != nil {
		t.Fatal(err)
	}
	s := setup{
		CLI: testkit.Binary(t, "wakeproof-helper"), SDK: sdkHelper(t),
		Config: providers.Config{
			Provider: providers.KindMicrosandbox, Installation: "test", Runtime: files.Runtime, Firmware: files.Firmware,
			Integrity: true, Restore: providers.RestoreForked,
		},
		Spec: providers.Spec{MemoryMiB: 128, CPUs: 1, Image: built.Image, Env: map[string]string{"SECRET": "a b"}},
	}
	self, _ := os.Executable()
	machine, err := lab.New(t.Context(), lab.Options{
		Wakeproof: testkit.Binary(t, "wakeproof"), Dir: t.TempDir(), Contents: lab.Contents{Include: []string{self, s.CLI, s.SDK, files.Runtime}},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer machine.Close()
	if err := machine.Boot(t.Context()); err != nil {
		t.Fatal(err)
	}
	input, _ := json.Marshal(s)
	var out bytes.Buffer
	// A user's own settings for msb must not reach it.
	command := lab.Command{Argv: []string{self, "-test.run=^TestBackend$", "-test.v"}, Dir: "/", Stdin: input, Env: []string{"MSB_AGENTD_PATH=/nowhere"}}
	if code, err := machine.Run(t.Context(), command, &out, &out); code != 0 || err != nil || !strings.Contains(out.String(), "--- PASS: TestBackend") {
		t.Fatalf("exit code %d, %v:\n%s", code, err, &out)
	}
}

type guest struct {
	t *testing.T
	setup
	alloc providers.Allocation
	gen   providers.Generation
}

func (g *guest) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guest) client(path string) providers.Client {
	return providers.Client{Caller: helper.Process{Path: path}, Config: g.Config, Timeout: 5 * time.Minute}
}

func (g *guest) attempt() providers.Attempt {
	return providers.Attempt{Allocation: g.alloc, ID: providers.OperationID(providers.NewID())}
}

func (g *guest) sh(script string) string {
	g.t.Helper()
	result, err := g.client(g.CLI).RunCommand(g.t.Context(), g.alloc, g.gen, providers.Command{Argv: []string{"/bin/sh", "-c", script}})
	if err != nil || result.ExitCode != 0 {
		g.t.Fatalf("%s: exit code %d, %v: %s", script, result.ExitCode, err, result.Stderr)
	}
	return string(result.Stdout)
}

func (g *guest) suspend() providers.Snapshot {
	g.t.Helper()
	snap, err := g.client(g.CLI).Suspend(g.t.Context(), g.attempt(), g.gen, g.Spec)
	g.must(err)
	return snap
}

func (g *guest) resume(helperPath string, snap providers.Snapshot) error {
	g.gen++
	_, err := g.client(helperPath).Resume(g.t.Context(), g.attempt(), snap, g.gen, g.Spec)
	return err
}

func (g *guest) find(dir, suffix string) (paths []string) {
	g.must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// sdkJudgesTheSnapshot has the SDK open and verify what the command line captured, and load the
// image. That is all that it will do with this runtime.
func (g *guest) sdkJudgesTheSnapshot(snap providers.Snapshot) {
	disk, err := os.OpenFile(g.find(snap.Paths[0], ".raw")[0], os.O_RDWR, 0)
	g.must(err)
	defer disk.Close()
	flip := func() {
		var b [1]byte
		_, err := disk.ReadAt(b[:], 2048)
		b[0] ^= 1
		_, writeErr := disk.WriteAt(b[:], 2048)
		g.must(errors.Join(err, writeErr))
	}
	flip()
	if err := g.resume(g.SDK, snap); !errors.Is(err, providers.ErrCheckpointUnusable) {
		g.t.Errorf("the SDK, on a changed disk: %v", err)
	}
	flip()
	if err := g.resume(g.SDK, snap); !errors.Is(err, providers.ErrRestoreFailed) || !strings.Contains(err.Error(), "refuses to launch") {
		g.t.Errorf("the SDK, on a sound snapshot: %v", err)
	}
	if layers := g.find(filepath.Join(g.Config.Home, "msb-sdk"), ".erofs"); len(layers) == 0 {
		g.t.Error("the SDK loaded no image")
	}
}

// aCrashedGuestStaysDown guards against `msb exec`, which boots a crashed sandbox afresh.
func (g *guest) aCrashedGuestStaysDown() {
	ctx, client := g.t.Context(), g.client(g.CLI)
	compute, err := client.InspectCompute(ctx, g.alloc, g.gen)
	if err != nil || len(compute.PIDs) != 1 {
		g.t.Fatalf("%+v, %v", compute, err)
	}
	machine, _ := proc.Identify(compute.PIDs[0])
	g.must(errors.Join(machine.Signal(syscall.SIGKILL), machine.Wait(ctx)))
	if _, err := client.RunCommand(ctx, g.alloc, g.gen, providers.Command{Argv: []string{"/bin/true"}}); !errors.Is(err, providers.ErrNotFound) {
		g.t.Errorf("a command in a crashed guest: %v", err)
	}
	g.must(client.Kill(ctx, g.attempt()))
	if left, err := os.ReadDir(filepath.Join(g.Config.Home, "msb", "sandboxes")); err != nil || len(left) > 0 {
		g.t.Errorf("after kill, the runtime holds %v, %v", left, err)
	}
}
