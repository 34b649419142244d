// Package target is the only parser of target files, which say what is to be qualified.
// It reads the one file that it is given, and touches nothing else on the host.
package target

import (
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Target is a checked target file with its overrides and defaults applied. Paths are absolute, and
// settings of other providers are zero.
type Target struct {
	// Name is the bundled target's name, or the file's without its extension.
	Name string
	// File is empty for a bundled target.
	File string

	Provider providers.Kind
	// Helper is empty for the bundled helper.
	Helper    string
	Memory    Size
	CPUs      int
	Challenge Size
	// Image is the user's OCI or Docker archive, if any.
	Image    string
	Env      map[string]string
	Workload Workload
	SHA256   Pins
	Timeout  time.Duration
	Expect   []Capability
	// Budgets maps a latency's name to its gates.
	Budgets map[string]Budget
	Waivers []Waiver

	// Runtime is a path; for microsandbox it may be a release number (see Release), and for docker
	// it is the daemon's address. Runtime and Firmware are empty where the harness is to find them.
	Runtime  string
	Firmware string

	Accel     providers.Accel
	Snapshot  providers.SnapshotMode
	Integrity bool
	Restore   providers.RestoreMode
	Commands  providers.Commands
	Retention providers.Retention
	Workspace providers.Mounting
	Clones    bool
	// Virtualization is the user's word for what a command target's guests run on.
	Virtualization providers.Virtualization

	source string
	sets   []string
}

// Size is a number of bytes. In a Target it is a whole number of MiB.
type Size int64

// Units of Size.
const (
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

// MiB returns the size in mebibytes.
func (s Size) MiB() int { return int(s / MiB) }

// Workload is the user's own shell commands in the guest. Each may be empty.
type Workload struct {
	// Init runs once, Start is left running, Turn runs in each cycle, and Verify must exit 0 after
	// each resume.
	Init, Start, Turn, Verify string
}

// Pins are SHA-256 hashes in lower-case hex. An empty one pins nothing.
type Pins struct {
	Helper, Runtime, Firmware, Image string
	// Package pins the archive that a microsandbox release is fetched as.
	Package string
}

// Percentile is above 0 and below 100: p95 is 95.
type Percentile float64

// Budget bounds percentiles of one latency.
type Budget map[Percentile]time.Duration

// Waiver accepts the failure of one check, for a known limit of the runtime.
type Waiver struct {
	Check  string
	Reason string
	// Expires is the start, in UTC, of the last day on which the waiver applies.
	Expires time.Time
}

// Applies reports whether the waiver has not yet expired.
func (w Waiver) Applies(now time.Time) bool { return now.Before(w.Expires.AddDate(0, 0, 1)) }

// Capability is something that a target can be expected to declare.
type Capability string

// The capabilities.
const (
	Suspension    Capability = "suspension"
	Clones        Capability = "clones"
	Workspace     Capability = "workspace"
	FormatVersion Capability = "format-version"
	// Clock and Entropy say that the runtime itself sets the guest's clock and reseeds its kernel at
	// a restore. No helper declares them: guest-state measures them.
	Clock   Capability = "clock"
	Entropy Capability = "entropy"
)

// In reports whether a helper declared the capability.
func (c Capability) In(declared providers.Capabilities) bool {
	switch c {
	case Suspension:
		return declared.Suspension
	case Clones:
		return declared.Clones
	case Workspace:
		return declared.Workspace != providers.WorkspaceNone
	case FormatVersion:
		return declared.FormatVersion != nil
	case Clock, Entropy:
		return true
	default:
		return false
	}
}

// Expects reports whether lacking the capability is a failure.
func (t Target) Expects(c Capability) bool { return slices.Contains(t.Expect, c) }

// Missing lists the expected capabilities that a helper did not declare.
func (t Target) Missing(declared providers.Capabilities) []Capability {
	return slices.DeleteFunc(slices.Clone(t.Expect), func(c Capability) bool { return c.In(declared) })
}

// DefaultRelease is the microsandbox release of a target that names no runtime.
const DefaultRelease = "0.7.2"

var releaseNumber = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)

// Release returns the microsandbox release that Runtime names, or "" if it is a path.
func (t Target) Release() string {
	if t.Provider == providers.KindMicrosandbox && releaseNumber.MatchString(t.Runtime) {
		return t.Runtime
	}
	return ""
}

// Config returns the helper's configuration. The caller fills in Installation and Home, and
// resolves an empty or numbered Runtime, an empty Firmware and AccelAuto.
func (t Target) Config() providers.Config {
	config := providers.Config{
		Provider: t.Provider, Runtime: t.Runtime, Firmware: t.Firmware,
		Accel: t.Accel, Snapshot: t.Snapshot, Integrity: t.Integrity, Restore: t.Restore,
		Commands: t.Commands, Retention: t.Retention, Workspace: t.Workspace, Clones: t.Clones, Virtualization: t.Virtualization,
	}
	if t.Provider == providers.KindCommand && t.File != "" {
		config.Dir = filepath.Dir(t.File)
	}
	return config
}

// Spec returns the guest's description, for an image that the caller has built.
func (t Target) Spec(image providers.Image) providers.Spec {
	return providers.Spec{MemoryMiB: t.Memory.MiB(), CPUs: t.CPUs, Image: image, Env: t.Env}
}
