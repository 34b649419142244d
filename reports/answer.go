package reports

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// The families of checks from which a comparison's answer follows.
const (
	upgradeChecks  = "cross-version/upgrade"
	rollbackChecks = "cross-version/rollback"
	latencyChecks  = "latency/no-slower"
)

// LeftSandboxes words each case of cross-version: the state in which one side leaves a sandbox to the other.
var LeftSandboxes = map[string]string{
	"suspended": "suspended sandboxes", "running": "running sandboxes",
	"lost-reply": "sandboxes whose suspend went unanswered", "open-attempt": "sandboxes in the middle of a suspend",
}

// answer says what a comparison means for a release. Nothing is called safe that was not shown to be.
func (r *Report) answer() []field {
	if r.Comparison == nil {
		return nil
	}
	up, back := r.takeover(upgradeChecks), r.takeover(rollbackChecks)
	drain := join("\n", nonzero("before the upgrade: %s", up.toDrain()), nonzero("before a rollback: %s", back.toDrain()))
	switch {
	case drain != "" && up.toDrain() == back.toDrain():
		drain = "before the upgrade, and before a rollback: " + up.toDrain()
	case drain == "" && up.settled() && back.settled():
		drain = "nothing"
	}
	return []field{
		{"upgrade", r.upgrade(up)}, {"rollback", back.describe("the baseline")}, {"drain", drain}, {"slower", r.slower()},
		{"what differs", r.whatDiffers()},
	}
}

// takeover is what became of the sandboxes that one side left to the other.
type takeover struct {
	Tally
	lost []string
}

func (r *Report) takeover(family string) (t takeover) {
	for _, c := range r.Checks() {
		if !Within(c.Name, family) {
			continue
		}
		if t.count(r, c); c.Verdict == Fail {
			t.lost = append(t.lost, cmp.Or(LeftSandboxes[path.Base(c.Name)], c.Name))
		}
	}
	// A report of the first release has no plan to say that a case is missing.
	if decided := t.Passed + t.Failed + t.Waived; decided > 0 {
		t.Inconclusive = max(t.Inconclusive, len(LeftSandboxes)-decided-t.NotApplicable)
	}
	return t
}

func (t takeover) settled() bool { return t.Passed > 0 && t.Inconclusive == 0 }

func (t takeover) toDrain() string {
	if len(t.lost) == len(LeftSandboxes) {
		return "all sandboxes"
	}
	return strings.Join(t.lost, ", ")
}

func (t takeover) describe(heir string) string {
	tried := t.Passed + t.Failed + t.Waived + t.Inconclusive
	switch {
	case t.Failed > 0:
		return fmt.Sprintf("not safe: %s loses sandboxes that it takes over, in %d of %d cases", heir, len(t.lost), tried)
	case t.Inconclusive > 0:
		return "undecided: cross-version did not get all its results"
	case t.Waived > 0:
		return "safe only after draining, which a waiver accepts"
	case t.Passed > 0:
		return fmt.Sprintf("safe: %s takes over every sandbox with its memory", heir)
	case t.NotApplicable > 0:
		return "not tried: one side does not suspend"
	}
	return "not tried: the run left out cross-version"
}

// upgrade also takes in how the candidate does by itself.
func (r *Report) upgrade(t takeover) string {
	var fresh, known, other []*Check
	open, qualified := !r.Complete, false
	for s, c := range r.Checks() {
		qualified = qualified || s.Side == Candidate && s.Name != TargetScenario
		switch {
		case s.Side == Baseline || Within(c.Name, upgradeChecks) || Within(c.Name, rollbackChecks) || Within(c.Name, latencyChecks) && !c.OnTheWay:
		case c.Verdict != Fail || r.Waived(c):
			open = open || c.Verdict == Inconclusive
		case c.Change == New:
			fresh = append(fresh, c)
		case c.Change == Existing:
			known = append(known, c)
		default:
			other = append(other, c)
		}
	}
	failures := join("\n", nonzero("only the candidate fails %s", names(fresh)), nonzero("the candidate fails %s", names(other)),
		nonzero("both sides fail %s", names(known)))
	switch taken := t.describe("the candidate"); {
	case t.Failed > 0:
		return join("\n", taken, failures)
	case failures != "":
		return "not safe: " + failures
	case t.Inconclusive > 0 || t.Passed+t.Waived == 0:
		return taken
	case open:
		return "undecided: the candidate did not get all its results"
	case !qualified:
		return taken + "; it was not qualified otherwise"
	default:
		return taken
	}
}

func (r *Report) slower() string {
	var slower, open []string
	for _, m := range r.Comparison.Metrics {
		var how string
		switch {
		case m.Verdict == Pass:
			continue
		case m.Verdict != Fail:
			open = append(open, m.Name)
			continue
		case m.Median.Verdict == Fail:
			how = fmt.Sprintf("%s, by %.0f%%: its median went from %s to %s", m.Name, 100*m.Median.Value, m.BaselineMS, m.CandidateMS)
		default:
			how = fmt.Sprintf("%s, now and then: its tail grew by %.0f points", m.Name, 100*m.Tail.Value)
		}
		if c := r.Find(path.Join(latencyChecks, m.Name)); c != nil && r.Waived(c) {
			how += " (waived)"
		}
		slower = append(slower, join(", ", how, r.grownStep(m.Name)))
	}
	switch {
	case len(r.Comparison.Metrics) == 0:
		return "not measured"
	case len(slower)+len(open) == 0:
		return "nothing, of " + strings.Join(r.Comparison.metricNames(), ", ")
	}
	return join("\n", append(slower, nonzero("undecided: %s", strings.Join(open, ", ")))...)
}

func (c *Comparison) metricNames() (names []string) {
	for _, m := range c.Metrics {
		names = append(names, m.Name)
	}
	return names
}

// grownStep says which step accounts for most of a latency's rise, if one does.
func (r *Report) grownStep(latency string) string {
	sides := map[Side]*Latency{Baseline: {}, Candidate: {}}
	for i, l := range r.Latencies {
		if l.Name == latency {
			sides[l.Side] = &r.Latencies[i]
		}
	}
	steps := sides[Candidate].stepNames()
	rises, total := make([]Millis, len(steps)), Millis(0)
	for i, step := range steps {
		rises[i] = sides[Candidate].meanStep(step) - sides[Baseline].meanStep(step)
		total += rises[i]
	}
	if total <= 0 || slices.Max(rises) <= total/2 {
		return ""
	}
	if step := steps[slices.Index(rises, slices.Max(rises))]; step != OtherStep {
		return "mostly in the step " + step
	}
	return "mostly outside the helper's steps"
}

// whatDiffers leaves out the hash of a program whose version has changed too.
func (r *Report) whatDiffers() string {
	const most = 6
	from, to := r.Comparison.Baseline.Identity(), r.Environment.Identity()
	for _, c := range r.Environment.Components {
		if version := c.Name + " version"; from[version] != to[version] {
			delete(from, c.Name+" sha256")
			delete(to, c.Name+" sha256")
		}
	}
	differences := Differences(from, to)
	if more := len(differences) - most; more > 0 {
		differences = append(differences[:most], fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(ShortHashes(strings.Join(differences, "\n")), "nothing that is recorded")
}

var longHash = regexp.MustCompile(`\b([0-9a-f]{12})[0-9a-f]{52}\b`)

// ShortHashes cuts each SHA-256 in a text to what tells it from another.
func ShortHashes(text string) string { return longHash.ReplaceAllString(text, "$1") }
