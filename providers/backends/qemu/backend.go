// Package qemu is the backend that runs each compute as a QEMU microvm. It touches the directories
// of the allocation, reads the guest image, and starts and ends its own QEMU processes.
package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/gateway"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Backend implements helper.Backend, helper.Checkpointer and helper.Adopter, for one request.
type Backend struct {
	config providers.Config
	// exit tells how the QEMU that this request launched has ended.
	exit <-chan syscall.WaitStatus
}

// New returns the backend for a configuration whose runtime, firmware and accelerator are resolved.
func New(config providers.Config) (*Backend, error) {
	switch {
	case config.Accel != providers.AccelKVM && config.Accel != providers.AccelTCG:
		return nil, fmt.Errorf("accel is %.32q, and must be kvm or tcg", config.Accel)
	case config.Snapshot != providers.SnapshotMapped && config.Snapshot != providers.SnapshotStream:
		return nil, fmt.Errorf("snapshot is %.32q, and must be mapped or stream", config.Snapshot)
	}
	return &Backend{config: config}, nil
}

// Describe implements helper.Backend.
func (b *Backend) Describe(ctx context.Context) (providers.Description, error) {
	out, err := exec.CommandContext(ctx, b.config.Runtime, "--version").CombinedOutput()
	version := regexp.MustCompile(`QEMU emulator version (\S+)`).FindSubmatch(out)
	if err != nil || version == nil { // Such as a missing library, or a wrapper's mistake.
		return providers.Description{}, providers.OwnerHost.Errorf("%s does not run as QEMU here (%v): --version printed %q",
			b.config.Runtime, cmp.Or(err, errors.New("no version")), TellingLine(string(out)))
	}
	virtualization := providers.VirtualizationEmulated
	if b.config.Accel == providers.AccelKVM {
		virtualization = providers.VirtualizationKVM
	}
	if b.config.Snapshot == providers.SnapshotMapped {
		if err := checkMemoryReadable(); err != nil {
			return providers.Description{}, err
		}
	}
	return providers.Description{
		RuntimeName: "qemu", RuntimeVersion: string(version[1]), Virtualization: virtualization,
		Capabilities: providers.Capabilities{
			Suspension: true, Retention: providers.RetainSnapshot, Clones: true, Workspace: providers.WorkspaceDisk,
			FormatVersion: &providers.VersionField{File: ManifestFile, Key: "format_version"},
			Network:       &providers.NetworkSupport{Host: gateway.HostName},
		},
	}, nil
}

// Boot implements helper.Backend.
func (b *Backend) Boot(ctx context.Context, ref helper.Ref) error {
	m := machine{ref}
	if err := m.makeDir(); err != nil {
		return err
	}
	if err := m.ensureWorkspace(ctx); err != nil {
		return err
	}
	args, err := b.bootArgs(m)
	if err != nil {
		return err
	}
	if err := b.launch(ctx, m, args); err != nil {
		return err
	}
	ctx, cancel := beforeDeadline(ctx)
	defer cancel()
	if err := m.startAgent(ctx); err != nil {
		return m.explain(ctx, "the guest did not boot", b.startFailure(ctx, err))
	}
	return nil
}

func (m machine) startAgent(ctx context.Context) error {
	if err := m.withMonitor(ctx, controlSocket, m.confirmStart); err != nil {
		return err
	}
	start := port.Request{Command: providers.Command{Argv: []string{providers.GuestBinary, "agent"}}, Env: m.Spec.Env, Detach: true}
	result, err := m.ask(ctx, start)
	if err == nil && result.ExitCode != 0 {
		return fmt.Errorf("the agent did not start: %.200q", result.Stderr)
	}
	return err
}

// Inspect implements helper.Backend.
func (b *Backend) Inspect(ctx context.Context, ref helper.Ref) (providers.Compute, error) {
	m := machine{ref}
	absent := providers.Compute{State: providers.StateAbsent}
	process, err := m.process()
	if err != nil || !process.Alive() {
		return absent, err
	}
	var status runState
	err = m.withMonitor(ctx, statusSocket, func(mon *monitor) (err error) {
		status, err = mon.runState()
		return err
	})
	if err != nil {
		// QEMU closes its sockets a moment before it counts as gone.
		if ctx.Err() == nil && disconnected(err) && process.Wait(ctx) == nil {
			return absent, nil
		}
		return providers.Compute{}, err
	}
	compute := providers.Compute{State: providers.StatePaused, PIDs: []int{process.PID}}
	if status == running {
		compute.State = providers.StateRunning
	}
	return compute, nil
}

// Exec implements helper.Backend.
func (b *Backend) Exec(ctx context.Context, ref helper.Ref, cmd providers.Command) (providers.Result, error) {
	m := machine{ref}
	result, err := m.ask(ctx, port.Request{Command: cmd, Env: ref.Spec.Env})
	if err != nil {
		return result, m.explain(ctx, "the guest did not answer", providers.OwnerRuntime.Own(err))
	}
	return result, nil
}

// Remove implements helper.Backend.
func (b *Backend) Remove(ctx context.Context, ref helper.Ref) error {
	m := machine{ref}
	process, err := m.process()
	if err != nil {
		return err
	}
	if err := errors.Join(process.Kill(ctx), m.stopNetwork(ctx)); err != nil {
		return err
	}
	if err := os.Remove(m.layer()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// What the guest read and wrote of its disk is memory to give back as well.
	if err := (helper.Disk{}).Evict([]string{m.workspace()}); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return remove.Tree(m.dir())
}
