package reports

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// fullFindings is how many findings the summary spells out, and listedFindings how many it names.
	fullFindings, listedFindings = 5, 30
	// fewChecks is the most that the summary lists one by one. Who runs so few has asked for them.
	fewChecks = 8
)

// WriteSummary judges the report and prints, for a terminal, the verdict, who must act, the findings and the latencies.
func (r *Report) WriteSummary(w io.Writer) error { return r.print(newScreen(w), false) }

// WriteInFull is WriteSummary with every finding, check and figure, and all that was qualified.
func (r *Report) WriteInFull(w io.Writer) error { return r.print(newScreen(w), true) }

func (r *Report) print(s *screen, full bool) error {
	r.Judge()
	headline := func() { s.heading(string(r.Verdict), ": "+safeName(r.subject())+": "+r.reason()) }
	findings := r.findings()
	opening := append(r.opening(findings), field{"run", r.brief()})
	for _, note := range r.caveats() {
		opening = append(opening, field{"note", note})
	}
	headline()
	s.fields(opening)

	printFindings(s, findings, full)
	if full {
		s.section("What was qualified", r.facts())
	}
	if checks := r.checkList(); full || len(checks) <= fewChecks && len(findings) == 0 {
		s.section("Checks", checks)
	} else if len(findings) == 0 && r.Comparison == nil {
		s.section("Scenarios", r.scenarioList())
	}
	for _, t := range r.terminalTables(full) {
		s.table(t)
	}
	if r.Command == "bench" {
		r.printHistograms(s)
	}
	if full || len(findings) > 0 { // The top has scrolled out of view.
		fmt.Fprintln(s)
		headline()
		s.fields(r.opening(findings))
	}
	return s.flush()
}

func printFindings(s *screen, findings []finding, full bool) {
	var rest []field
	for i, f := range findings {
		if !full && i >= fullFindings {
			rest = append(rest, field{f.Status, join("\n", f.Title, shortened(Safe(f.Check.gist()), 140), f.waiver)})
			continue
		}
		fmt.Fprintln(s)
		s.heading(f.Status, " "+safeName(f.Title))
		s.fields(slices.DeleteFunc(slices.Clone(f.Fields), func(each field) bool {
			return !full && !f.counts && !slices.Contains([]string{"observed", "detail", "waiver", "same cause"}, each.Label)
		}))
	}
	if more := len(findings) - listedFindings; !full && more > 0 {
		rest = append(rest[:len(rest)-more], field{"", fmt.Sprintf("and %d more", more)})
	}
	s.section("More findings (--verbose and report.html have them in full)", rest)
}

func (r *Report) checkList() (list []field) {
	for s, c := range r.Checks() {
		title := join(" ", c.Name, nonzero("(%s)", join(", ", string(s.Side), string(c.Change), nonzero("%s", c.DurationMS))))
		note := c.gist()
		if c.Verdict == Pass && note != c.measured() {
			note = join("; ", note, c.measured())
		}
		list = append(list, field{r.Status(c), join("\n", title, shortened(Safe(note), 240))})
	}
	return list
}

func (r *Report) scenarioList() (list []field) {
	for i := range r.Scenarios {
		s := &r.Scenarios[i]
		list = append(list, field{s.title(), r.tallyOf(s).String()})
	}
	return list
}

// terminalTables has the steps where they are the subject: in a benchmark, and for what got slower.
func (r *Report) terminalTables(full bool) []Table {
	metrics := cmp.Or(r.Comparison, &Comparison{}).Metrics
	switch {
	case full || r.Command == "bench":
		return r.figureTables()
	case len(metrics) == 0:
		return []Table{r.latencyTable()}
	}
	slower := Report{Latencies: slices.DeleteFunc(slices.Clone(r.Latencies), func(l Latency) bool {
		return !slices.ContainsFunc(metrics, func(m Shift) bool { return m.Name == l.Name && m.Verdict == Fail })
	})}
	return []Table{r.shiftTable(), slower.stepTable()}
}

func (r *Report) printHistograms(w io.Writer) {
	const width = 40
	for _, l := range r.Latencies {
		d := NewDistribution(l.SamplesMS)
		if len(d) == 0 {
			continue
		}
		fmt.Fprintf(w, "\n%s\n", safeName(r.label(l.Series)))
		edges := binEdges(d[0], d[len(d)-1], min(10, 1+len(d)/2))
		counts := d.histogram(edges)
		tallest := slices.Max(counts)
		for i, count := range counts {
			bar := strings.Repeat("█", (count*width+tallest-1)/tallest)
			fmt.Fprintf(w, "  %9s to %-9s │%s\n", Millis(edges[i]), Millis(edges[i+1]), join(" ", bar, nonzero("%d", count)))
		}
	}
}
