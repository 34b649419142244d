package overlap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/reports"
)

// These lines of a timeline stand for the next move, and for the end of the sandbox.
const (
	moveMark = "\x00move"
	endMark  = "\x00end"
)

func (s *Sandbox) say(format string, args ...any) {
	s.timeline = append(s.timeline, fmt.Sprintf(format, args...))
}

// showSteps puts what a call has done on the timeline. Drafts and reads would only clutter it, as
// would the steps of calls that merely prepare or check.
func (s *Sandbox) showSteps(c *call) {
	passed := c.traced.Passed()
	for _, p := range passed[c.shown:] {
		if p.Key && p.Kind != points.Reply && (c.number > 0 || c.req.ObserveOnly) {
			s.say("%s: %s", c.name, p.Step)
		}
	}
	c.shown = len(passed)
}

// Result is one run of a schedule.
type Result struct {
	// Schedule has the moves that applied.
	Schedule Schedule
	// Violation is nil if no rule was broken.
	Violation *Violation
	// Missed lists the moves that did not apply, or did not come to their point.
	Missed []Move
	// Stuck says that nothing was judged, because an attempt waits for an operator.
	Stuck bool

	timeline []string
}

// result closes a sandbox's life, which ended with err. It returns the trouble in that.
func (s *Sandbox) result(err error) (Result, error) {
	r := Result{Schedule: Schedule{FormatVersion: FormatVersion, Moves: s.moves}, Violation: violationIn(err), Missed: s.missed, timeline: s.timeline}
	if r.Stuck = errors.Is(err, errStuck); r.Violation == nil && !r.Stuck {
		return r, err
	}
	if r.Violation != nil {
		r.Schedule.Breaks = r.Violation.Rule.Name
		r.Violation.Observed = secrets.Of(s.target.Install.Target.Env).Redact(r.Violation.Observed)
	}
	return r, nil
}

// Explain is the timeline, and the rule that it breaks.
func (r Result) Explain() string {
	var out strings.Builder
	moves := 0
	for _, line := range r.timeline {
		switch line {
		case moveMark:
			m := r.Schedule.Moves[moves]
			moves, m.To = moves+1, "" // The lines below say where the call is held.
			fmt.Fprintf(&out, "%3d  %s\n", moves, reports.Safe(m.String()))
		case endMark:
			fmt.Fprintln(&out, "end  the allocation is killed, and the host audited")
		default:
			fmt.Fprintf(&out, "        %s\n", reports.Safe(line))
		}
	}
	if v := r.Violation; v != nil {
		fmt.Fprintf(&out, "\nBroken: %s. %s\nObserved: %s\n", reports.Safe(v.Rule.Name), v.Rule.Promise, reports.Safe(v.Observed))
	}
	return out.String()
}

// Save writes schedule.json and timeline.txt into a folder, and returns the first's path.
func (r Result) Save(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "schedule.json")
	return path, errors.Join(r.Schedule.Save(path), renameio.WriteFile(filepath.Join(dir, "timeline.txt"), []byte(r.Explain()), 0o644))
}
