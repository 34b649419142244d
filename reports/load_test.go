package reports

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// keptReport is an example in format 1. Never edit it: it must open for ever.
const keptReport = "testdata/format-1.json"

func TestAFormat1ReportAlwaysOpens(t *testing.T) {
	r, err := Load(keptReport)
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range allFormats {
		wantText(t, strings.ToLower(rendered(t, r, format)), "resume")
	}
	// A renamed field would be dropped without an error.
	var kept, again any
	original, _ := os.ReadFile(keptReport)
	encoded, _ := json.Marshal(r)
	if json.Unmarshal(original, &kept) != nil || json.Unmarshal(encoded, &again) != nil || !reflect.DeepEqual(kept, again) {
		t.Errorf("reading %s loses or changes something:\n%s", keptReport, encoded)
	}
}

func TestBadReportsAreRefusedByCause(t *testing.T) {
	const start = `{"format_version":1,`
	for content, want := range map[string]string{
		``:                                       "not a wakeproof report",
		`{}`:                                     "no format_version",
		start + `"scenarios":[`:                  "unexpected end",
		`{"scenarios":7,"format_version":2}`:     "format_version is 2",
		start + `"shard":{"index":4,"count":3}}`: "no shard 4 of 3",
		start + `"scenarios":[{"checks":[{"verdict":"ok"}]}]}`:                                    `unknown verdict "ok"`,
		start + `"latencies":[{"samples_ms":[-1]}]}`:                                              "negative",
		start + `"latencies":[{"failures":9223372036854775807}]}`:                                 "timed operations at most",
		start + `"verdict":"fail","complete":true,"scenarios":[{"checks":[{"verdict":"pass"}]}]}`: "altered",
		start + `"x":` + strings.Repeat("[", 100_000):                                             "depth",
		start + `"scenarios":[` + strings.Repeat("{},", maxEntries):                               "entries at most",
		start + `"scenarios":[` + strings.Repeat("null,", maxEntries):                             "entries at most",
	} {
		if _, err := parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", content, err, want)
		}
	}
	huge := filepath.Join(t.TempDir(), FileName)
	if os.WriteFile(huge, nil, 0o600) != nil || os.Truncate(huge, 100*maxFileBytes) != nil {
		t.Fatal("cannot make a sparse file")
	}
	if _, err := Load(huge); err == nil || !strings.Contains(err.Error(), "256 MiB at most") {
		t.Errorf("a huge file: %v", err)
	}
}

func TestAReportIsJudgedByItsChecksHoweverItWasSaved(t *testing.T) {
	r := failing()
	r.Verdict = Pass
	pretty, _ := json.MarshalIndent(r, "", " ")
	edited := "\uFEFF" + strings.ReplaceAll(strings.Replace(string(pretty), "{", `{"added_later": 1,`, 1), "\n", "\r\n")
	if got, err := parse([]byte(edited)); err != nil || got.Verdict != Fail {
		t.Errorf("got %v, %v; want a failure", got, err)
	}
}

func FuzzLoad(f *testing.F) {
	for _, r := range []*Report{failing(), comparing()} {
		for i := range r.Latencies {
			l := &r.Latencies[i]
			l.SamplesMS, l.Samples = l.SamplesMS[:min(3, len(l.Samples))], l.Samples[:min(3, len(l.Samples))]
		}
		data, _ := json.Marshal(r)
		f.Add(data)
	}
	f.Add([]byte(`{"format_version":1,"command":"bench","latencies":[{"samples_ms":[0,0]},{"name":"a","samples_ms":[1e-300,1e12],"samples":[{"cycle":-9},{"cycle":9223372036854775807}]}]}`))
	f.Add([]byte(`{"format_version":1,"scenarios":[{"checks":[{"verdict":"fail","events":[{"at_ms":1e308,"duration_ms":1e308}],
		"memory":{"address":9,"bytes":18446744073709551615,"ranges":[{"address":7,"bytes":18446744073709551615},{"address":1}]}}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parse(data)
		if err != nil {
			return
		}
		for _, format := range allFormats {
			harmless(t, format, rendered(t, r, format))
		}
		_, _ = Merge([]*Report{r})
	})
}
