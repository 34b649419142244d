package reports

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
)

// maxFindings is how many findings the terminal and Markdown spell out.
const maxFindings = 20

// WriteTable judges the report and prints it for a terminal. The verdict comes last, where it stays in view.
func (r *Report) WriteTable(w io.Writer) error {
	r.Judge()
	out := bufio.NewWriter(w)
	printFields(out, r.facts())
	tables := append([]Table{r.checkTable()}, r.figureTables()...)
	for _, t := range tables {
		if err := t.Print(out); err != nil {
			return err
		}
	}
	if r.Command == "bench" {
		r.printHistograms(out)
	}
	findings := r.findings()
	for _, f := range findings[:min(len(findings), maxFindings)] {
		fmt.Fprintf(out, "\n%s %s\n", strings.ToUpper(safeName(f.Status)), safeName(f.Title))
		printFields(out, f.Fields)
	}
	if more := len(findings) - maxFindings; more > 0 {
		fmt.Fprintf(out, "\n%d more are in report.html.\n", more)
	}
	fmt.Fprintln(out)
	for _, note := range r.caveats() {
		fmt.Fprintln(out, "Note:", Safe(note))
	}
	fmt.Fprintf(out, "%s: %s: %s\n", strings.ToUpper(string(r.Verdict)), safeName(r.subject()), Safe(r.reason()))
	return out.Flush()
}

// printFields marks every further line of a text, so that none can pose as a line of ours or as
// a command to a CI runner.
func printFields(w io.Writer, fields []field) {
	width := 0
	for _, f := range fields {
		width = max(width, len(safeName(f.Label)))
	}
	for _, f := range fields {
		text := strings.ReplaceAll(safeLines(f.Text), "\n", "\n"+strings.Repeat(" ", width+2)+"| ")
		fmt.Fprintf(w, "  %-*s  %s\n", width, safeName(f.Label), text)
	}
}

// Print draws the table for a terminal, unless it is empty.
func (t Table) Print(w io.Writer) error {
	if len(t.Rows) == 0 {
		return nil
	}
	fmt.Fprintf(w, "\n%s\n", Safe(t.Title))
	grid := tablewriter.NewTable(w,
		tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithAutoHide(tw.On), tablewriter.WithRowAutoWrap(tw.WrapNormal), tablewriter.WithRowMaxWidth(64))
	safe := t.escaped(Safe)
	grid.Header(safe.Header)
	if err := grid.Bulk(safe.Rows); err != nil {
		return err
	}
	return grid.Render()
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
	out := Table{Title: escape(t.Title), Header: row(t.Header)}
	for _, cells := range t.Rows {
		out.Rows = append(out.Rows, row(cells))
	}
	return out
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
