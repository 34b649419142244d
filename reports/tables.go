package reports

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Table is a grid of text that any format can draw.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
	// Note stands under it.
	Note string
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
		Header: []string{"Metric", "Verdict", "Pairs", "Median", "Change of median", "Change of tail"},
	}
	var unsampled []string
	for _, m := range r.Comparison.Metrics {
		if m.Pairs == 0 {
			unsampled = append(unsampled, m.Name)
			continue
		}
		t.Rows = append(t.Rows, []string{m.Name, string(m.Verdict), strconv.Itoa(m.Pairs),
			fmt.Sprintf("%s to %s ms", digits(float64(m.BaselineMS)), digits(float64(m.CandidateMS))), m.Median.Describe("%"), m.Tail.Describe(" points")})
	}
	t.Note = nonzero("Not sampled: %s.", strings.Join(unsampled, ", "))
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

// percentiles are the median, and p95 and p99 as far as the longest series can bound them. Short of
// both, it is the highest that it can.
func (r *Report) percentiles() []float64 {
	most := 0
	for _, l := range r.Latencies {
		most = max(most, len(l.SamplesMS))
	}
	high := slices.DeleteFunc([]float64{75, 90, 95, 99}, func(p float64) bool { return most < SamplesNeeded(p, Risk) })
	for len(high) > 1 && high[0] < 95 {
		high = high[1:]
	}
	return append([]float64{50}, high...)
}

func (r *Report) latencyTable() Table {
	t := Table{
		Title:  "Latency in ms (" + join("; ", "virtualization: "+join(" against ", r.virtualizations()...), r.common().String()) + ")",
		Header: []string{"Operation", "Samples", "Min"},
	}
	percentiles, fewest := r.percentiles(), math.MaxInt
	for _, p := range percentiles {
		t.Header = append(t.Header, fmt.Sprintf("p%g", p))
	}
	t.Header = append(t.Header, "Max")
	for _, l := range r.Latencies {
		d := NewDistribution(l.SamplesMS)
		if len(d)+l.Failures == 0 {
			continue
		}
		row := make([]string, len(t.Header))
		row[0], row[1] = r.label(l.Series), join(", ", strconv.Itoa(len(d)), nonzero("%d failed", l.Failures))
		if len(d) > 0 {
			row[2], row[len(row)-1] = digits(d[0]), digits(d[len(d)-1])
		}
		for i, p := range percentiles {
			row[3+i] = d.describe(p)
		}
		t.Rows, fewest = append(t.Rows, row), min(fewest, len(d))
	}
	var lacking []string
	for _, p := range slices.Compact(slices.Sorted(slices.Values(append(percentiles, 95, 99)))) {
		if needed := SamplesNeeded(p, Risk); fewest < needed {
			lacking = append(lacking, fmt.Sprintf("%d for p%g", needed, p))
		}
	}
	if t.Note = nonzero("Samples needed: %s.", strings.Join(lacking, ", ")); slices.ContainsFunc(t.Rows, func(row []string) bool { return row[3] != "" }) {
		t.Note = join(" ", "Bounds hold at 95% confidence.", t.Note)
	}
	return t
}

// describe shows a percentile only when the samples bound it from above.
func (d Distribution) describe(p float64) string {
	if len(d) < SamplesNeeded(p, Risk) {
		return ""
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

// meanStep is a mean because those add up, as medians do not.
func (l *Latency) meanStep(name string) Millis {
	var sum Millis
	for _, s := range l.Samples {
		took, _ := s.step(name)
		sum += took
	}
	return sum / Millis(max(len(l.Samples), 1))
}

func (r *Report) stepTable() Table {
	t := Table{Title: "Steps (mean ms)", Header: []string{"Operation", "Steps"}}
	for _, l := range r.Latencies {
		var parts []string
		for _, name := range l.stepNames() {
			parts = append(parts, name+" "+digits(math.Round(100*float64(l.meanStep(name)))/100))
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

// escaped returns a copy in which every text has passed through escape.
func (t Table) escaped(escape func(string) string) Table {
	row := func(cells []string) []string {
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i] = escape(cells[i])
		}
		return cells
	}
	out := Table{Title: escape(t.Title), Header: row(t.Header), Note: escape(t.Note)}
	for _, cells := range t.Rows {
		out.Rows = append(out.Rows, row(cells))
	}
	return out
}
