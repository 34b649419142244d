package reports

import "slices"

// The names of the latencies.
const (
	Create  = "create"
	Suspend = "suspend"
	// Resume runs from the request to the guest's first answer.
	Resume = "resume"
	// ResumeRead runs from the request until all live memory has been read again.
	ResumeRead      = "resume-read"
	TurnStart       = "turn-start"
	TurnStartCreate = "turn-start-create"
)

// Series says which distribution a sample belongs to.
type Series struct {
	Name  string `json:"name"`
	Side  Side   `json:"side,omitempty"`
	Cache Cache  `json:"cache,omitempty"`
	Sweep Sweep  `json:"sweep,omitzero"`
	// Host keeps apart, in a merged report, the samples of different hosts.
	Host string `json:"host,omitempty"`
}

// Cache says whether the snapshot was in the host's page cache when it was restored.
type Cache string

// The cache states.
const (
	Cold Cache = "cold"
	Warm Cache = "warm"
)

// Sweep is the point of a benchmark's sweep at which samples were taken.
type Sweep struct {
	MemoryMiB   int `json:"memory_mib,omitempty"`
	LiveMiB     int `json:"live_mib,omitempty"`
	Concurrency int `json:"concurrency,omitempty"`
	// RewritePercent is the share of live memory that is rewritten in each cycle.
	RewritePercent float64 `json:"rewrite_percent,omitempty"`
}

// Latency is every sample of one series, in the order taken.
type Latency struct {
	Series
	SamplesMS []Millis `json:"samples_ms"`
	// Samples describes the entries of SamplesMS, one for one.
	Samples []Sample `json:"samples,omitempty"`
	// Failures counts the operations that gave no sample.
	Failures int `json:"failures"`
}

// Sample is what is known of one timed operation beside its duration.
type Sample struct {
	Cycle int    `json:"cycle"`
	Steps []Step `json:"steps,omitempty"`
	// SnapshotBytes and ReclaimedBytes go with a suspend: the disk taken and the host memory freed.
	SnapshotBytes  int64 `json:"snapshot_bytes,omitempty"`
	ReclaimedBytes int64 `json:"reclaimed_bytes,omitempty"`
}

// Step is one part of a timed operation, such as lock, verify, restore or wake.
type Step struct {
	Name string `json:"name"`
	MS   Millis `json:"ms"`
}

// OtherStep is the time that no step claims, such as the start of the helper's process.
const OtherStep = "other"

// Latency returns the series' record, which it starts if need be. The pointer is valid until the
// next call.
func (r *Report) Latency(s Series) *Latency {
	i := slices.IndexFunc(r.Latencies, func(l Latency) bool { return l.Series == s })
	if i < 0 {
		i = len(r.Latencies)
		r.Latencies = append(r.Latencies, Latency{Series: s, SamplesMS: []Millis{}})
	}
	return &r.Latencies[i]
}

// Add records one operation that succeeded.
func (l *Latency) Add(took Millis, s Sample) {
	s.sanitize()
	l.SamplesMS = append(l.SamplesMS, took)
	l.Samples = append(l.Samples, s)
}

// sample describes the i-th sample, as far as the report does.
func (l *Latency) sample(i int) Sample {
	if len(l.Samples) != len(l.SamplesMS) {
		return Sample{Cycle: i + 1}
	}
	return l.Samples[i]
}
