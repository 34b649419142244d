package reports

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// What the terminal, Markdown and HTML say is worded once, here and in tables.go. Each format
// escapes it in its own way.

// field is a labelled piece of text.
type field struct{ Label, Text string }

func present(fields ...field) []field {
	return slices.DeleteFunc(fields, func(f field) bool { return f.Text == "" })
}

func (t Tally) String() string {
	return cmp.Or(join(", ", nonzero("%d failed", t.Failed), nonzero("%d inconclusive", t.Inconclusive),
		nonzero("%d passed", t.Passed), nonzero("%d failed but waived", t.Waived),
		nonzero("%d not applicable", t.NotApplicable)), "no checks")
}

// reason says in one line why the verdict is what it is.
func (r *Report) reason() string {
	t := r.Tally()
	parts := []string{t.String()}
	changes := map[Change]int{}
	for s, c := range r.Checks() {
		if s.Side != Baseline || c.Change == Fixed {
			changes[c.Change]++
		}
	}
	parts = append(parts, nonzero("failures: %s", join(", ", nonzero("%d new", changes[New]),
		nonzero("%d existing", changes[Existing]), nonzero("%d fixed", changes[Fixed]))))
	if !r.Complete {
		parts = append(parts, join(": ", "the run did not finish", r.Stopped))
	} else if t.Failed+t.Inconclusive == 0 && !r.qualifiedAnything() {
		parts = append(parts, "nothing was qualified")
	}
	return join("; ", parts...)
}

// subject names what was judged.
func (r *Report) subject() string {
	if r.Comparison != nil {
		return r.Environment.Target + " against the baseline " + r.Comparison.Baseline.Target
	}
	return r.Environment.Target
}

// virtualizations gives the candidate's, and then a baseline's if it differs.
func (r *Report) virtualizations() []string {
	kinds := []string{string(r.Environment.Virtualization)}
	if r.Comparison != nil {
		kinds = append(kinds, string(r.Comparison.Baseline.Virtualization))
	}
	return slices.Compact(kinds)
}

// caveats are the notes, led by any that the virtualization or sharding calls for.
func (r *Report) caveats() []string {
	var notes []string
	kinds := r.virtualizations()
	if len(kinds) > 1 {
		notes = append(notes, fmt.Sprintf("The sides differ in virtualization: %s for the candidate, %s for the baseline.", kinds[0], kinds[1]))
	}
	if slices.Contains(kinds, string(Emulated)) {
		notes = append(notes, "Guests ran under software emulation: nothing here qualifies KVM, and the timings are not KVM's.")
	}
	if slices.Contains(kinds, string(KVMOnEmulatedCPU)) {
		notes = append(notes, "Guests ran on KVM inside an emulated CPU: the timings are not those of hardware KVM.")
	}
	if r.Shard != nil {
		notes = append(notes, fmt.Sprintf("This is shard %d of %d. The run's verdict comes from merging all the shards.", r.Shard.Index, r.Shard.Count))
	}
	for _, t := range r.Environment.Traits {
		notes = append(notes, fmt.Sprintf("The helper declares the trait %s: %s.", t.Name, t.GivesUp))
	}
	return append(notes, r.Notes...)
}

func (h Host) String() string {
	return join(", ", h.Name, nonzero("kernel %s", h.Kernel), h.CPU, nonzero("%d CPUs", h.CPUs),
		nonzero("%d MiB", h.MemoryBytes>>20), nonzero("snapshots on %s", h.FileSystem))
}

// facts says what was qualified.
func (e Environment) facts() []field {
	fields := []field{{"target", e.Target}, {"provider", e.Provider}, {"virtualization", string(e.Virtualization)}}
	for _, c := range e.Components {
		fields = append(fields, field{c.Name, join(", ", c.Version, nonzero("sha256 %s", c.SHA256))})
	}
	var settings []string
	for _, key := range slices.Sorted(maps.Keys(e.Settings)) {
		settings = append(settings, key+"="+safeName(e.Settings[key]))
	}
	return present(append(fields, field{"settings", strings.Join(settings, " ")},
		field{"capabilities", strings.Join(e.Capabilities, ", ")})...)
}

// facts says what was qualified, on what and when. Of a baseline it gives what differs.
func (r *Report) facts() []field {
	e := r.Environment
	fields := e.facts()
	if r.Comparison != nil {
		for _, f := range r.Comparison.Baseline.facts() {
			if !slices.Contains(fields, f) {
				fields = append(fields, field{"baseline " + f.Label, f.Text})
			}
		}
	}
	if len(r.Merged) == 0 {
		fields = append(fields, field{"host", e.Host.String()})
	}
	for _, m := range r.Merged {
		fields = append(fields, field{fmt.Sprintf("shard %d/%d", m.Shard.Index, m.Shard.Count), fmt.Sprintf("%s, seed %d", m.Host, m.Seed)})
	}
	return present(append(fields, field{"run", join(", ", r.Command, nonzero("profile %s", e.Profile), fmt.Sprint("seed ", e.Seed),
		"started "+Timestamp(r.StartedAt), nonzero("took %s", r.DurationMS))})...)
}

// Timestamp is how reports show a time.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

const statusWaived = "waived"

// Status is the word for a check's outcome: its verdict, or "waived".
func (r *Report) Status(c *Check) string {
	if r.Waived(c) {
		return statusWaived
	}
	return string(c.Verdict)
}

func (s *Scenario) title() string { return join(" ", s.Name, nonzero("(%s)", s.Side)) }

// finding is a check that a reader must look at.
type finding struct {
	Status, Title string
	Fields        []field
	Check         *Check
}

// findings lists failures, then what is undecided, then failures that do not count.
func (r *Report) findings() []finding {
	var failed, undecided, excused []finding
	for s, c := range r.Checks() {
		// A run that stopped has said why once, for all that it left.
		if c.Verdict == Pass || c.Verdict == NotApplicable || c.NotRun && !r.Complete || s.Side == Baseline && c.Change == Existing {
			continue
		}
		f := finding{r.Status(c), join(" ", c.Name, nonzero("(%s)", join(", ", string(s.Side), string(c.Change)))), r.explain(c), c}
		switch {
		case c.Verdict != Fail:
			undecided = append(undecided, f)
		case c.Change == Fixed:
			f.Status, f.Title = string(Fixed), c.Name+" (failed on the baseline only)"
			excused = append(excused, f)
		case s.Side == Baseline || r.Waived(c):
			excused = append(excused, f)
		default:
			failed = append(failed, f)
		}
	}
	return slices.Concat(failed, undecided, excused)
}

var subjects = map[Subject]string{JudgedRuntime: "the runtime", JudgedHelper: "your helper", JudgedBundled: "wakeproof's bundled code"}

var owners = map[Owner]string{
	OwnerRuntime: "the runtime's makers", OwnerHelper: "the authors of the helper, or of the target's commands",
	OwnerWorkload: "the workload's authors", OwnerHost: "whoever keeps this host", OwnerWakeproof: "wakeproof's makers",
}

// Explain returns all that the terminal says of a check that did not pass.
func (r *Report) Explain(c *Check) string {
	var text strings.Builder
	printFields(&text, r.explain(c))
	return text.String()
}

func (r *Report) explain(c *Check) []field {
	fields := []field{{"guarantee", c.Guarantee}, {"expected", c.Expected}, {"observed", c.Observed}}
	if c.Detail != c.Observed && c.Detail != c.Summary() {
		fields = append(fields, field{"detail", c.Detail})
	}
	if c.Memory != nil {
		const shown = 5
		var ranges []string
		for _, bad := range c.Memory.Ranges[:min(shown, len(c.Memory.Ranges))] {
			ranges = append(ranges, bad.String())
		}
		ranges = append(ranges, nonzero("and %d more ranges", max(0, len(c.Memory.Ranges)-shown)))
		fields = append(fields, field{"bad memory", join("\n", ranges...)})
	}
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
	fields = append(fields, field{"who must act", owners[c.Owner]})
	if w := c.Waiver; r.Waived(c) {
		fields = append(fields, field{"waiver", w.Reason + " (until " + Timestamp(w.Expires) + ")"})
	} else if w != nil && c.Verdict == Fail && c.OnTheWay {
		fields = append(fields, field{"waiver", "it does not apply, because this failure is not what the check is about"})
	} else if w != nil && c.Verdict == Fail {
		fields = append(fields, field{"waiver", "expired " + Timestamp(w.Expires) + ": " + w.Reason})
	}
	return present(append(fields, field{"evidence", c.Evidence}, field{"reproduce", c.Reproduce})...)
}

// Summary puts expected against observed in one line, to serve as a check's Detail.
func (c *Check) Summary() string {
	return join("; ", nonzero("expected %s", c.Expected), nonzero("observed %s", c.Observed))
}

func (c *Check) measured() string {
	parts := make([]string, len(c.Measurements))
	for i, m := range c.Measurements {
		parts[i] = m.String()
	}
	return strings.Join(parts, "; ")
}

// gist is the most telling line about a check.
func (c *Check) gist() string {
	return cmp.Or(c.Observed, c.Detail, c.measured())
}

// IsCommand says that the text is for pasting into a shell.
func (f field) IsCommand() bool { return f.Label == "reproduce" }
