package reports

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxFindings is how many findings Markdown spells out.
const maxFindings = 20

// writeMarkdown is for a job summary or a pull request, so it is short: report.html has the rest.
func (r *Report) writeMarkdown(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "## wakeproof %s: %s\n\nChecks: %s\n", strings.ToUpper(string(r.Verdict)), markdownText(r.subject()), markdownText(r.reason()))
	findings := r.findings()
	if opening := r.opening(findings); len(opening) > 0 {
		fmt.Fprintln(out)
		markdownFields(out, opening)
	}
	for _, note := range r.caveats() {
		fmt.Fprintf(out, "\n> Note: %s\n", markdownText(note))
	}
	for _, f := range findings[:min(len(findings), maxFindings)] {
		fmt.Fprintf(out, "\n### %s: %s\n\n", markdownText(strings.ToUpper(f.Status)), markdownText(f.Title))
		markdownFields(out, f.Fields)
	}
	if rest := findings[min(len(findings), maxFindings):]; len(rest) > 0 {
		t := Table{Title: "More findings", Header: []string{"Check", "Verdict"}}
		for _, f := range rest {
			t.Rows = append(t.Rows, []string{f.Title, f.Status})
		}
		t.Markdown(out)
	}
	for _, t := range append(r.figureTables(), r.scenarioTable()) {
		t.Markdown(out)
	}
	fmt.Fprint(out, "\n<details><summary>What was qualified</summary>\n\n")
	markdownFields(out, r.facts())
	fmt.Fprint(out, "\n</details>\n")
	return out.Flush()
}

func markdownFields(w io.Writer, fields []field) {
	for _, f := range fields {
		if f.IsCommand() {
			fmt.Fprintf(w, "\n<pre>%s</pre>\n", html.EscapeString(safeLines(f.Text)))
		} else {
			fmt.Fprintf(w, "- **%s:** %s\n", markdownText(f.Label), markdownText(shortened(strings.ReplaceAll(f.Text, "\n", "; "), 600)))
		}
	}
}

// Markdown writes the table under a heading, unless it is empty.
func (t Table) Markdown(w io.Writer) {
	if len(t.Rows) == 0 {
		return
	}
	t = t.escaped(markdownText)
	fmt.Fprintf(w, "\n### %s\n\n", t.Title)
	for _, row := range slices.Concat([][]string{t.Header, slices.Repeat([]string{"---"}, len(t.Header))}, t.Rows) {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
	}
	fmt.Fprint(w, nonzero("\n%s\n", t.Note))
}

// markup matches what could start formatting, HTML, a link, a mention or a table cell.
var markup = regexp.MustCompile("(?i)[\\\\`*_~\\[\\]<>&|#$@!]|://|www\\.")

// markdownText is for use inside a line. Text that holds any markup is set as code, where hosts
// make no mentions, with the markup written as character references.
func markdownText(text string) string {
	text = Safe(text)
	if !markup.MatchString(text) {
		return text
	}
	return "<code>" + markup.ReplaceAllStringFunc(text, func(m string) string { return fmt.Sprintf("&#%d;%s", m[0], m[1:]) }) + "</code>"
}
