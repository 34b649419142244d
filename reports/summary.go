package reports

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// What the terminal, Markdown and HTML say is worded once, here and in findings.go, answer.go
// and tables.go. Each format escapes it in its own way.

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
		parts = append(parts, "the run did not finish")
	} else if t.Failed+t.Inconclusive == 0 && !r.qualifiedAnything() {
		parts = append(parts, "nothing was qualified")
	}
	return join("; ", parts...)
}

// opening is what a reader needs next to the verdict.
func (r *Report) opening(findings []finding) []field {
	return present(slices.Concat(r.answer(), []field{{"stopped", withoutNoise(r.Stopped)}, {"who must act", whoMustAct(findings)}})...)
}

// brief is the least that identifies a run. The facts have the rest.
func (r *Report) brief() string {
	e := r.Environment
	var versions []string
	for _, c := range e.Components {
		if c.Name == "runtime" {
			versions = append(versions, c.Version)
		}
	}
	if e.Virtualization != NoVirtualization {
		versions = append(versions, string(e.Virtualization))
	}
	return join(", ", append(versions, nonzero("profile %s", e.Profile), fmt.Sprint("seed ", e.Seed), nonzero("took %s", r.DurationMS))...)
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
		notes = append(notes, "Guests ran under software emulation: neither the verdict nor the timings are KVM's.")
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
	return withoutNoise(cmp.Or(c.Observed, c.Detail, c.measured()))
}

// IsCommand says that the text is for pasting into a shell.
func (f field) IsCommand() bool { return f.Label == "reproduce" }
