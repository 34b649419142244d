package command

import (
	"errors"
	"os/exec"
	"regexp"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
)

// rejection matches how the usual parsers of Go, C, Rust and Python refuse an argument.
var rejection = regexp.MustCompile(`(?im)flag provided but not defined|(unknown|unrecognized|invalid|unexpected) (flag|option|argument)s?:? ['"-]|invalid value ".*" for flag|^Usage: `)

// ownerOf says who must act on a script's failure, where that can be told. A user's script may fail
// by its own fault or by the runtime's, so mostly it cannot.
func (b *Backend) ownerOf(failure *scriptError) providers.Owner {
	exit, _ := errors.AsType[*exec.ExitError](failure)
	const cannotRun, notFound = 126, 127
	missing := exit != nil && (exit.ExitCode() == cannotRun || exit.ExitCode() == notFound)
	switch rejected := rejection.MatchString(failure.said); {
	case strings.Contains(strings.ToLower(failure.said), "no space left on device"):
		return providers.OwnerHost
	case !b.config.Bundled && (rejected || missing):
		return providers.OwnerHelper
	case !b.config.Bundled:
		return ""
	case rejected:
		return providers.OwnerWakeproof
	case missing:
		return providers.OwnerHost
	default:
		return providers.OwnerRuntime
	}
}
