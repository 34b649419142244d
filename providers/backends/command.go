package backends

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/command"
	"github.com/wakeproof/wakeproof/providers/helper"
)

var (
	//go:embed targets/gvisor.yaml
	gvisorTarget string
	//go:embed targets/criu.yaml
	criuTarget string
)

var commandBackend = Descriptor{
	Name:     providers.KindCommand,
	Open:     func(config providers.Config) (helper.Backend, error) { return command.New(config) },
	Forms:    providers.FormRootfs | providers.FormArchive,
	Targets:  map[string]string{"gvisor": gvisorTarget, "criu": criuTarget},
	Keys:     []string{"runtime", "commands", "retention", "workspace", "clones", "virtualization", "network", "format-version"},
	Defaults: "retention: snapshot",
	// As in the scripts themselves, a name without a slash is looked up on PATH.
	ReadRuntime: func(text, path string) (string, error) {
		if !strings.Contains(text, "/") {
			return text, nil
		}
		return path, nil
	},
	Check: func(s Settings) error {
		if s.OwnHelper && s.Commands == (providers.Commands{}) {
			return nil // Another party's helper makes its own calls.
		}
		return command.Validate(s.Config)
	},
	Find: findCommandRuntime,
}

func findCommandRuntime(_ context.Context, s *Settings) error {
	if s.Runtime == "" {
		return nil
	}
	found, err := exec.LookPath(s.Runtime)
	switch {
	case err != nil && filepath.IsAbs(s.Runtime):
		return fmt.Errorf("runtime: %w", err)
	case err != nil:
		return hostError("%s is not on PATH; install it, or name its file with --set runtime=./PATH", s.Runtime)
	}
	s.Runtime = found
	return nil
}
