package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/reports"
)

// printColumns aligns rows, whose cells may come from a guest or a helper.
func printColumns(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(reports.Safe(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func causeText(cause *api.Error) string {
	if cause == nil {
		return ""
	}
	return cause.Error()
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

func printSandboxLine(w io.Writer, sb api.Sandbox) error {
	return printColumns(w, [][]string{{fmt.Sprintf("%s is %s (generation %d)", cmp.Or(sb.Name, string(sb.ID)), sb.Status, sb.Generation)}})
}

func printSandboxes(w io.Writer, sandboxes []api.Sandbox) error {
	rows := [][]string{{"ID", "NAME", "STATUS", "PHASE", "GENERATION", "CAUSE"}}
	for _, sb := range sandboxes {
		rows = append(rows, []string{string(sb.ID), sb.Name, string(sb.Status), string(sb.Phase), fmt.Sprint(sb.Generation), causeText(sb.Cause)})
	}
	return printColumns(w, rows)
}

func printSandbox(w io.Writer, sb api.Sandbox) error {
	var rows [][]string
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []string{label + ":", value})
		}
	}
	status := string(sb.Status)
	if sb.Explicit && sb.Status == api.Suspended {
		status += " (refuses work until it is resumed)"
	}
	add("ID", string(sb.ID))
	add("Name", sb.Name)
	add("Status", status)
	add("Phase", string(sb.Phase))
	add("Generation", fmt.Sprint(sb.Generation))
	add("Cause", causeText(sb.Cause))
	if lost := sb.MemoryLost; lost != nil {
		add("Memory lost", fmt.Sprintf("generation %d at %s: %s", lost.Generation, timeText(lost.At), causeText(lost.Cause)))
	}
	if sb.Pending > 0 {
		add("Pending", fmt.Sprint(sb.Pending))
	}
	if sb.Allocation != nil {
		add("Allocation", string(sb.Allocation.ID))
	}
	if sb.Snapshot != nil {
		add("Snapshot", string(sb.Snapshot.ID))
	}
	add("Retained until", timeText(sb.RetainedUntil))
	add("Init", strings.Join(sb.Configuration.Init, " "))
	add("Start", strings.Join(sb.Configuration.Start, " "))
	add("Variables", strings.Join(slices.Sorted(maps.Keys(sb.Configuration.Env)), " "))
	add("Created", timeText(sb.CreatedAt))
	return printColumns(w, rows)
}

func printTurns(w io.Writer, turns []api.Turn) error {
	rows := [][]string{{"TURN", "ACCEPTED", "GENERATION", "OUTCOME", "COMMAND"}}
	for _, turn := range turns {
		outcome := cmp.Or(causeText(turn.Cause), string(turn.State))
		if turn.Result != nil {
			outcome = fmt.Sprint("exit ", turn.Result.ExitCode)
		}
		rows = append(rows, []string{string(turn.ID), timeText(turn.AcceptedAt), fmt.Sprint(turn.Generation), outcome, strings.Join(turn.Argv, " ")})
	}
	return printColumns(w, rows)
}

func printSandboxEvents(w io.Writer, events []api.Event) error {
	rows := [][]string{{"TIME", "EVENT", "PHASE", "GENERATION", "CAUSE"}}
	for _, e := range events {
		rows = append(rows, []string{timeText(e.At), string(e.Kind), string(e.Phase), fmt.Sprint(e.Generation), causeText(e.Cause)})
	}
	return printColumns(w, rows)
}

func printWorkspaceFiles(w io.Writer, files []api.File) error {
	rows := [][]string{{"BYTES", "PATH"}}
	for _, file := range files {
		if file.Dir {
			rows = append(rows, []string{"", file.Path + "/"})
		} else {
			rows = append(rows, []string{fmt.Sprint(file.Size), file.Path})
		}
	}
	return printColumns(w, rows)
}
