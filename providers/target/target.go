// Package target is the only parser of target files, which say what is to be qualified.
// It reads the one file that it is given, and touches nothing else on the host.
package target

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends"
)

// Target is a checked target file with its overrides and defaults applied. Paths are absolute, and
// settings of other providers are zero.
type Target struct {
	// Name is the bundled target's name, or the file's without its extension.
	Name string `yaml:"-"`
	// File is empty for a bundled target.
	File string `yaml:"-"`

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
	// User runs the Workload, in place of the image's user. It is written as for Docker.
	User    string
	Daemon  Daemon
	SHA256  Pins
	Timeout time.Duration
	Expect  []Capability
	// Budgets maps a latency's name to its gates.
	Budgets map[string]Budget
	Waivers []Waiver

	// Runtime is a path; for microsandbox it may be a release number, and for docker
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
	Network        providers.NetworkSupport
	FormatVersion  providers.VersionField `yaml:"format-version"`

	source string
	sets   []string
	// userScripts says that the file or an override has the key commands.
	userScripts bool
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

func (s Size) String() string {
	if s%GiB == 0 {
		return fmt.Sprintf("%dGiB", s/GiB)
	}
	return fmt.Sprintf("%dMiB", s/MiB)
}

// Workload is the user's own shell commands. Each may be empty.
type Workload struct {
	// Init runs once, Start is left running, Ready is repeated until it exits 0, Turn runs in each
	// cycle, and Verify must exit 0 after each resume.
	Init, Start, Ready, Turn, Verify string
	// Client runs on the host after Verify, against the guest's TCP port Port.
	Client string
	Port   uint16
}

// Daemon is the runtime's own server on the host, if it has one.
type Daemon struct {
	// Restart is a shell script that returns once the daemon serves again.
	Restart string
}

// Pins are SHA-256 hashes in lower-case hex. An empty one pins nothing.
type Pins struct {
	Helper, Firmware, Image string
	// Runtime pins the program that guests run on, and Wrapper the one that starts it, if that is another.
	Runtime, Wrapper string
	// Package pins the archive that a microsandbox release is fetched as.
	Package string
}

// Percentile is above 0 and below 100: p95 is 95.
type Percentile float64

func (p Percentile) String() string { return "p" + strconv.FormatFloat(float64(p), 'f', -1, 64) }

// UnmarshalText reads what String writes.
func (p *Percentile) UnmarshalText(text []byte) error {
	number, _ := strconv.ParseFloat(strings.TrimPrefix(string(text), "p"), 64)
	if *p = Percentile(number); number == 0 || !percentileForm.Match(text) {
		return errors.New("expected a percentile, such as p50, p95 or p99.9")
	}
	return nil
}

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
	Network       Capability = "network"
	// Clock and Entropy say that the runtime itself sets the guest's clock and reseeds its kernel at
	// a restore. No helper declares them: guest-state measures them.
	Clock   Capability = "clock"
	Entropy Capability = "entropy"
	// A helper has these unless it declares a trait that gives them up.
	Root        Capability = "root"
	LargeOutput Capability = "large-output"
	Concurrency Capability = "concurrency"
	Recovery    Capability = "recovery"
)

// In reports whether a helper declared the capability.
func (c Capability) In(declared providers.Capabilities) bool {
	switch c {
	case Suspension:
		return declared.Suspension
	case Clones:
		return declared.Clones
	case Workspace:
		return declared.KeepsWorkspace()
	case FormatVersion:
		return declared.FormatVersion != nil
	case Network:
		return declared.Network != nil
	case Root:
		return !declared.Traits.OrdinaryUser
	case LargeOutput:
		return declared.Traits.OutputLimit == 0
	case Concurrency:
		return !declared.Traits.WaitsForLock
	case Recovery:
		return !declared.Traits.NeedsOperator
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

// Backend returns the descriptor of the target's provider.
func (t Target) Backend() backends.Descriptor {
	backend, _ := backends.Named(t.Provider)
	return backend
}

// BackendSettings returns what the target says to its backend.
func (t Target) BackendSettings() backends.Settings {
	return backends.Settings{Config: t.Config(), OwnHelper: t.Helper != "", Package: t.SHA256.Package}
}

// HasUserScripts reports whether any of the commands are the user's, and so count as their helper.
// Those of a bundled target are wakeproof's, until an override changes one.
func (t Target) HasUserScripts() bool {
	return t.Commands != (providers.Commands{}) && t.userScripts
}

// Config returns the helper's configuration. The caller fills in Installation and Home, and
// resolves an empty or numbered Runtime, an empty Firmware and AccelAuto.
func (t Target) Config() providers.Config {
	config := providers.Config{
		Provider: t.Provider, Runtime: t.Runtime, Firmware: t.Firmware,
		Accel: t.Accel, Snapshot: t.Snapshot, Integrity: t.Integrity, Restore: t.Restore,
		Commands: t.Commands, Retention: t.Retention, Workspace: t.Workspace, Clones: t.Clones, Virtualization: t.Virtualization,
		Network: t.Network, FormatVersion: t.FormatVersion,
	}
	config.Bundled = t.Commands != (providers.Commands{}) && !t.HasUserScripts()
	if slices.Contains(t.Backend().Keys, "commands") && t.File != "" {
		config.Dir = filepath.Dir(t.File)
	}
	return config
}

// Spec returns the guest's description, for an image that the caller has built.
func (t Target) Spec(image providers.Image) providers.Spec {
	return providers.Spec{MemoryMiB: t.Memory.MiB(), CPUs: t.CPUs, Image: image, Env: t.Env}
}
