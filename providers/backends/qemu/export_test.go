package qemu

import (
	"context"
	"errors"

	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// ParseManifest is for the fuzzer.
func ParseManifest(data []byte) error {
	_, err := parseManifest(data)
	return err
}

// PlainSuspend is QEMU's own way at its best: migrate to a file with no bandwidth cap, fsync, and
// kill. Nothing is hashed or journalled.
func PlainSuspend(ctx context.Context, source helper.Ref, file string) error {
	m := machine{source}
	err := m.withMonitor(ctx, controlSocket, func(mon *monitor) error {
		return errors.Join(mon.run("stop", nil), saveStream(mon, file))
	})
	process, processErr := m.process()
	return errors.Join(err, processErr, helper.Sync(file), process.Kill(ctx), remove.Tree(m.dir()))
}

// PlainResume undoes PlainSuspend, straight onto the workspace disk.
func (b *Backend) PlainResume(ctx context.Context, target helper.Ref, file string) error {
	m := machine{target}
	if err := errors.Join(m.makeDir(), b.launch(ctx, m, append(b.args(m, m.workspace(), ""), "-S", "-incoming", "defer"))); err != nil {
		return err
	}
	return b.load(ctx, m, file)
}
