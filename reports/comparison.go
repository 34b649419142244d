package reports

// Side is one of the two targets of a comparison.
type Side string

// The sides.
const (
	Baseline  Side = "baseline"
	Candidate Side = "candidate"
)

// Change says how a failure relates to the other side's result for the same check.
type Change string

// The changes. Fixed marks a failure of the baseline.
const (
	New      Change = "new"
	Existing Change = "existing"
	Fixed    Change = "fixed"
)

// Comparison is what a comparison adds to a report. Its verdicts are among the report's checks.
type Comparison struct {
	Baseline Environment `json:"baseline"`
	// Threshold is the rise of a median that counts as a regression: 0.1 is 10%.
	Threshold float64 `json:"threshold,omitempty"`
	Metrics   []Shift `json:"metrics,omitempty"`
}

// Shift is how one latency moved from baseline to candidate.
type Shift struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Pairs is the number of samples of each side on which the verdict rests.
	Pairs       int    `json:"pairs"`
	BaselineMS  Millis `json:"baseline_median_ms"`
	CandidateMS Millis `json:"candidate_median_ms"`
	// Median is the relative change of the median: 0.2 is 20% slower.
	Median Estimate `json:"median"`
	// Tail is the change in the share of slow samples: 0.05 is five points.
	Tail Estimate `json:"tail"`
}

// Estimate is a change with its confidence bounds, and the verdict that they give.
type Estimate struct {
	Verdict Verdict `json:"verdict"`
	Value   float64 `json:"value"`
	// Bounds is absent when the samples are too few to give any.
	Bounds *Bounds `json:"bounds,omitempty"`
}

// Bounds is a confidence interval.
type Bounds struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}
