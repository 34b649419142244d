// Package backends is the table of the backends in wakeproof-helper. It touches nothing itself.
package backends

import (
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/command"
	"github.com/wakeproof/wakeproof/providers/backends/docker"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// Open is the bundled helper's helper.Opener.
func Open(config providers.Config) (helper.Backend, error) {
	switch config.Provider {
	case providers.KindQEMU:
		return qemu.New(config)
	case providers.KindMicrosandbox:
		return microsandbox.New(config)
	case providers.KindCommand:
		return command.New(config)
	case providers.KindDocker:
		return docker.New(config)
	default:
		return nil, providers.Errorf(providers.ErrUnsupported, "this helper has no provider %.64q", config.Provider)
	}
}
