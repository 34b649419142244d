package reports

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Table is a grid of text that any format can draw.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
}

// checkTable lists the checks. Those that passed in a long scenario share one row.
func (r *Report) checkTable() Table {
	const long = 30
	t := Table{Title: "Checks", Header: []string{"Check", "Verdict", "Judged", "Time", "Note"}}
	for i := range r.Scenarios {
		s := &r.Scenarios[i]
		folded := 0
		for j := range s.Checks {
			c := &s.Checks[j]
			if len(s.Checks) > long && c.Verdict == Pass {
				folded++
				continue
			}
			t.Rows = append(t.Rows, []string{
				join(" ", c.Name, nonzero("(%s)", s.Side)), join(", ", r.Status(c), string(c.Change)), string(c.Judged),
				nonzero("%s", c.DurationMS), shortened(c.gist(), 120),
			})
		}
		if folded > 0 {
			t.Rows = append(t.Rows, []string{fmt.Sprintf("%s: %d checks", s.title(), folded), string(Pass), "", "", ""})
		}
	}
	return t
}

func (r *Report) scenarioTable() Table {
	t := Table{Title: "Scenarios", Header: []string{"Scenario", "Verdict", "Checks"}}
	for i := range r.Scenarios {
		s := &r.Scenarios[i]
		t.Rows = append(t.Rows, []string{s.title(), string(s.Verdict), r.tallyOf(s).String()})
	}
	return t
}

// figureTables are the tables of timings and sizes that have anything to show.
func (r *Report) figureTables() []Table {
	tables := []Table{r.shiftTable(), r.latencyTable(), r.stepTable(), r.sizeTable()}
	return slices.DeleteFunc(tables, func(t Table) bool { return len(t.Rows) == 0 })
}

func (r *Report) shiftTable() Table {
	if r.Comparison == nil {
		return Table{}
	}
	t := Table{
		Title:  fmt.Sprintf("Candidate against baseline (the median may rise by %g%%)", math.Round(r.Comparison.Threshold*1e4)/100),
		Header: []string{"Metric", "Verdict", "Pairs", "Baseline", "Candidate", "Change of median", "Change of tail"},
	}
	for _, m := range r.Comparison.Metrics {
		t.Rows = append(t.Rows, []string{m.Name, string(m.Verdict), strconv.Itoa(m.Pairs), m.BaselineMS.String(), m.CandidateMS.String(),
			m.Median.Describe("%"), m.Tail.Describe(" points")})
	}
	return t
}

// common gives the conditions that are the same in every series that states them.
func (r *Report) common() Sweep {
	return Sweep{
		MemoryMiB:      only(r.Latencies, func(s Sweep) int { return s.MemoryMiB }),
		LiveMiB:        only(r.Latencies, func(s Sweep) int { return s.LiveMiB }),
		Concurrency:    only(r.Latencies, func(s Sweep) int { return s.Concurrency }),
		RewritePercent: only(r.Latencies, func(s Sweep) float64 { return s.RewritePercent }),
	}
}

func only[T int | float64](latencies []Latency, of func(Sweep) T) (value T) {
	for _, l := range latencies {
		if v := of(l.Sweep); v != 0 && value != 0 && v != value {
			return 0
		}
		value = max(value, of(l.Sweep))
	}
	return value
}

// label names a series by what sets it apart from the others.
func (r *Report) label(s Series) string {
	common, short := r.common(), s
	short.Sweep.MemoryMiB, short.Sweep.LiveMiB = max(s.Sweep.MemoryMiB-common.MemoryMiB, 0), max(s.Sweep.LiveMiB-common.LiveMiB, 0)
	short.Sweep.Concurrency, short.Sweep.RewritePercent = max(s.Sweep.Concurrency-common.Concurrency, 0), max(s.Sweep.RewritePercent-common.RewritePercent, 0)
	if slices.ContainsFunc(r.Latencies, func(l Latency) bool { return l.Series == short }) {
		return s.String()
	}
	return short.String()
}

func (r *Report) latencyTable() Table {
	t := Table{
		Title:  "Latency in ms (" + join("; ", "virtualization: "+join(" against ", r.virtualizations()...), r.common().String(), "bounds at 95% confidence") + ")",
		Header: []string{"Operation", "Samples", "Failed", "Min", "p50", "p95", "p99", "Max"},
	}
	for _, l := range r.Latencies {
		d := NewDistribution(l.SamplesMS)
		least, most := "", ""
		if len(d) > 0 {
			least, most = digits(d[0]), digits(d[len(d)-1])
		}
		t.Rows = append(t.Rows, []string{r.label(l.Series), strconv.Itoa(len(d)), strconv.Itoa(l.Failures),
			least, d.describe(50), d.describe(95), d.describe(99), most})
	}
	return t
}

// describe shows a percentile only when the samples bound it from above.
func (d Distribution) describe(p float64) string {
	if needed := SamplesNeeded(p, Risk); len(d) < needed {
		return fmt.Sprintf("needs %d", needed)
	}
	return fmt.Sprintf("%s (%s to %s)", digits(d.Percentile(p)), digits(d.Lower(p, Risk)), digits(d.Upper(p, Risk)))
}

// stepNames lists the steps in order of first appearance, up to maxSteps.
func (l *Latency) stepNames() []string {
	var names []string
	for _, s := range l.Samples {
		for _, step := range s.Steps {
			if len(names) < maxSteps && !slices.Contains(names, step.Name) {
				names = append(names, step.Name)
			}
		}
	}
	return names
}

// step is the time spent in the named step, which may have run more than once.
func (s Sample) step(name string) (total Millis, found bool) {
	for _, step := range s.Steps {
		if step.Name == name {
			total, found = total+step.MS, true
		}
	}
	return total, found
}

// stepTable gives means because they add up, as medians do not.
func (r *Report) stepTable() Table {
	t := Table{Title: "Steps (mean ms)", Header: []string{"Operation", "Steps"}}
	for _, l := range r.Latencies {
		var parts []string
		for _, name := range l.stepNames() {
			var sum Millis
			for _, s := range l.Samples {
				took, _ := s.step(name)
				sum += took
			}
			parts = append(parts, name+" "+digits(math.Round(100*float64(sum)/float64(len(l.Samples)))/100))
		}
		if len(parts) > 0 {
			t.Rows = append(t.Rows, []string{r.label(l.Series), join(", ", parts...)})
		}
	}
	return t
}

// sizes returns the median snapshot size and memory reclaimed, in bytes; 0 if not measured.
func (l *Latency) sizes() (snapshot, reclaimed float64) {
	var snapshots, freed []float64
	for _, s := range l.Samples {
		if s.SnapshotBytes != 0 || s.ReclaimedBytes != 0 {
			snapshots, freed = append(snapshots, float64(s.SnapshotBytes)), append(freed, float64(s.ReclaimedBytes))
		}
	}
	if len(snapshots) == 0 {
		return 0, 0
	}
	return NewDistribution(snapshots).Percentile(50), NewDistribution(freed).Percentile(50)
}

func (r *Report) sizeTable() Table {
	t := Table{Title: "Sizes (median)", Header: []string{"Operation", "Snapshot", "Memory reclaimed"}}
	for _, l := range r.Latencies {
		if snapshot, reclaimed := l.sizes(); snapshot != 0 || reclaimed != 0 {
			t.Rows = append(t.Rows, []string{r.label(l.Series), ByteSize(snapshot), ByteSize(reclaimed)})
		}
	}
	return t
}
