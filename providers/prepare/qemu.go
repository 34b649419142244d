package prepare

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
)

func resolveQEMU(ctx context.Context, r *Resolved) (err error) {
	if r.Config.Runtime != "" {
		if _, err := exec.LookPath(r.Config.Runtime); err != nil {
			return fmt.Errorf("runtime: %w", err)
		}
	} else if r.Config.Runtime, err = exec.LookPath("qemu-system-x86_64"); err != nil {
		return hostError("qemu-system-x86_64 is not on PATH; install it (Debian and Ubuntu: qemu-system-x86), or name it with --set runtime=PATH")
	}
	if _, err := qemu.Mkfs(); err != nil {
		return hostError("mkfs.ext4 is not on PATH; install e2fsprogs")
	}

	var kernel image.Kernel
	if r.Config.Firmware != "" {
		if kernel, err = image.OpenKernel(ctx, r.Config.Firmware); err != nil {
			return fmt.Errorf("firmware: %w", err)
		}
	} else if kernel, err = image.DistributionKernel(ctx); err != nil {
		return hostError("getting the guest kernel: %v", err)
	}
	r.Config.Firmware = cmp.Or(kernel.ELF, kernel.BzImage)
	r.recipe.Forms, r.recipe.Kernel = image.Disk, kernel
	return nil
}

// startQEMU resolves AccelAuto. Emulation must be chosen, or allowed: a runner whose KVM broke must not go green.
func startQEMU(_ context.Context, r *Installation, opts Options) error {
	config := &r.Client.Config
	if config.Accel == providers.AccelTCG {
		return nil
	}
	err := CheckKVM()
	switch {
	case err == nil:
		config.Accel = providers.AccelKVM
	case config.Accel == providers.AccelAuto && opts.MayEmulate && !opts.RequireKVM:
		config.Accel = providers.AccelTCG
	case opts.RequireKVM:
		return hostError("--require-kvm was given, but %v", err)
	default:
		return hostError("%v. To accept software emulation, add --set accel=tcg; for KVM on an emulated CPU, run the command under `wakeproof lab --`", err)
	}
	return nil
}
