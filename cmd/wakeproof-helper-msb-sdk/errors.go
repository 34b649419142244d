package main

import (
	"errors"
	"fmt"
	"strings"

	msb "github.com/superradcompany/microsandbox/sdk/go"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox"
)

// classify gives the SDK's typed errors the meanings that the backend acts on. The rest, a missing
// image or a blocked migration among them, say nothing final about a snapshot.
func classify(err error) error {
	typed, ok := errors.AsType[*msb.Error](err)
	if !ok {
		return err
	}
	switch typed.Kind {
	case msb.ErrSandboxNotFound:
		return fmt.Errorf("%w: %w", microsandbox.ErrNoSandbox, err)
	case msb.ErrSnapshotNotFound, msb.ErrSnapshotIntegrity, msb.ErrSnapshotVerification:
		return fmt.Errorf("%w: %w", microsandbox.ErrSnapshotRefused, err)
	case msb.ErrLibraryNotLoaded, msb.ErrRuntimeNotInstalled, msb.ErrRuntimeIncomplete:
		return providers.Errorf(providers.ErrHost, "%v", err)
	default:
		return fmt.Errorf("%s: %w", typed.Kind, err)
	}
}

// launchError explains the SDK's refusal of an older runtime, which has no kind of its own.
func (s sdk) launchError(err error) error {
	if err != nil && strings.Contains(err.Error(), "upgrade required") {
		return fmt.Errorf("the Go SDK %s refuses to launch the runtime %s; use a runtime that it accepts, or build this helper with an SDK of the runtime's release: %w",
			msb.SDKVersion(), s.home.Runtime, err)
	}
	return classify(err)
}
