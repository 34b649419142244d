package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// matrix is a scenario's checks by row and column. A cell is empty where there is no such check.
type matrix struct {
	Title   string
	Columns []string
	Rows    []matrixRow
}

type matrixRow struct {
	Name  string
	Cells [][]matrixMark
}

type matrixMark struct{ Status, Text, Check string }

func (r *Report) matrices() []matrix {
	const maxColumns = 24
	var all []matrix
	for _, s := range r.Scenarios {
		m := matrix{Title: s.title()}
		for _, c := range s.Checks {
			if c.Cell != nil && len(m.Columns) < maxColumns && !slices.Contains(m.Columns, c.Cell.Column) {
				m.Columns = append(m.Columns, c.Cell.Column)
			}
		}
		rows := map[string]int{}
		for _, c := range s.Checks {
			if c.Cell == nil || !slices.Contains(m.Columns, c.Cell.Column) {
				continue
			}
			if _, known := rows[c.Cell.Row]; !known {
				rows[c.Cell.Row] = len(m.Rows)
				m.Rows = append(m.Rows, matrixRow{c.Cell.Row, make([][]matrixMark, len(m.Columns))})
			}
			status := r.Status(&c)
			text := join(": ", status, c.Cell.Outcome)
			if c.Verdict == Pass {
				text = cmp.Or(c.Cell.Outcome, status)
			}
			cell := &m.Rows[rows[c.Cell.Row]].Cells[slices.Index(m.Columns, c.Cell.Column)]
			*cell = append(*cell, matrixMark{status, safeName(text), c.Name})
		}
		if len(m.Rows) > 0 {
			all = append(all, m)
		}
	}
	return all
}

// pageMap draws the challenge as a grid of equal blocks, in reading order.
type pageMap struct {
	Caption string
	Kinds   []string
	Runs    []mapRun
}

// mapRun is a stretch of bad blocks within one row.
type mapRun struct {
	X, Y, Width int
	Kind, Title string
}

// The size of the grid, as in page.html.
const mapColumns, mapRows = 128, 8

// Rules is the path of the lines between the squares.
func (pageMap) Rules() string {
	return "M0 0" + strings.Repeat(fmt.Sprintf("v%dm1-%[1]d", mapRows), mapColumns) + "M0 0" + strings.Repeat(fmt.Sprintf("h%dm-%[1]d 1", mapColumns), mapRows)
}

func (m *BadMemory) pageMap() *pageMap {
	const columns, blocks = mapColumns, mapColumns * mapRows
	if m == nil || m.Bytes == 0 || len(m.Ranges) == 0 {
		return nil
	}
	blockBytes := (m.Bytes-1)/blocks + 1
	out := &pageMap{Caption: fmt.Sprintf("%s from %#x; a square is %s.", ByteSize(float64(m.Bytes)), m.Address, ByteSize(float64(blockBytes)))}
	if long := 20; len(m.Ranges) > long {
		out.Caption += fmt.Sprintf(" The check listed %d ranges; there may be more after them.", min(len(m.Ranges), maxRanges))
	}
	var grid [blocks]*BadRange
	for i := range m.Ranges[:min(len(m.Ranges), maxRanges)] {
		bad := &m.Ranges[i]
		start := bad.Address - m.Address
		if start >= m.Bytes {
			continue
		}
		last := start + min(max(bad.Bytes, 1), m.Bytes-start) - 1
		for block := start / blockBytes; block <= last/blockBytes; block++ {
			grid[block] = cmp.Or(grid[block], bad)
		}
	}
	for i, bad := range grid {
		switch {
		case bad == nil:
		case i%columns > 0 && grid[i-1] != nil && grid[i-1].Kind == bad.Kind:
			out.Runs[len(out.Runs)-1].Width++
		default:
			out.Runs = append(out.Runs, mapRun{i % columns, i / columns, 1, bad.Kind, safeName(bad.String())})
			if !slices.Contains(out.Kinds, bad.Kind) {
				out.Kinds = append(out.Kinds, bad.Kind)
			}
		}
	}
	return out
}

// timelineRow is an event with its bar, in percent of the timeline.
type timelineRow struct {
	Event
	Text, Left, Width string
}

// timeline shows the events that led up to the end.
func timeline(events []Event) []timelineRow {
	const shown = 40
	events = events[max(0, len(events)-shown):]
	if len(events) == 0 {
		return nil
	}
	start, end := events[0].AtMS, events[0].AtMS
	for _, e := range events {
		start, end = min(start, e.AtMS), max(end, e.AtMS+e.DurationMS)
	}
	percent := func(m Millis) string {
		return fmt.Sprintf("%.1f%%", max(0.6, 99*float64(m/max(end-start, Resolution))))
	}
	rows := make([]timelineRow, len(events))
	for i, e := range events {
		text := e.Detail
		if !strings.HasPrefix(text, e.Name) {
			text = join(": ", e.Name, e.Detail)
		}
		rows[i] = timelineRow{e, printable(text, 400, false), percent(e.AtMS - start), percent(e.DurationMS)}
	}
	return rows
}
