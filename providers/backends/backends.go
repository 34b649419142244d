// Package backends describes the backends of wakeproof-helper, each in a file of its own. All that
// the rest of wakeproof knows of a backend is its Descriptor.
//
// The helper imports this package, and starts once per operation: import nothing here that is slow
// to initialise, such as the image builder.
package backends

import (
	"context"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// All is every backend.
var All = []Descriptor{
	qemuBackend,
	microsandboxBackend,
	dockerBackend,
	commandBackend,
}

// Descriptor is one backend. Of its functions, only Open is required.
type Descriptor struct {
	// Name is the value of the target key provider.
	Name providers.Kind
	// Open makes the backend in the helper.
	Open helper.Opener
	// Forms are those in which it takes the guest image. A Disk needs a Linux kernel as firmware.
	Forms providers.ImageForm

	// Targets are the bundled target files, by name.
	Targets map[string]string
	// Keys are the target keys that it takes, beside those of every backend.
	Keys []string
	// Defaults is a target file that lies under every target of this backend.
	Defaults string
	// ReadRuntime gives meaning to the key runtime, which is otherwise a path. path is that path.
	ReadRuntime func(text, path string) (string, error)
	// Check refuses settings that cannot hold together. It does not look at the host.
	Check func(Settings) error

	// Find locates or fetches the runtime and its firmware, and puts their paths in the settings.
	// An error that wraps providers.ErrHost is this host's lack; any other is the target's mistake.
	Find func(context.Context, *Settings) error
	// Start adapts one installation's configuration to this host, and starts what it needs. stop,
	// if set, undoes that, and is valid along with an error.
	Start func(context.Context, *providers.Config, Options) (stop func() error, err error)
	// Needs lists what else of this host the runtime uses, for a machine that is to run it elsewhere.
	Needs func(context.Context, providers.Config) (Needs, error)
}

// Settings are what a target says to its backend.
type Settings struct {
	providers.Config
	// OwnHelper says that the target names a helper, which may need none of the settings.
	OwnHelper bool
	// Package pins the archive that the runtime is fetched as.
	Package string
}

// Options say what a run accepts of the host.
type Options struct {
	// MayEmulate lets AccelAuto fall back to software emulation.
	MayEmulate bool
	// RequireKVM accepts the hardware's KVM alone.
	RequireKVM bool
	// StandIn says that a stand-in plays the runtime, and so needs no virtualization.
	StandIn bool
	// OwnDaemon, if set, is told the address of a daemon that was started.
	OwnDaemon func(address string) error
}

// Needs are parts of the host. Those that it lacks are left out.
type Needs struct {
	// Programs are names on PATH, or paths.
	Programs []string
	// Files are patterns, as filepath.Glob takes them.
	Files []string
}

// Named returns the backend of that name.
func Named(name providers.Kind) (Descriptor, bool) {
	for _, d := range All {
		if d.Name == name {
			return d, true
		}
	}
	return Descriptor{}, false
}

// Open is the bundled helper's helper.Opener.
func Open(config providers.Config) (helper.Backend, error) {
	d, ok := Named(config.Provider)
	if !ok {
		return nil, providers.Errorf(providers.ErrUnsupported, "this helper has no provider %.64q", config.Provider)
	}
	return d.Open(config)
}

func hostError(format string, args ...any) error {
	return providers.Errorf(providers.ErrHost, format, args...)
}
