package history

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/wakeproof/wakeproof/reports"
)

// Tables lays the history out for reading. A table with nothing to say is empty.
func (h History) Tables() []reports.Table {
	hosts := reports.Table{Title: "Hosts", Header: []string{"Host", "Target", "Runs", "Latest", "Latest run", "Steady checks"}}
	checks := reports.Table{
		Title: "Checks by host", Note: "Oldest first: . pass, F fail, W waived, ? inconclusive, - not applicable",
		Header: []string{"Check", "Host", "Target", "Failed", "Recent"},
	}
	failing := reports.Table{Title: "Failing now", Header: []string{"Check", "Host", "Target", "First failing run", "Last green run", "Changed in between"}}
	flipping := reports.Table{Title: "Checks that flip", Header: []string{"Check", "Host", "Target", "Flips", "With nothing changed"}}
	moved := reports.Table{Title: "Latency shifts (median)", Header: []string{"Latency", "Host", "Target", "Shift", "Since", "Changed then"}}
	for _, t := range h.Places {
		add := func(table *reports.Table, name string, cells ...string) {
			table.Rows = append(table.Rows, append([]string{name, t.Host, t.Target}, cells...))
		}
		hosts.Rows = append(hosts.Rows, []string{t.Host, t.Target, strconv.Itoa(t.Runs), string(t.Latest.Verdict), t.Latest.String(), strconv.Itoa(t.Steady)})
		for _, c := range t.Checks {
			add(&checks, c.Name, fmt.Sprintf("%d of %d", c.Failed, c.Runs), strip(c.Recent))
			if c.FirstFailing != nil && c.LastGreen != nil {
				add(&failing, c.Name, c.FirstFailing.String(), c.LastGreen.String(), changes(c.Changed))
			} else if c.FirstFailing != nil {
				add(&failing, c.Name, c.FirstFailing.String(), "none", "")
			}
			// One flip is a plain regression or fix.
			if c.Flips > 1 {
				add(&flipping, c.Name, strconv.Itoa(c.Flips), strconv.Itoa(c.Unexplained))
			}
		}
		for _, s := range t.Shifts {
			size := fmt.Sprintf("%s to %s (%+.0f%%)", s.From, s.To, 100*float64(s.To/max(s.From, reports.Resolution)-1))
			if !s.Confirmed {
				size += ", unconfirmed"
			}
			add(&moved, s.Series, size, s.Since.String(), changes(s.Changed))
		}
	}
	return []reports.Table{hosts, failing, flipping, moved, checks}
}

func (r *Run) String() string {
	return r.StartedAt.UTC().Format("2006-01-02 15:04 UTC, ") + strings.TrimSuffix(r.Path, "/"+reports.FileName)
}

func strip(statuses []string) string {
	return strings.NewReplacer("pass", ".", "fail", "F", "waived", "W", "inconclusive", "?", "not-applicable", "-").Replace(strings.Join(statuses, ""))
}

func changes(changed []string) string {
	if len(changed) == 0 {
		return "nothing recorded"
	}
	return reports.ShortHashes(strings.Join(changed, "; "))
}
