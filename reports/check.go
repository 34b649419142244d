package reports

import (
	"iter"
	"slices"
	"time"
)

// Scenario is a named group of checks.
type Scenario struct {
	Name string `json:"name"`
	// Side is set for the two qualifications of a comparison.
	Side Side `json:"side,omitempty"`
	// Verdict is set by Judge.
	Verdict Verdict `json:"verdict"`
	Checks  []Check `json:"checks"`
}

// Check is one guarantee, tested.
type Check struct {
	// Name is stable, and unique among all the checks of one side.
	Name string `json:"name"`
	// Verdict stays Fail when the failure is waived.
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Judged  Subject `json:"judged,omitempty"`
	// Owner is who must act on a check that failed or was undecided.
	Owner Owner `json:"owner,omitempty"`
	// NotRun marks the entry that Judge makes for a planned check without a result.
	NotRun bool `json:"not_run,omitempty"`
	// OnTheWay says that the check met a lost guest, wrong data or another failure that it is not
	// about. No waiver excuses that.
	OnTheWay bool `json:"on_the_way,omitempty"`
	// Guarantee is what the check proves.
	Guarantee string `json:"guarantee,omitempty"`
	Expected  string `json:"expected,omitempty"`
	Observed  string `json:"observed,omitempty"`
	// Hint is what a failure usually means.
	Hint string `json:"hint,omitempty"`
	// Evidence is a folder, relative to the report's.
	Evidence string `json:"evidence,omitempty"`
	// Reproduce is a shell command that runs this check alone.
	Reproduce    string        `json:"reproduce,omitempty"`
	Seed         uint64        `json:"seed,omitempty"`
	DurationMS   Millis        `json:"duration_ms,omitempty"`
	Repeats      *Repeats      `json:"repeats,omitempty"`
	Cell         *Cell         `json:"cell,omitempty"`
	Memory       *BadMemory    `json:"memory,omitempty"`
	Events       []Event       `json:"events,omitempty"`
	Measurements []Measurement `json:"measurements,omitempty"`
	// Waiver is the target's waiver for this check, expired or not: Report.Waived decides.
	Waiver *Waiver `json:"waiver,omitempty"`
	// Change is set on the failures of a comparison.
	Change Change `json:"change,omitempty"`
}

// Subject is whose behaviour a check judged.
type Subject string

// The subjects.
const (
	JudgedRuntime Subject = "runtime"
	// JudgedHelper is the user's own helper.
	JudgedHelper Subject = "helper"
	// JudgedBundled is code that ships with wakeproof.
	JudgedBundled Subject = "bundled"
)

// Owner is who must act.
type Owner string

// The owners. A check that the last two kept from finishing is inconclusive.
const (
	OwnerRuntime   Owner = "runtime"
	OwnerHelper    Owner = "helper"
	OwnerWorkload  Owner = "workload"
	OwnerHost      Owner = "host"
	OwnerWakeproof Owner = "wakeproof"
)

// Repeats counts the runs of a repeated check.
type Repeats struct {
	Runs   int `json:"runs"`
	Failed int `json:"failed"`
}

// Cell places a check in its scenario's matrix, such as artifact by damage or step by fault.
type Cell struct {
	Row    string `json:"row"`
	Column string `json:"column"`
	// Outcome is one word for what happened, such as "refused" or "restored".
	Outcome string `json:"outcome,omitempty"`
}

// BadMemory is what the RAM challenge found wrong.
type BadMemory struct {
	// Address and Bytes give the whole challenge, in the guest process's address space.
	Address uint64 `json:"address"`
	Bytes   uint64 `json:"bytes"`
	// Ranges may be only the first of many.
	Ranges []BadRange `json:"ranges"`
}

// BadRange is a run of pages with one diagnosis.
type BadRange struct {
	// Kind is zeroed, stale, misplaced or corrupt.
	Kind    string `json:"kind"`
	Address uint64 `json:"address"`
	Bytes   uint64 `json:"bytes"`
	Detail  string `json:"detail,omitempty"`
}

// Event is one entry in a check's timeline.
type Event struct {
	// AtMS counts from the start of the check.
	AtMS       Millis `json:"at_ms"`
	DurationMS Millis `json:"duration_ms,omitempty"`
	// Actor is who acted, such as "helper" or "control plane".
	Actor  string `json:"actor,omitempty"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// Measurement is a named figure, such as the wall clock's error before and after repair.
type Measurement struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  Unit    `json:"unit,omitempty"`
}

// Unit is a measurement's unit. Any other than those below is shown as it is written.
type Unit string

// The units that are scaled for reading.
const (
	UnitMillis Unit = "ms"
	UnitBytes  Unit = "bytes"
)

// Waiver accepts the failure of one check for a time.
type Waiver struct {
	Reason string `json:"reason"`
	// Expires is the first instant at which it no longer applies.
	Expires time.Time `json:"expires"`
}

// Add appends a check to the named scenario, which it starts if need be.
func (r *Report) Add(scenario string, c Check) {
	c.sanitize()
	r.add(scenario, "", c)
}

func (r *Report) add(scenario string, side Side, checks ...Check) {
	i := slices.IndexFunc(r.Scenarios, func(s Scenario) bool { return s.Name == scenario && s.Side == side })
	if i < 0 {
		i = len(r.Scenarios)
		r.Scenarios = append(r.Scenarios, Scenario{Name: scenario, Side: side})
	}
	r.Scenarios[i].Checks = append(r.Scenarios[i].Checks, checks...)
}

// Checks yields every check with its scenario.
func (r *Report) Checks() iter.Seq2[*Scenario, *Check] {
	return func(yield func(*Scenario, *Check) bool) {
		for i := range r.Scenarios {
			s := &r.Scenarios[i]
			for j := range s.Checks {
				if !yield(s, &s.Checks[j]) {
					return
				}
			}
		}
	}
}

// Find returns the check of that name, or nil. In a comparison, that is the first of either side.
func (r *Report) Find(name string) *Check {
	for _, c := range r.Checks() {
		if c.Name == name {
			return c
		}
	}
	return nil
}
