// Package prepare turns a target into something that can be called: it finds or fetches the runtime,
// builds the guest image, checks the pins, and decides what the guests will run on. It writes to
// the cache and to the run's directory.
//
// An error that wraps providers.ErrHost is this host's lack; a *DescribeError is the helper's
// failure; any other is a mistake in the target.
package prepare

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os/exec"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
	"github.com/wakeproof/wakeproof/providers/target"
)

// Resolved is a target with every file in place. Nothing has been run.
type Resolved struct {
	Target target.Target
	// Helper is the executable under test.
	Helper string
	// Config still lacks Installation and Home, and may have AccelAuto.
	Config providers.Config
	Spec   providers.Spec
	// Files are the helper, runtime, firmware and image, as far as the provider has them. See Installation.Identity.
	Files []File

	recipe image.Recipe
}

func hostError(format string, args ...any) error {
	return providers.Errorf(providers.ErrHost, format, args...)
}

// Resolve finds, fetches and builds all that the target needs, and checks its pins.
func Resolve(ctx context.Context, t target.Target) (*Resolved, error) {
	r := &Resolved{Target: t, Helper: t.Helper, recipe: image.Recipe{Base: t.Image, Forms: t.Backend().Forms}}
	var err error
	if r.recipe.Guest, err = cache.Sibling("wakeproof-guest"); err != nil {
		return nil, hostError("%v", err)
	}
	if r.Helper == "" {
		if r.Helper, err = cache.Sibling("wakeproof-helper"); err != nil {
			return nil, hostError("%v", err)
		}
	} else if _, err := exec.LookPath(r.Helper); err != nil {
		return nil, fmt.Errorf("helper: %w", err)
	}
	if err := r.findRuntime(ctx); err != nil {
		return nil, err
	}
	if err := r.identify(); err != nil {
		return nil, err
	}
	if r.Spec, err = r.SpecWith(ctx); err != nil {
		return nil, err
	}
	if t.Image == "" {
		built := File{Role: "image", Version: "bundled", SHA256: r.Spec.Image.Digest}
		r.Files = append(r.Files, built)
		err = built.check(t.SHA256.Image)
	}
	return r, err
}

func (r *Resolved) findRuntime(ctx context.Context) (err error) {
	settings := r.Target.BackendSettings()
	if find := r.Target.Backend().Find; find != nil {
		if err := find(ctx, &settings); err != nil {
			return err
		}
	}
	if r.Config = settings.Config; r.recipe.Forms&providers.FormDisk == 0 {
		return nil
	}
	kernel := &r.recipe.Kernel
	if r.Config.Firmware != "" {
		if *kernel, err = image.OpenKernel(ctx, r.Config.Firmware); err != nil {
			return fmt.Errorf("firmware: %w", err)
		}
	} else if *kernel, err = image.DistributionKernel(ctx); err != nil {
		return hostError("getting the guest kernel: %v", err)
	}
	r.Config.Firmware = cmp.Or(kernel.ELF, kernel.BzImage)
	return nil
}

// SpecWith returns the Spec for the target's image with host programs, such as "node", added to it.
func (r *Resolved) SpecWith(ctx context.Context, programs ...string) (providers.Spec, error) {
	recipe := r.recipe
	recipe.Programs = programs
	built, err := image.Build(ctx, recipe)
	if err != nil && (r.Target.Image == "" || len(programs) > 0 || ctx.Err() != nil) {
		return providers.Spec{}, hostError("building the guest image: %v", err)
	} else if err != nil {
		return providers.Spec{}, fmt.Errorf("image: %w", err)
	}
	spec := r.Target.Spec(built.Image)
	env := map[string]string{}
	maps.Copy(env, built.Env)
	maps.Copy(env, spec.Env)
	spec.Env = env
	return spec, nil
}
