package qemu

import (
	"context"
	"errors"
	"os"

	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// ParseManifest is for the fuzzer.
func ParseManifest(data []byte) error {
	_, err := parseManifest(data)
	return err
}

// Baseline is QEMU's fastest way to save a guest, as its docs/devel/migration/mapped-ram.rst gives
// it: a stopped guest, mapped-ram, multifd and direct-io. Nothing is hashed or journalled.
type Baseline struct {
	*Backend
	Ref      helper.Ref
	File     string
	Channels int
}

func (b Baseline) configure(mon *monitor) error {
	capabilities := []arguments{{"capability": "mapped-ram", "state": true}, {"capability": "multifd", "state": true}}
	return errors.Join(
		mon.run("migrate-set-capabilities", arguments{"capabilities": capabilities}),
		mon.run("migrate-set-parameters", arguments{"direct-io": true, "multifd-channels": b.Channels}),
	)
}

// Available says why the running guest's QEMU cannot do it, if it cannot.
func (b Baseline) Available(ctx context.Context) error {
	return machine{b.Ref}.withMonitor(ctx, controlSocket, b.configure)
}

// Suspend migrates to the file with no bandwidth cap, syncs it, and kills QEMU.
func (b Baseline) Suspend(ctx context.Context) error {
	m := machine{b.Ref}
	err := m.withMonitor(ctx, controlSocket, func(mon *monitor) error {
		return errors.Join(mon.run("stop", nil), saveStream(mon, b.File))
	})
	process, processErr := m.process()
	return errors.Join(err, processErr, helper.Sync(b.File), process.Kill(ctx), remove.Tree(m.dir()))
}

// Resume undoes Suspend, straight onto the workspace disk.
func (b Baseline) Resume(ctx context.Context) error {
	m := machine{b.Ref}
	dirErr := m.makeDir()
	cpu, cpuErr := b.cpuArgs(m, b.newCPU())
	if err := errors.Join(dirErr, cpuErr, b.launch(ctx, m, append(append(b.args(m, m.workspace(), ""), cpu...), "-S", "-incoming", "defer"))); err != nil {
		return err
	}
	return m.withMonitor(ctx, controlSocket, func(mon *monitor) error {
		return errors.Join(m.confirmStart(mon), b.configure(mon), mon.migrate("migrate-incoming", b.File, os.O_RDONLY), mon.run("cont", nil))
	})
}
