package reports

import (
	"bufio"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// finding is one cause that a reader must look at, told by the check that shows it best.
type finding struct {
	Status, Title string
	Fields        []field
	Check         *Check
	// Same went wrong for the same reason, and Along got no result because of it.
	Same, Along []*Check
	// counts says that it keeps the run from passing.
	counts bool
	waiver string
}

// findings lists failures, then what is undecided, then failures that do not count.
func (r *Report) findings() []finding {
	var failed, undecided, excused []finding
	for _, g := range r.groups() {
		// A check that met the failure on its way says less than one that is about it.
		i := max(slices.IndexFunc(g.checks, func(c *Check) bool { return !c.OnTheWay }), 0)
		c := g.checks[i]
		f := finding{
			Status: r.Status(c), Title: join(" ", c.Name, nonzero("(%s)", join(", ", string(g.side), string(c.Change)))),
			Check: c, Same: slices.Delete(g.checks, i, i+1), Along: g.along, counts: true, waiver: r.waiverOf(c),
		}
		f.Fields = r.explain(c, field{"same cause", names(f.Same)}, field{"took along", nonzero("no result for %s", names(f.Along))})
		switch {
		case c.Verdict != Fail:
			undecided = append(undecided, f)
		case g.side == Baseline || r.Waived(c):
			if f.counts = len(f.Along) > 0; c.Change == Fixed {
				f.Status, f.Title = string(Fixed), c.Name+" (failed on the baseline only)"
			}
			excused = append(excused, f)
		default:
			failed = append(failed, f)
		}
	}
	return slices.Concat(failed, undecided, excused)
}

// group is the checks of one cause.
type group struct {
	side          Side
	checks, along []*Check
}

// groups never joins checks that differ in their verdict, their waiver or who must act.
func (r *Report) groups() (groups []*group) {
	type key struct {
		side                  Side
		change                Change
		owner                 Owner
		status, waiver, cause string
	}
	type named struct {
		side Side
		name string
	}
	byCause, byCheck := map[key]*group{}, map[named]*group{}
	add := func(side Side, c *Check) {
		k := key{side, c.Change, c.Owner, r.Status(c), r.waiverOf(c), c.cause()}
		if byCause[k] == nil {
			byCause[k] = &group{side: side}
			groups = append(groups, byCause[k])
		}
		byCause[k].checks, byCheck[named{side, c.Name}] = append(byCause[k].checks, c), byCause[k]
	}
	for s, c := range r.Checks() {
		// A run that stopped has said why once, for all that it left.
		sound := c.Verdict == Pass || c.Verdict == NotApplicable || c.NotRun && !r.Complete
		if !sound && c.stoppedBy() == "" && (s.Side != Baseline || c.Change != Existing) {
			add(s.Side, c)
		}
	}
	for s, c := range r.Checks() {
		// A failure that both sides have is shown as the candidate's.
		if culprit := c.stoppedBy(); culprit == "" {
			continue
		} else if g := cmp.Or(byCheck[named{s.Side, culprit}], byCheck[named{Candidate, culprit}]); g != nil {
			g.along = append(g.along, c)
		} else {
			add(s.Side, c)
		}
	}
	return groups
}

// names gives a few checks by name, and counts the rest by scenario.
func names(checks []*Check) string {
	const few = 4
	var all []string
	seen := map[string]bool{}
	for _, c := range checks {
		if !seen[c.Name] {
			seen[c.Name], all = true, append(all, c.Name)
		}
	}
	if len(all) <= few {
		return strings.Join(all, ", ")
	}
	var scenarios []string
	counts := map[string]int{}
	for _, name := range all[few-1:] {
		scenario := Planned{Name: name}.Scenario()
		if counts[scenario]++; counts[scenario] == 1 {
			scenarios = append(scenarios, scenario)
		}
	}
	if len(scenarios) > 1 {
		for i, scenario := range scenarios {
			scenarios[i] = fmt.Sprintf("%s (%d)", scenario, counts[scenario])
		}
	}
	return fmt.Sprintf("%s, and %d more in %s", strings.Join(all[:few-1], ", "), len(all)-few+1, strings.Join(scenarios, ", "))
}

var subjects = map[Subject]string{JudgedRuntime: "the runtime", JudgedHelper: "your helper", JudgedBundled: "wakeproof's bundled code"}

var owners = map[Owner]string{
	OwnerRuntime: "the runtime's makers", OwnerHelper: "the authors of the helper, or of the target's commands",
	OwnerWorkload: "the workload's authors", OwnerHost: "whoever keeps this host", OwnerWakeproof: "wakeproof's makers",
}

// whoMustAct gives each owner a line and, if there are several, the findings that are theirs.
func whoMustAct(findings []finding) string {
	var order []string
	theirs := map[string][]*Check{}
	for _, f := range findings {
		who := owners[f.Check.Owner]
		if who == "" && f.Check.Verdict == Fail { // The reports of the first release name no owner.
			who = nonzero("the makers of %s", subjects[f.Check.Judged])
		}
		if f.counts && who != "" {
			if theirs[who] = append(theirs[who], f.Check); len(theirs[who]) == 1 {
				order = append(order, who)
			}
		}
	}
	if len(order) == 1 {
		return order[0]
	}
	for i, who := range order {
		order[i] = who + ", on " + names(theirs[who])
	}
	return strings.Join(order, "\n")
}

// Explain returns all that the terminal says of a check that did not pass, in lines of any length.
func (r *Report) Explain(c *Check) string {
	var text strings.Builder
	s := screen{Writer: bufio.NewWriter(&text), width: math.MaxInt}
	s.fields(r.explain(c))
	_ = s.Flush() // A Builder does not fail.
	return text.String()
}

// maxCause is how many letters of an error a finding shows.
const maxCause = 700

// explain leads with what happened. company is about other checks.
func (r *Report) explain(c *Check, company ...field) []field {
	fields := []field{{"observed", shortened(withoutNoise(c.Observed), maxCause)}}
	if c.Expected != "no error" {
		fields = append(fields, field{"expected", c.Expected})
	}
	if before, repeats := strings.CutSuffix(c.Detail, c.Observed); repeats && c.Observed != "" {
		fields = append(fields, field{"context", strings.TrimRight(strings.TrimSuffix(before, "expected "+c.Expected+"; observed "), ": ")})
	} else {
		fields = append(fields, field{"detail", shortened(withoutNoise(c.Detail), maxCause)})
	}
	fields = append(fields, field{"guarantee", c.Guarantee}, field{"bad memory", c.badMemory()})
	if c.Repeats != nil && c.Repeats.Runs > 1 {
		fields = append(fields, field{"repeats", fmt.Sprintf("%d of %d runs failed", c.Repeats.Failed, c.Repeats.Runs)})
	}
	fields = append(fields, field{"measured", c.measured()})
	if c.Verdict == Fail {
		fields = append(fields, field{"usual cause", c.Hint})
	}
	if c.Verdict == Fail && c.Owner == "" {
		fields = append(fields, field{"judged", subjects[c.Judged]})
	}
	return present(slices.Concat(fields, []field{{"who must act", owners[c.Owner]}, {"waiver", r.waiverOf(c)}}, company,
		[]field{{"evidence", c.Evidence}, {"reproduce", c.Reproduce}})...)
}

// badMemory is empty if the observation has said it all.
func (c *Check) badMemory() string {
	const shown = 5
	if c.Memory == nil || !slices.ContainsFunc(c.Memory.Ranges, func(bad BadRange) bool { return !strings.Contains(c.Observed, bad.String()) }) {
		return ""
	}
	var ranges []string
	for _, bad := range c.Memory.Ranges[:min(shown, len(c.Memory.Ranges))] {
		ranges = append(ranges, bad.String())
	}
	return join("\n", append(ranges, nonzero("and %d more ranges", max(0, len(c.Memory.Ranges)-shown)))...)
}

// waiverOf says what a failure's waiver does.
func (r *Report) waiverOf(c *Check) string {
	switch w := c.Waiver; {
	case w == nil || c.Verdict != Fail:
		return ""
	case r.Waived(c):
		return w.Reason + " (until " + Timestamp(w.Expires) + ")"
	case c.OnTheWay:
		return "it does not apply, because this failure is not what the check is about"
	default:
		return "expired " + Timestamp(w.Expires) + ": " + w.Reason
	}
}
