package overlap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

// Coverage is what the first call of a round has met, by its operation and key point.
type Coverage struct {
	target *Target
	met    map[cell]int
}

type cell struct {
	op      providers.Op
	meeting meeting
	keys    int
}

// required are the operations, and the meetings of each, without which an exploration says too little.
var (
	requiredOps      = []providers.Op{providers.OpCreate, providers.OpSuspend, providers.OpResume, providers.OpKill}
	requiredMeetings = []meeting{meetsObserver, meetsRepeat, meetsCaller, meetsDispatch}
)

// add counts a round, unless a move of it did not apply. A first call that ended before its point does
// count: it has fewer of them than the survey found.
func (c Coverage) add(p *plan, missed []Move) {
	if p.keys > 0 && (!slices.Contains(missed, p.by) || p.meeting == meetsKill && slices.Contains(missed, p.moves[1])) {
		c.met[cell{p.op, p.meeting, p.keys}]++
	}
}

// unmet lists an operation's key points at which it has not had a meeting.
func (c Coverage) unmet(op providers.Op, met meeting) (unmet []string) {
	for i, p := range c.target.keys[op] {
		if c.met[cell{op, met, i + 1}] == 0 {
			unmet = append(unmet, p.String())
		}
	}
	return unmet
}

// Lacks says what the exploration has to reach before it means anything: kills at three in four of
// the key points of the main operations, and each kind of overlap with them.
func (c Coverage) Lacks() (lacks []string) {
	if !slices.ContainsFunc(c.target.keys[providers.OpCreate], callsRuntime) {
		return []string{"any call of the runtime; if it is a program, name it in the target's key `runtime`"}
	}
	for _, op := range requiredOps {
		all := len(c.target.keys[op])
		var missing []string
		if unmet := c.unmet(op, meetsKill); 4*len(unmet) > all {
			missing = append(missing, fmt.Sprintf("a kill at %d of %d key points", len(unmet), all))
		}
		for _, met := range requiredMeetings {
			if all > 0 && len(c.unmet(op, met)) == all {
				missing = append(missing, string(met))
			}
		}
		if len(missing) > 0 {
			lacks = append(lacks, fmt.Sprintf("in %s, %s", op, strings.Join(missing, ", ")))
		}
	}
	return lacks
}

// String is a table of the key points at which each operation has met each disturbance.
func (c Coverage) String() string {
	var out strings.Builder
	columns := []meeting{meetsKill, meetsObserver, meetsRepeat, meetsCaller, meetsFailure}
	fmt.Fprintf(&out, "%-16s%12s%8s%13s%8s%15s%17s\n", "operation", "key points", "kill", "observation", "repeat", "second caller", "failing runtime")
	var unkilled []string
	for _, op := range surveyed {
		all := len(c.target.keys[op])
		if all == 0 || !op.Mutates() {
			continue
		}
		row := []any{op, all}
		for _, met := range columns {
			row = append(row, all-len(c.unmet(op, met)))
		}
		fmt.Fprintf(&out, "%-16s%12d%8d%13d%8d%15d%17d\n", row...)
		if unmet := c.unmet(op, meetsKill); len(unmet) == all {
			unkilled = append(unkilled, fmt.Sprintf("  %s: anywhere\n", op))
		} else if len(unmet) > 0 {
			unkilled = append(unkilled, fmt.Sprintf("  %s: %s\n", op, reports.Safe(strings.Join(unmet, "; "))))
		}
	}
	if len(unkilled) > 0 {
		fmt.Fprint(&out, "\nNot killed:\n", strings.Join(unkilled, ""))
	}
	return out.String()
}
