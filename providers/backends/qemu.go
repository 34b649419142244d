package backends

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/kvm"
)

var qemuBackend = Descriptor{
	Name:     providers.KindQEMU,
	Open:     func(config providers.Config) (helper.Backend, error) { return qemu.New(config) },
	Forms:    providers.FormDisk,
	Targets:  map[string]string{"qemu": "provider: qemu"},
	Keys:     []string{"runtime", "firmware", "accel", "snapshot"},
	Defaults: "{accel: auto, snapshot: mapped}",
	Find:     findQEMU,
	Start:    chooseAccel,
	Needs:    qemuNeeds,
}

func findQEMU(_ context.Context, s *Settings) (err error) {
	if s.Runtime != "" {
		if _, err := exec.LookPath(s.Runtime); err != nil {
			return fmt.Errorf("runtime: %w", err)
		}
	} else if s.Runtime, err = exec.LookPath("qemu-system-x86_64"); err != nil {
		return hostError("qemu-system-x86_64 is not on PATH; install it (Debian and Ubuntu: qemu-system-x86), or name it with --set runtime=PATH")
	}
	if _, err := qemu.Mkfs(); err != nil {
		return hostError("mkfs.ext4 is not on PATH; install e2fsprogs")
	}
	return nil
}

// chooseAccel resolves AccelAuto. Emulation must be chosen, or allowed: a runner whose KVM broke must not go green.
func chooseAccel(_ context.Context, config *providers.Config, opts Options) (func() error, error) {
	if config.Accel == providers.AccelTCG {
		return nil, nil
	}
	switch err := kvm.Check(); {
	case err == nil:
		config.Accel = providers.AccelKVM
	case config.Accel == providers.AccelAuto && opts.MayEmulate && !opts.RequireKVM:
		config.Accel = providers.AccelTCG
	case opts.RequireKVM:
		return nil, hostError("--require-kvm was given, but %v", err)
	default:
		return nil, hostError("%v. To accept software emulation, add --set accel=tcg; for KVM on an emulated CPU, run the command under `wakeproof lab --`", err)
	}
	return nil, nil
}

func qemuNeeds(ctx context.Context, config providers.Config) (Needs, error) {
	mkfs, err := qemu.Mkfs()
	if err != nil {
		return Needs{}, err
	}
	firmwareDirs, err := exec.CommandContext(ctx, config.Runtime, "-L", "help").Output()
	if err != nil {
		return Needs{}, fmt.Errorf("asking %s where its firmware is: %w", config.Runtime, err)
	}
	prefix := filepath.Join(filepath.Dir(config.Runtime), "..")
	files := []string{"/etc/mke2fs.conf", prefix + "/lib*/qemu/accel-*.so", prefix + "/lib/*/qemu/accel-*.so"}
	for dir := range strings.Lines(string(firmwareDirs)) {
		// One by one, because many are links into other packages.
		files = append(files, strings.TrimSpace(dir)+"/*.bin", strings.TrimSpace(dir)+"/*.rom")
	}
	return Needs{Programs: []string{mkfs, "nsenter"}, Files: files}, nil
}
