package reports

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"
	"golang.org/x/term"
)

// The width of a pipe or file, and the least that is taken seriously of a terminal.
const logWidth, leastWidth = 100, 40

// TerminalWidth is 0 unless w is a terminal that understands escape sequences.
func TerminalWidth(w io.Writer) (width int) {
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		width, _, _ = term.GetSize(int(f.Fd()))
	}
	return max(width, 0)
}

// screen lays text out in lines of a width. It begins every line itself, and marks each further
// line of a text, so that none can pose as a line of ours or as a command to a CI runner.
type screen struct {
	*bufio.Writer
	width  int
	colour bool
	err    error
}

func newScreen(w io.Writer) *screen {
	columns, _ := strconv.Atoi(os.Getenv("COLUMNS"))
	terminal := TerminalWidth(w)
	return &screen{
		Writer: bufio.NewWriter(w), width: max(cmp.Or(terminal, max(columns, 0), logWidth), leastWidth),
		colour: terminal > 0 && os.Getenv("NO_COLOR") == "",
	}
}

func (s *screen) flush() error { return cmp.Or(s.err, s.Flush()) }

var colours = map[string]string{string(Pass): "32", string(Fixed): "32", string(Fail): "31", string(Inconclusive): "33", statusWaived: "35"}

// heading begins with a verdict in capitals.
func (s *screen) heading(status, rest string) {
	word := strings.ToUpper(safeName(status))
	text := s.paragraph(word + rest)
	if colour := colours[status]; s.colour && colour != "" {
		text = "\x1b[1;" + colour + "m" + word + "\x1b[0m" + strings.TrimPrefix(text, word)
	}
	fmt.Fprintln(s, text)
}

func (s *screen) paragraph(text string) string {
	if text = Safe(text); runewidth.StringWidth(text) <= s.width {
		return text
	}
	return strings.Join(wrap(text, s.width-4), "\n  | ")
}

func (s *screen) section(title string, fields []field) {
	if len(fields) > 0 {
		fmt.Fprintf(s, "\n%s\n", s.paragraph(title))
		s.fields(fields)
	}
}

// fields leaves a command in one piece, for pasting.
func (s *screen) fields(fields []field) {
	indent := 0
	for _, f := range fields {
		indent = min(max(indent, runewidth.StringWidth(safeName(f.Label))), s.width/3)
	}
	for _, f := range fields {
		label := runewidth.FillRight(safeName(f.Label), indent)
		var lines []string
		for line := range strings.SplitSeq(safeLines(f.Text), "\n") {
			if f.IsCommand() {
				lines = append(lines, line)
			} else {
				lines = append(lines, wrap(line, max(s.width-runewidth.StringWidth(label)-4, leastWidth/4))...)
			}
		}
		fmt.Fprintf(s, "  %s  %s\n", label, strings.Join(lines, "\n"+strings.Repeat(" ", indent+2)+"| "))
	}
}

// Print draws the table for a terminal, fitted to its width, unless the table is empty.
func (t Table) Print(w io.Writer) error {
	s := newScreen(w)
	s.table(t)
	return s.flush()
}

func (s *screen) table(t Table) {
	if len(t.Rows) == 0 {
		return
	}
	fmt.Fprintf(s, "\n%s\n", s.paragraph(t.Title))
	t = t.escaped(Safe).withoutEmptyColumns()
	if widths, fits := t.fit(s.width); fits {
		s.grid(t, widths)
	} else {
		s.stack(t)
	}
	fmt.Fprint(s, nonzero("%s\n", s.paragraph(t.Note)))
}

func (s *screen) grid(t Table, widths []int) {
	wrapped := func(cells []string) []string {
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i] = strings.Join(wrap(cells[i], widths[i]), "\n")
		}
		return cells
	}
	grid := tablewriter.NewTable(s, tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone), tablewriter.WithRowAutoWrap(tw.WrapNone))
	grid.Header(wrapped(t.Header))
	for _, row := range t.Rows {
		s.err = cmp.Or(s.err, grid.Append(wrapped(row)))
	}
	s.err = cmp.Or(s.err, grid.Render())
}

// stack gives each cell a line, for a table whose columns do not fit side by side.
func (s *screen) stack(t Table) {
	for i, row := range t.Rows {
		if i > 0 {
			fmt.Fprintln(s)
		}
		fields := make([]field, len(row))
		for j, cell := range row {
			fields[j] = field{t.Header[j], cell}
		}
		s.fields(present(fields...))
	}
}

func (t Table) withoutEmptyColumns() Table {
	for i := len(t.Header) - 1; i > 0; i-- {
		if !slices.ContainsFunc(t.Rows, func(row []string) bool { return row[i] != "" }) {
			t.Header = slices.Delete(t.Header, i, i+1)
			for j := range t.Rows {
				t.Rows[j] = slices.Delete(t.Rows[j], i, i+1)
			}
		}
	}
	return t
}

// fit narrows the widest columns first. It breaks words only in a table that is too long to stack.
func (t Table) fit(width int) (widths []int, fits bool) {
	const narrow, longTable = 16, 12
	widths, words := make([]int, len(t.Header)), make([]int, len(t.Header))
	for _, row := range append([][]string{t.Header}, t.Rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell))
			for _, word := range wordPattern.FindAllString(cell, -1) {
				words[i] = max(words[i], runewidth.StringWidth(word))
			}
		}
	}
	excess := 1 - width
	for _, w := range widths {
		excess += w + len(" | ")
	}
	shrink := func(least func(column int) int) {
		for ; excess > 0; excess-- {
			widest := -1
			for i, w := range widths {
				if w > least(i) && (widest < 0 || w > widths[widest]) {
					widest = i
				}
			}
			if widest < 0 {
				return
			}
			widths[widest]--
		}
	}
	shrink(func(i int) int { return max(words[i], narrow) })
	if len(t.Rows) > longTable {
		shrink(func(int) int { return narrow })
	}
	shrink(func(i int) int { return max(words[i], narrow/2) })
	return widths, excess <= 0
}

// wordPattern takes a figure's bounds, such as "(198 to 208)", for one word.
var wordPattern = regexp.MustCompile(`\([-+\d.]+ to [-+\d.]+\)\S*|\S+`)

// wrap breaks a line between words. A word that is longer than a line breaks after a slash or hyphen, if it has one.
func wrap(text string, width int) (lines []string) {
	if runewidth.StringWidth(text) <= width {
		return []string{text}
	}
	line := ""
	for _, word := range wordPattern.FindAllString(text, -1) {
		if longer := join(" ", line, word); runewidth.StringWidth(longer) <= width {
			line = longer
			continue
		}
		if line != "" {
			lines = append(lines, line)
		}
		for line = word; runewidth.StringWidth(line) > width; {
			head := runewidth.Truncate(line, width, "")
			if i := strings.LastIndexAny(head, "/-"); i > len(head)/3 {
				head = head[:i+1]
			}
			if head == "" { // One letter is wider than the line.
				break
			}
			lines, line = append(lines, head), line[len(head):]
		}
	}
	return append(lines, line)
}
