package reports

import (
	"encoding/csv"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"
)

func TestGoldenOutput(t *testing.T) {
	bench := failing()
	bench.Command = "bench"
	wantFile(t, "testdata/failure.txt", rendered(t, bench, "terminal"))
	wantFile(t, "testdata/comparison.md", rendered(t, comparing(), "markdown"))
}

func TestEveryFormatForPeopleShowsWhatQualifiesTheVerdict(t *testing.T) {
	for _, format := range []string{"terminal", "verbose", "html", "junit", "markdown"} {
		r := failing()
		r.Complete, r.Stopped = false, "interrupted"
		wantText(t, rendered(t, r, format), "clones are not used", "waived", "software emulation", "The host has no swap", "interrupted",
			"every page intact", "zeroed at 0x7f0000400000", "--check damaged-snapshot/memory/zeroed-block --seed 7")
		if format != "terminal" {
			wantText(t, rendered(t, r, format), strings.Repeat("a1", 32))
		}
	}
}

func junitIsGreen(t *testing.T, r *Report) bool {
	t.Helper()
	var run junitRun
	if err := xml.Unmarshal([]byte(rendered(t, r, "junit")), &run); err != nil {
		t.Fatal(err)
	}
	return run.Failures+run.Errors == 0
}

func TestCSVHasARowForEachOperation(t *testing.T) {
	r := failing()
	rows, err := csv.NewReader(strings.NewReader(rendered(t, r, "csv"))).ReadAll()
	if err != nil || len(rows) != 1+60+2 {
		t.Fatalf("got %d rows, %v; want a header, 61 samples and a failure", len(rows), err)
	}
	wantText(t, strings.Join(rows[0], ","), "outcome,cycle,ms,snapshot_bytes,reclaimed_bytes,step_lock_ms")
	wantText(t, strings.Join(rows[1], ","), fmt.Sprintf("emulated,ok,1,%g,,,0.25,40,100,12.5", float64(r.Latencies[0].SamplesMS[0])))
	wantText(t, strings.Join(rows[62], ","), "suspend", "failed")
}

func TestBenchmarkFormatReadsBack(t *testing.T) {
	r := comparing()
	r.Latencies[1].Sweep = Sweep{MemoryMiB: 512, LiveMiB: 64, RewritePercent: 10, Concurrency: 2}
	counts := map[string]int{}
	for reader := benchfmt.NewReader(strings.NewReader(rendered(t, r, "benchstat")), "bench.txt"); reader.Scan(); {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			t.Fatal(reader.Result())
		}
		if took, _ := result.Value("sec/op"); took < 0.1 || took > 0.4 {
			t.Fatalf("%s took %g s", result.Name, took)
		}
		counts[result.GetConfig("side")+" "+result.Name.String()]++
	}
	want := map[string]int{"baseline Resume/cache=cold": 100, "candidate Resume/cache=cold/memory=512MiB/live=64MiB/rewrite=10%/concurrency=2": 100}
	if !reflect.DeepEqual(counts, want) {
		t.Errorf("got %v, want %v", counts, want)
	}
}

func TestAReportThatHasOnlyBegunReplacesEveryFormat(t *testing.T) {
	dir := t.TempDir()
	for _, r := range []*Report{passing(), {}} {
		if err := r.Write(dir); err != nil {
			t.Fatal(err)
		}
	}
	for _, f := range Formats {
		if content, err := os.ReadFile(filepath.Join(dir, f.File)); err != nil || strings.Contains(string(content), "emulated") {
			t.Errorf("%s is missing or the earlier run's: %v", f.File, err)
		}
	}
}

func large() *Report {
	r := failing()
	r.Latencies = nil
	for i, name := range []string{Create, Suspend, Resume, ResumeRead} {
		addSamples(r, Series{Name: name}, 25_000, float64(100*(i+1)))
	}
	return r
}

func TestThePageStaysSmallWith100000Samples(t *testing.T) {
	if size := len(rendered(t, large(), "html")); size > 500<<10 {
		t.Errorf("the page has %d bytes", size)
	}
}

// BenchmarkRender100000Samples does what `wakeproof report render` does.
func BenchmarkRender100000Samples(b *testing.B) {
	dir := b.TempDir()
	if err := large().Save(dir); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		r, err := Load(dir)
		if err != nil {
			b.Fatal(err)
		}
		if err := r.Render(dir); err != nil {
			b.Fatal(err)
		}
		rendered(b, r, "terminal")
	}
	page, err := os.Stat(filepath.Join(dir, "report.html"))
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(page.Size()), "page-bytes")
}
