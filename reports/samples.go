package reports

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/perf/benchfmt"
)

var notInWord = regexp.MustCompile(`^[^\pL\pN]+|[^\pL\pN._-]+`)

// word reduces a name to what can be neither a spreadsheet's formula nor a benchmark line's separator.
func word(name string) string { return notInWord.ReplaceAllString(safeName(name), "_") }

// writeCSV gives one row to each operation, failed ones too, and one column to each step.
func (r *Report) writeCSV(w io.Writer) error {
	header := []string{
		"name", "side", "cache", "memory_mib", "live_mib", "rewrite_percent", "concurrency", "host", "virtualization",
		"outcome", "cycle", "ms", "snapshot_bytes", "reclaimed_bytes",
	}
	var steps []string
	for _, l := range r.Latencies {
		for _, name := range l.stepNames() {
			if len(steps) < 2*maxSteps && !slices.Contains(steps, name) {
				steps, header = append(steps, name), append(header, "step_"+word(name)+"_ms")
			}
		}
	}
	out := csv.NewWriter(w)
	_ = out.Write(header) // Error, below, reports any failed write
	decimal := func(m Millis) string { return strconv.FormatFloat(float64(m), 'f', -1, 64) }
	for _, l := range r.Latencies {
		series := []string{
			word(l.Name), word(string(l.Side)), word(string(l.Cache)), nonzero("%d", l.Sweep.MemoryMiB), nonzero("%d", l.Sweep.LiveMiB),
			nonzero("%g", l.Sweep.RewritePercent), nonzero("%d", l.Sweep.Concurrency),
			word(cmp.Or(l.Host, r.Environment.Host.Name)), word(string(r.environmentOf(l.Side).Virtualization)),
		}
		row := make([]string, 0, len(header))
		for i, took := range l.SamplesMS {
			s := l.sample(i)
			row = append(append(row[:0], series...), "ok", strconv.Itoa(s.Cycle), decimal(took), nonzero("%d", s.SnapshotBytes), nonzero("%d", s.ReclaimedBytes))
			for _, name := range steps {
				cell := ""
				if took, found := s.step(name); found {
					cell = decimal(took)
				}
				row = append(row, cell)
			}
			_ = out.Write(row)
		}
		failed := make([]string, len(header))
		failed[copy(failed, series)] = "failed"
		for range l.Failures {
			_ = out.Write(failed)
		}
	}
	out.Flush()
	return out.Error()
}

// writeBenchmarks writes the Go benchmark format, one line to a sample. The side is a key of its
// own, for `benchstat -col side`.
func (r *Report) writeBenchmarks(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	out := benchfmt.NewWriter(buffered)
	for _, l := range r.Latencies {
		env := r.environmentOf(l.Side)
		result := benchfmt.Result{Name: benchfmt.Name(l.benchmarkName()), Iters: 1}
		for _, f := range present(field{"virtualization", string(env.Virtualization)}, field{"cpu", env.Host.CPU}, field{"side", string(l.Side)}) {
			result.Config = append(result.Config, benchfmt.Config{Key: f.Label, Value: []byte(safeName(f.Text)), File: true})
		}
		for i, took := range l.SamplesMS {
			result.Values = append(result.Values[:0], benchfmt.Value{Value: math.Round(float64(took) * 1e6), Unit: "ns/op"})
			if s := l.sample(i); s.SnapshotBytes != 0 || s.ReclaimedBytes != 0 {
				result.Values = append(result.Values, benchfmt.Value{Value: float64(s.SnapshotBytes), Unit: "snapshot-B/op"},
					benchfmt.Value{Value: float64(s.ReclaimedBytes), Unit: "reclaimed-B/op"})
			}
			if err := out.Write(&result); err != nil {
				return err
			}
		}
	}
	return buffered.Flush()
}

// benchmarkName turns resume-read into ResumeRead/cache=cold, with a part for each parameter.
func (s Series) benchmarkName() string {
	var name strings.Builder
	for part := range strings.SplitSeq(word(s.Name), "-") {
		if letters := []rune(part); len(letters) > 0 {
			fmt.Fprint(&name, strings.ToUpper(string(letters[0])), string(letters[1:]))
		}
	}
	return join("/", name.String(), nonzero("cache=%s", word(string(s.Cache))), nonzero("memory=%dMiB", s.Sweep.MemoryMiB),
		nonzero("live=%dMiB", s.Sweep.LiveMiB), nonzero("rewrite=%g%%", s.Sweep.RewritePercent),
		nonzero("concurrency=%d", s.Sweep.Concurrency), nonzero("host=%s", word(s.Host)))
}
