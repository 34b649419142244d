package backends

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox/msbrelease"
	"github.com/wakeproof/wakeproof/providers/helper"
)

var microsandboxBackend = Descriptor{
	Name:        providers.KindMicrosandbox,
	Open:        func(config providers.Config) (helper.Backend, error) { return microsandbox.New(config) },
	Forms:       providers.FormArchive,
	Targets:     map[string]string{"microsandbox": "provider: microsandbox"},
	Keys:        []string{"runtime", "firmware", "integrity", "restore", "sha256.package"},
	Defaults:    "{runtime: " + msbrelease.Default + ", integrity: true, restore: eager}",
	ReadRuntime: readRelease,
	Check: func(s Settings) error {
		if s.Package != "" && !msbrelease.IsNumber(s.Runtime) {
			return errors.New("sha256.package pins a fetched microsandbox release, and this target fetches none")
		}
		return nil
	},
	Find: func(ctx context.Context, s *Settings) error {
		files, err := msbrelease.Resolve(ctx, msbrelease.Files{Runtime: s.Runtime, Firmware: s.Firmware}, s.Package)
		if errors.Is(err, msbrelease.ErrFetch) {
			return hostError("%v", err)
		}
		s.Runtime, s.Firmware = files.Runtime, files.Firmware
		return err
	},
}

func readRelease(text, path string) (string, error) {
	switch release := strings.TrimPrefix(strings.ToLower(text), "v"); {
	case msbrelease.IsNumber(release):
		return release, nil
	case release == "latest" || strings.Trim(release, "0123456789.x") == "":
		return "", fmt.Errorf("expected an exact release number, such as %s, or the path of msb", msbrelease.Default)
	}
	return path, nil
}
