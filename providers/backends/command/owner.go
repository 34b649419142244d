package command

import (
	"errors"
	"regexp"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
)

// rejection matches how the usual parsers of Go, C, Rust and Python refuse an argument. It is
// compiled only after a failure, because the helper starts once per operation.
const rejection = `(?im)flag provided but not defined|(unknown|unrecognized|unexpected) (flag|option|argument)s?:? ['"-]|invalid option -|invalid value ".*" for flag|^Usage: `

// owned gives a script's failure its owner, where that can be told. A user's script may fail by its
// own fault or by the runtime's, so mostly it cannot.
func (b *Backend) owned(failure *scriptError) error {
	var exit interface{ ExitCode() int }
	// The shell's own exit codes.
	const syntaxError, cannotRun, notFound = 2, 126, 127
	missing := errors.As(failure, &exit) && (exit.ExitCode() == cannotRun || exit.ExitCode() == notFound)
	switch rejected := regexp.MustCompile(rejection).MatchString(failure.said); {
	case strings.Contains(strings.ToLower(failure.said), "no space left on device"):
		return providers.OwnerHost.Own(failure)
	case usesNamespace(b.config) && strings.Contains(failure.said, "cannot run with network enabled in root network namespace"):
		return providers.OwnerHost.Errorf("%w. On this host's kernel, a runsc from before August 2024 takes every network namespace for the host's own: use a newer one, or the lab", failure)
	case !b.config.Bundled && (rejected || missing || exit != nil && exit.ExitCode() == syntaxError):
		return providers.OwnerHelper.Own(failure)
	case !b.config.Bundled:
		return failure
	case rejected:
		return providers.OwnerWakeproof.Own(failure)
	case missing:
		return providers.OwnerHost.Own(failure)
	default:
		return providers.OwnerRuntime.Own(failure)
	}
}
