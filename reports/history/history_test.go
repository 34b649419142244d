package history

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/reports"
)

// night is a passing run whose resumes take about the given time.
func night(host string, day int, resume float64) *reports.Report {
	r := &reports.Report{Command: "qualify", Complete: true, StartedAt: time.Date(2026, 3, day, 2, 0, 0, 0, time.UTC)}
	r.Environment = reports.Environment{
		Target: "qemu", Virtualization: reports.KVM, Host: reports.Host{Name: host, Kernel: "6.1", FileSystem: "ext4"},
		Components: []reports.Component{{Name: "helper", SHA256: strings.Repeat("a", 64)}},
	}
	r.Add("s", reports.Check{Name: "s/steady", Verdict: reports.Pass})
	random := rand.New(rand.NewPCG(uint64(day), 0))
	for cycle := range 100 {
		r.Latency(reports.Series{Name: reports.Resume}).Add(reports.Millis(int(resume*(0.9+random.Float64()/5))),
			reports.Sample{Cycle: cycle, Steps: []reports.Step{{Name: "lock", MS: 0.2}, {Name: "verify", MS: 41.5}, {Name: "restore", MS: 120.25}, {Name: "wake", MS: 9.5}}})
	}
	return r
}

func save(t testing.TB, runs ...*reports.Report) string {
	t.Helper()
	dir := t.TempDir()
	// The folders' names run against the dates, which alone must give the order.
	for i, r := range runs {
		if err := r.Save(filepath.Join(dir, fmt.Sprint(9999-i))); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func analyse(t testing.TB, dir string, anyHost bool) History {
	t.Helper()
	runs, problems, err := Load(dir)
	if err != nil || len(problems) > 0 {
		t.Fatal(err, problems)
	}
	return Analyse(runs, anyHost)
}

func TestFirstFailureWhatChangedAndFlips(t *testing.T) {
	verdicts := map[byte]reports.Verdict{'.': reports.Pass, 'F': reports.Fail, '?': reports.Inconclusive}
	var runs []*reports.Report
	for day := 1; day <= 6; day++ {
		r, other := night("a", day, 200), night("b", day, 200)
		r.Add("s", reports.Check{Name: "s/broken", Verdict: verdicts["..?F?F"[day-1]]})
		r.Add("s", reports.Check{Name: "s/flaky", Verdict: verdicts[".F..F."[day-1]]})
		other.Add("s", reports.Check{Name: "s/broken", Verdict: reports.Pass})
		if day >= 3 {
			r.Environment.Host.Kernel, r.Environment.Host.FileSystem = "6.8", "xfs"
			r.Environment.Components[0].SHA256 = strings.Repeat("b", 64)
		}
		runs = append(runs, r, other)
	}
	dir := save(t, runs...)
	h := analyse(t, dir, false)
	if a, b := h.Places[0], h.Places[1]; a.Steady != 1 || len(a.Checks) != 2 || b.Steady != 2 || len(b.Checks)+len(a.Shifts)+len(b.Shifts) != 0 {
		t.Fatalf("got %+v", h)
	}
	broken, flaky := h.Places[0].Checks[0], h.Places[0].Checks[1]
	if broken.FirstFailing.StartedAt.Day() != 4 || broken.LastGreen.StartedAt.Day() != 2 || broken.Flips != 1 {
		t.Errorf("broken: %+v", broken)
	}
	if flaky.FirstFailing != nil || flaky.Flips != 4 || flaky.Unexplained != 3 {
		t.Errorf("flaky: %+v", flaky)
	}
	want := []string{"..?F?F", "file system: ext4 -> xfs; helper sha256: aaaaaaaaaaaa -> bbbbbbbbbbbb; kernel: 6.1 -> 6.8", "[s/flaky a qemu 4 3]"}
	for _, part := range want {
		if text := fmt.Sprint(h.Tables()); !strings.Contains(text, part) {
			t.Errorf("%q is missing from %s", part, text)
		}
	}
	if pooled := analyse(t, dir, true); len(pooled.Places) != 1 || pooled.Places[0].Runs != 12 {
		t.Errorf("with any host: %+v", pooled)
	}
}

func TestAFailureThatStopsOtherChecksIsTheOnlyOneListed(t *testing.T) {
	good, bad := night("a", 1, 200), night("a", 2, 200)
	good.Add("s", reports.Check{Name: "s/later", Verdict: reports.Pass})
	bad.Add("s", reports.Check{Name: "s/broken", Verdict: reports.Fail})
	bad.Add("s", reports.Check{Name: "s/later", Verdict: reports.Inconclusive, Detail: "not run, because of s/broken"})
	bad.Plan = []reports.Planned{{Name: "s/never"}}
	if p := analyse(t, save(t, good, bad), false).Places[0]; p.Steady != 2 || len(p.Checks) != 1 || p.Checks[0].Name != "s/broken" {
		t.Errorf("got %+v", p)
	}
}

func TestLatencyShifts(t *testing.T) {
	for name, test := range map[string]struct {
		medians []float64
		days    []int
	}{
		"noise":           {[]float64{200, 208, 195, 204, 190, 206}, nil},
		"one bad night":   {[]float64{200, 200, 200, 400, 200, 200}, nil},
		"up and back":     {[]float64{200, 200, 200, 260, 260, 260, 260, 200, 200, 200}, []int{4, 8}},
		"just last night": {[]float64{200, 200, 300}, []int{3}},
	} {
		var runs []*reports.Report
		for i, median := range test.medians {
			emulated := night("a", i+1, 2000)
			emulated.Environment.Virtualization = reports.Emulated
			runs = append(runs, night("a", i+1, median), emulated)
		}
		var days []int
		for _, s := range analyse(t, save(t, runs...), false).Places[0].Shifts {
			days = append(days, s.Since.StartedAt.Day())
			if s.Confirmed == (name == "just last night") {
				t.Errorf("%s: %+v", name, s)
			}
		}
		if !slices.Equal(days, test.days) {
			t.Errorf("%s: shifts on days %v, want %v", name, days, test.days)
		}
	}
}

func TestAMergedReportCountsOnceOnEachHost(t *testing.T) {
	a, b := night("a", 1, 200), night("b", 1, 200)
	a.Shard, b.Shard = &reports.Shard{Index: 1, Count: 2}, &reports.Shard{Index: 2, Count: 2}
	b.Add("s", reports.Check{Name: "s/broken", Verdict: reports.Fail})
	merged, err := reports.Merge([]*reports.Report{a, b})
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{save(t, merged), save(t, a, merged, b)} {
		if p := analyse(t, dir, false).Places; len(p) != 2 || p[0].Runs != 1 || p[1].Runs != 1 || len(p[0].Checks) != 0 || len(p[1].Checks) != 1 {
			t.Errorf("got %+v", p)
		}
	}
}

func TestAMergedRunIsOneRun(t *testing.T) {
	for _, hosts := range []string{"aaa", "abc"} {
		var shards []*reports.Report
		for i, host := range hosts {
			r := night(string(host), 1, 200)
			r.Shard, r.StartedAt = &reports.Shard{Index: i + 1, Count: 3}, r.StartedAt.Add(time.Duration(i)*time.Second)
			r.Add("s", reports.Check{Name: fmt.Sprint("s/own-", i), Verdict: reports.Pass})
			r.Add("s", reports.Check{Name: "s/nothing-left", Verdict: reports.Fail})
			shards = append(shards, r)
		}
		partial, _ := reports.Merge(shards[:2])
		merged, err := reports.Merge(shards)
		if err != nil {
			t.Fatal(err)
		}
		for _, dir := range []string{save(t, merged), save(t, append([]*reports.Report{merged, partial}, shards...)...)} {
			if p := analyse(t, dir, hosts == "abc").Places; len(p) != 1 || p[0].Runs != 1 || p[0].Steady != 4 || p[0].Checks[0].Runs != 1 {
				t.Errorf("on the hosts %s: %+v", hosts, p)
			}
		}
	}
}

func TestADamagedReportIsNamedAndHidesNoOther(t *testing.T) {
	dir := save(t, night("a", 1, 200))
	if err := os.WriteFile(filepath.Join(dir, "cut.json"), []byte(`{"format_version":1,`), 0o600); err != nil {
		t.Fatal(err)
	}
	if runs, problems, err := Load(dir); err != nil || len(runs) != 1 || len(problems) != 1 || !strings.Contains(problems[0].Error(), "cut.json") {
		t.Errorf("got %v, %v, %v", runs, problems, err)
	}
	if _, _, err := Load(t.TempDir()); err == nil {
		t.Error("an empty folder has a history")
	}
}

// BenchmarkHistoryOf1000Reports uses reports of a release's size: 300 checks and 200 samples.
func BenchmarkHistoryOf1000Reports(b *testing.B) {
	runs := make([]*reports.Report, 1000)
	for i := range runs {
		r := night(fmt.Sprint("host-", i%10), 1+i/10, 200)
		r.Latencies = append(r.Latencies, r.Latencies[0])
		r.Latencies[1].Name = reports.Suspend
		for c := range 300 {
			check := reports.Check{
				Name: fmt.Sprint("crash-matrix/resume/step-", c), Verdict: reports.Pass, Judged: reports.JudgedBundled, Seed: uint64(c) << 40, DurationMS: 1234.5,
				Guarantee: "after a crash at this step, the sandbox comes back with its memory", Cell: &reports.Cell{Row: "resume/step", Column: "kill-helper"},
			}
			if (i+c)%997 == 0 {
				check.Verdict = reports.Fail
			}
			r.Add("crash-matrix", check)
		}
		runs[i] = r
	}
	dir := save(b, runs...)
	for b.Loop() {
		for _, table := range analyse(b, dir, false).Tables() {
			if err := table.Print(&strings.Builder{}); err != nil {
				b.Fatal(err)
			}
		}
	}
}
