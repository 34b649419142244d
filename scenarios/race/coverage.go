package race

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/reports"
)

// Category is a kind of thing that a run can reach.
type Category string

// The categories.
const (
	Actions  Category = "actions"
	Faults   Category = "faults"
	Phases   Category = "phases"
	Outcomes Category = "outcomes"
	Causes   Category = "causes"
)

// Categories lists them in the order in which they are shown.
var Categories = []Category{Actions, Faults, Phases, Outcomes, Causes}

// Coverage counts how often each thing was reached.
type Coverage map[Category]map[string]int

func (c Coverage) add(category Category, name string) { c.count(category, name, 1) }

func (c Coverage) count(category Category, name string, n int) {
	if c[category] == nil {
		c[category] = map[string]int{}
	}
	c[category][name] += n
}

func (c Coverage) merge(other Coverage) {
	for category, names := range other {
		for name, n := range names {
			c.count(category, name, n)
		}
	}
}

func (c Coverage) move(m Move) {
	switch {
	case m.Do == Fail:
		c.add(Faults, "fail:"+string(m.Call))
	case verbs[m.Do].fault:
		c.add(Faults, string(m.Do))
	case m.Do != Run && m.Do != Settle:
		c.add(Actions, string(m.Do))
	}
}

func (c Coverage) outcome(e interposer.Exchange) {
	if e.Op == providers.OpCreate || e.Op == providers.OpSuspend || e.Op == providers.OpResume || e.Op == providers.OpKill {
		c.add(Outcomes, fmt.Sprintf("%s:%.40s", e.Op, cmp.Or(string(e.Code), "ok")))
	}
}

func (c Coverage) event(e api.Event) {
	if e.Kind == api.EventPhase {
		c.add(Phases, string(e.Phase))
	}
	if e.Cause != nil {
		c.add(Causes, string(e.Cause.Code))
	}
}

// String lists what was reached, and how often, and what was not.
func (c Coverage) String() string {
	var out strings.Builder
	list := func(title string, entries []string) {
		const width = 110
		line := fmt.Sprintf("%-12s", title)
		for _, entry := range entries {
			if len(line)+len(entry) > width {
				fmt.Fprintln(&out, line)
				line = fmt.Sprintf("%12s", "")
			}
			line += " " + entry
		}
		fmt.Fprintln(&out, line)
	}
	var missed []string
	for _, category := range Categories {
		var reached []string
		for _, name := range slices.Sorted(maps.Keys(c[category])) {
			reached = append(reached, fmt.Sprintf("%s=%d", reports.Safe(name), c[category][name]))
		}
		list(string(category), reached)
		missed = append(missed, c.Missed(category)...)
	}
	if len(missed) > 0 {
		list("not reached", missed)
	}
	return out.String()
}

// Missed lists what a long exploration of the simulation reaches, and this one did not.
func (c Coverage) Missed(category Category) []string {
	all := Coverage{}
	for verb := range verbs {
		for _, call := range calls {
			all.move(Move{Do: verb, Call: call})
		}
	}
	for category, names := range map[Category]string{
		Phases: "allocating creating initializing running quiescing suspending suspended restoring waking releasing stopped deleting error",
		Outcomes: "create:ok create:attempt_closed create:attempt_failed suspend:ok suspend:attempt_closed suspend:capture_failed suspend:source_lost " +
			"resume:ok resume:attempt_closed resume:checkpoint_unusable resume:restore_failed resume:unconfirmed suspend:recovery_failed " +
			"kill:ok switch:accepted switch:refused",
		Causes: "capacity capture_failed checkpoint_unusable compute_lost outcome_unknown recovery_failed restore_failed retention_expired startup_timeout",
	} {
		for name := range strings.FieldsSeq(names) {
			all.add(category, name)
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all[category])), func(name string) bool { return c[category][name] > 0 })
}
