package reports

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

var started = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

// passing is a small, complete report.
func passing() *Report {
	r := &Report{
		FormatVersion: FormatVersion, Command: "qualify", StartedAt: started, DurationMS: 21400, Complete: true,
		Environment: Environment{
			Target: "qemu", Provider: "qemu", Virtualization: Emulated, Seed: 7, Profile: "quick",
			Host:     Host{Name: "runner-1", Kernel: "6.1.0", CPU: "x86-64", CPUs: 2, MemoryBytes: 8 << 30, FileSystem: "ext4"},
			Settings: map[string]string{"memory": "256MiB", "snapshot": "mapped"},
			Components: []Component{
				{Name: "helper", Version: "1.0.0", SHA256: strings.Repeat("a1", 32), Path: "/opt/helper"},
				{Name: "runtime", Version: "7.2.0", SHA256: strings.Repeat("b2", 32)},
			},
			Capabilities: []string{"suspension"},
		},
	}
	r.Add("ram-challenge", Check{Name: "ram-challenge/memory", Verdict: Pass, Judged: JudgedRuntime, DurationMS: 2100, Guarantee: "memory survives"})
	r.Add("guest-state", Check{Name: "guest-state/wall-clock", Verdict: Pass, Judged: JudgedRuntime,
		Measurements: []Measurement{{"raw error", 3100, UnitMillis}, {"repaired error", 2.5, UnitMillis}}})
	for _, artifact := range []string{"memory", "state"} {
		for _, damage := range []string{"missing", "truncated"} {
			r.Add("damaged-snapshot", Check{Name: fmt.Sprintf("damaged-snapshot/%s/%s", artifact, damage), Verdict: Pass,
				Judged: JudgedBundled, Cell: &Cell{artifact, damage, "refused"}})
		}
	}
	addSamples(r, Series{Name: Resume, Cache: Cold}, 60, 200)
	return r
}

func addSamples(r *Report, s Series, n int, median float64) {
	random := rand.New(rand.NewPCG(uint64(median), 1))
	l := r.Latency(s)
	for i := range n {
		took := Millis(math.Round(1000*median*math.Exp(random.NormFloat64()/10)) / 1000)
		l.Add(took, Sample{Cycle: i + 1, Steps: []Step{{"lock", 0.25}, {"verify", 40}, {"restore", 100}, {"wake", 12.5}}})
	}
}

// failing uses every part of the model that one target's run can have.
func failing() *Report {
	r := passing()
	r.Notes = []string{"The host has no swap."}
	r.Add("damaged-snapshot", Check{
		Name: "damaged-snapshot/memory/zeroed-block", Verdict: Fail, Judged: JudgedRuntime, Seed: 99, DurationMS: 1800,
		Guarantee: "a damaged snapshot is refused, or restores intact", Expected: "every page intact", Observed: "3 bad pages",
		Detail: "the resume succeeded with wrong data", Hint: "the runtime does not verify its memory file",
		Evidence: "evidence/zeroed-block", Reproduce: "wakeproof qualify --target qemu --check damaged-snapshot/memory/zeroed-block --seed 7",
		Repeats: &Repeats{Runs: 5, Failed: 2}, Cell: &Cell{"memory", "zeroed-block", "wrong data"},
		Memory: &BadMemory{Address: 0x7f0000000000, Bytes: 64 << 20, Ranges: []BadRange{
			{Kind: "zeroed", Address: 0x7f0000400000, Bytes: 8192}, {Kind: "stale", Address: 0x7f0002000000, Bytes: 4096, Detail: "epoch 1, not 3"}}},
		Events: []Event{
			{AtMS: 0, DurationMS: 700, Actor: "helper", Name: "suspend"}, {AtMS: 720, Actor: "harness", Name: "damage", Detail: "zeroed 8 KiB"},
			{AtMS: 750, DurationMS: 600, Actor: "helper", Name: "resume"}, {AtMS: 1360, DurationMS: 300, Actor: "guest", Name: "verify", Failed: true}},
	})
	r.Add("guest-state", Check{Name: "guest-state/randomness", Verdict: Fail, Detail: "two clones drew the same value",
		Waiver: &Waiver{Reason: "clones are not used", Expires: started.AddDate(0, 1, 0)}})
	r.Add("guest-state", Check{Name: "guest-state/clone-disks", Verdict: NotApplicable, Detail: "no workspace"})
	r.Add("host-power-loss", Check{Name: "host-power-loss/resume", Verdict: Inconclusive, Detail: "the lab did not boot"})
	r.Latency(Series{Name: Suspend}).Add(310, Sample{Cycle: 1, SnapshotBytes: 96 << 20, ReclaimedBytes: 180 << 20})
	r.Latency(Series{Name: Suspend}).Failures++
	return r
}

// comparing is a comparison with a new, an existing and a fixed failure, and a slower resume.
func comparing() *Report {
	baseline, candidate := passing(), passing()
	baseline.Add("guest-state", Check{Name: "guest-state/timers", Verdict: Pass})
	candidate.Add("guest-state", Check{Name: "guest-state/timers", Verdict: Fail, Detail: "a sleeper never woke"})
	baseline.Add("guest-state", Check{Name: "guest-state/locks", Verdict: Fail, Detail: "a lock was lost"})
	candidate.Add("guest-state", Check{Name: "guest-state/locks", Verdict: Fail, Detail: "a lock was lost"})
	baseline.Add("guest-state", Check{Name: "guest-state/pipes", Verdict: Fail, Detail: "data in flight was lost"})
	candidate.Add("guest-state", Check{Name: "guest-state/pipes", Verdict: Pass})
	baseline.Environment.Components[0] = Component{Name: "helper", Version: "0.9.0", SHA256: strings.Repeat("c3", 32)}

	r := &Report{FormatVersion: FormatVersion, Command: "compare", StartedAt: started, Complete: true, Environment: candidate.Environment}
	r.Comparison = &Comparison{Baseline: baseline.Environment, Threshold: 0.1, Metrics: []Shift{{
		Name: Resume, Verdict: Fail, Pairs: 100, BaselineMS: 200, CandidateMS: 260,
		Median: Estimate{Fail, 0.3, &Bounds{0.24, 0.35}}, Tail: Estimate{Pass, 0, &Bounds{-0.08, 0.047}},
	}}}
	r.AddSides(baseline, candidate)
	r.Add("latency", Check{Name: "latency/no-slower/resume", Verdict: Fail, Observed: "resume: median +30.0%"})
	addSamples(r, Series{Name: Resume, Side: Baseline, Cache: Cold}, 100, 200)
	addSamples(r, Series{Name: Resume, Side: Candidate, Cache: Cold}, 100, 260)
	return r
}

// rendered judges the report and returns one format of it.
func rendered(t testing.TB, r *Report, format string) string {
	t.Helper()
	write := (*Report).WriteSummary
	if format == "verbose" {
		write = (*Report).WriteInFull
	}
	if i := slices.IndexFunc(Formats, func(f Format) bool { return f.Name == format }); i >= 0 {
		write = Formats[i].Write
	}
	r.Judge()
	var out strings.Builder
	if err := write(r, &out); err != nil {
		t.Fatalf("%s: %v", format, err)
	}
	return out.String()
}

var allFormats = []string{"terminal", "verbose", "html", "junit", "markdown", "csv", "benchstat"}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

var update = flag.Bool("update", false, "rewrite the golden files and the published schema")

func wantFile(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || string(want) != got {
		t.Errorf("%s is out of date (%v): run `go test ./reports -update` and read the diff", path, err)
	}
}
