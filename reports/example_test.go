package reports

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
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
