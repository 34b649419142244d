// Package reports is the record of a run: its model, the verdict and statistics that follow from
// it, and the formats rendered from it. It knows nothing of backends, and touches only the report
// files that it is asked to read or write.
//
// Every string in a report may have come from a guest or a helper, so each format escapes all of them.
package reports

import "time"

// FormatVersion is the version of report.json. New optional fields do not change it.
const FormatVersion = 1

// Report is the content of report.json.
type Report struct {
	FormatVersion int `json:"format_version"`
	// Verdict is set by Judge.
	Verdict Verdict `json:"verdict"`
	// Command is the wakeproof command that ran: qualify, bench, compare, race or selftest.
	Command    string    `json:"command,omitempty"`
	StartedAt  time.Time `json:"started_at"`
	DurationMS Millis    `json:"duration_ms"`
	// Jobs is how many scenarios could run side by side.
	Jobs int `json:"jobs,omitempty"`
	// Complete stays false until the run has reached its end, so that whatever a killed run had
	// saved is inconclusive.
	Complete bool `json:"complete"`
	// Stopped is why an incomplete run ended, if it lived to say so.
	Stopped string `json:"stopped,omitempty"`
	// Environment describes the candidate in a comparison.
	Environment Environment `json:"environment"`
	// Notes are what a reader must know to trust the verdict, such as "suspension was not qualified".
	Notes []string `json:"notes,omitempty"`
	// Plan is absent from the reports of the first release.
	Plan       []Planned   `json:"plan,omitempty"`
	Scenarios  []Scenario  `json:"scenarios"`
	Latencies  []Latency   `json:"latencies"`
	Comparison *Comparison `json:"comparison,omitempty"`
	// Shard is set when this is one part of a run.
	Shard *Shard `json:"shard,omitempty"`
	// Deal is a digest of how a shard dealt the checks out, before it found any cases.
	Deal string `json:"deal,omitempty"`
	// Merged lists the parts that this report was merged from.
	Merged []MergedShard `json:"merged,omitempty"`
}

// Millis is a duration in milliseconds.
type Millis float64

// MillisOf converts a duration, to the microsecond.
func MillisOf(d time.Duration) Millis { return Millis(d.Microseconds()) / 1000 }

// Environment is what was qualified, and on what.
type Environment struct {
	// Target is the bundled target's name or the target file's.
	Target         string         `json:"target"`
	Provider       string         `json:"provider,omitempty"`
	Virtualization Virtualization `json:"virtualization"`
	Host           Host           `json:"host"`
	Seed           uint64         `json:"seed"`
	Profile        string         `json:"profile,omitempty"`
	// Settings are the target's and the run's effective settings, without secrets. Shards merge
	// only if theirs are equal, so leave out what differs from host to host, such as paths.
	Settings   map[string]string `json:"settings,omitempty"`
	Components []Component       `json:"components,omitempty"`
	// Capabilities are the ones that the helper declared, such as "suspension".
	Capabilities []string `json:"capabilities,omitempty"`
	// Traits are the ways in which the helper declared that it differs from the contract.
	Traits []Trait `json:"traits,omitempty"`
}

// Trait is one declared difference from the contract.
type Trait struct {
	// Name is the helper protocol's, such as "ordinary_user".
	Name string `json:"name"`
	// GivesUp says what the verdict does not cover because of it.
	GivesUp string `json:"gives_up"`
}

// Virtualization is what the guests ran on.
type Virtualization string

// The kinds of virtualization.
const (
	KVM              Virtualization = "kvm"
	KVMOnEmulatedCPU Virtualization = "kvm-on-emulated-cpu"
	Emulated         Virtualization = "emulated"
	NoVirtualization Virtualization = "none"
)

// Host is the machine that ran the guests.
type Host struct {
	Name        string `json:"name"`
	Kernel      string `json:"kernel,omitempty"`
	CPU         string `json:"cpu,omitempty"`
	CPUs        int    `json:"cpus,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	// FileSystem is the type of the one that held the snapshots.
	FileSystem string `json:"file_system,omitempty"`
}

// Component is one binary that the verdict is tied to.
type Component struct {
	// Name is its role: helper, runtime, firmware, image or wakeproof.
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
	Path    string `json:"path,omitempty"`
}

// Shard says that a run holds part Index, counted from 1, of Count.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// MergedShard says where one part of a merged report ran.
type MergedShard struct {
	Shard     Shard     `json:"shard"`
	Host      Host      `json:"host"`
	Seed      uint64    `json:"seed"`
	StartedAt time.Time `json:"started_at"`
	// Checks names the checks that ran there.
	Checks []string `json:"checks,omitempty"`
}
