package prepare

import (
	"context"
	"errors"

	"github.com/wakeproof/wakeproof/providers/backends/microsandbox/msbrelease"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
)

func resolveMicrosandbox(ctx context.Context, r *Resolved) error {
	files, err := msbrelease.Resolve(ctx, r.Target)
	if errors.Is(err, msbrelease.ErrFetch) {
		return hostError("%v", err)
	}
	r.Config.Runtime, r.Config.Firmware = files.Runtime, files.Firmware
	r.recipe.Forms = image.Archive
	return err
}
