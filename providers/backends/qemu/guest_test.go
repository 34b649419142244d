package qemu_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/kvm"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		check(tb, err)
		return value
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// guest is a real guest behind the built helper.
type guest struct {
	tb     testing.TB
	client providers.Client
	alloc  providers.Allocation
	spec   providers.Spec
	gen    providers.Generation
	ram    *challenge.Challenge
}

// newGuest makes the directories. It uses hardware KVM where there is any.
func newGuest(tb testing.TB, mode providers.SnapshotMode, memoryMiB int) *guest {
	kernel := must(image.DistributionKernel(tb.Context()))(tb)
	built := must(image.Build(tb.Context(), image.Recipe{Guest: testkit.Binary(tb, "wakeproof-guest"), Forms: providers.FormDisk, Kernel: kernel}))(tb)
	config := providers.Config{
		Provider: providers.KindQEMU, Installation: "test", Runtime: must(exec.LookPath("qemu-system-x86_64"))(tb),
		Firmware: kernel.ELF, Accel: providers.AccelTCG, Snapshot: mode,
	}
	if kvm.Check() == nil {
		config.Accel = providers.AccelKVM
	}
	// On disk, and with a name that QEMU's option syntax and a socket address would trip over.
	dir := must(os.MkdirTemp("/var/tmp", fmt.Sprintf("wakeproof-test, %0100d-", 0)))(tb)
	g := &guest{
		tb: tb, alloc: must(install.NewAllocation(dir))(tb), spec: providers.Spec{MemoryMiB: memoryMiB, CPUs: 1, Image: built.Image},
		client: providers.Client{Caller: helper.Process{Path: testkit.Binary(tb, "wakeproof-helper")}, Config: config, Timeout: 3 * time.Minute},
	}
	tb.Cleanup(func() {
		check(tb, g.client.Kill(context.Background(), g.attempt()))
		check(tb, remove.Tree(dir))
	})
	return g
}

func (g *guest) attempt() providers.Attempt {
	return providers.Attempt{Allocation: g.alloc, ID: providers.OperationID(providers.NewID())}
}

func (g *guest) exec(ctx context.Context, cmd providers.Command) (providers.Result, error) {
	return g.client.RunCommand(ctx, g.alloc, g.gen, cmd)
}

func (g *guest) sh(script string) string {
	g.tb.Helper()
	result := must(g.exec(g.tb.Context(), providers.Command{Argv: []string{"sh", "-c", script}}))(g.tb)
	if result.ExitCode != 0 {
		g.tb.Fatalf("%s: exit %d: %s", script, result.ExitCode, result.Stderr)
	}
	return string(result.Stdout)
}

func (g *guest) create() {
	g.tb.Helper()
	g.gen++
	must(g.client.Create(g.tb.Context(), g.attempt(), g.gen, g.spec))(g.tb)
}

func (g *guest) load(liveMiB int) {
	g.tb.Helper()
	g.ram = must(challenge.Start(g.tb.Context(), g.exec, challenge.Options{Seed: 1, Bytes: int64(liveMiB) << 20}))(g.tb)
}

func (g *guest) write() {
	g.tb.Helper()
	check(g.tb, g.ram.Advance(g.tb.Context(), g.exec, challenge.Step{Fraction: 0.1, Churn: true, Files: true}))
}

func (g *guest) verify() {
	g.tb.Helper()
	must(g.ram.Verify(g.tb.Context(), g.exec))(g.tb)
}

func (g *guest) suspend() providers.Snapshot {
	g.tb.Helper()
	return must(g.client.Suspend(g.tb.Context(), g.attempt(), g.gen, g.spec))(g.tb)
}

func (g *guest) resume(snap providers.Snapshot) {
	g.tb.Helper()
	g.gen++
	must(g.client.Resume(g.tb.Context(), g.attempt(), snap, g.gen, g.spec))(g.tb)
}

func (g *guest) consume(snap providers.Snapshot) {
	g.tb.Helper()
	check(g.tb, g.client.DeleteSnapshot(g.tb.Context(), g.attempt(), snap))
}
