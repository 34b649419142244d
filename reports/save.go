package reports

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"github.com/google/renameio/v2"
)

// FileName is the record's name in a report's folder.
const FileName = "report.json"

// Format is one rendering of a report.
type Format struct {
	Name, File string
	// Write expects a report that has been judged.
	Write func(*Report, io.Writer) error
}

// Formats are the files that lie beside the record.
var Formats = []Format{
	{"html", "report.html", (*Report).writeHTML},
	{"junit", "junit.xml", (*Report).writeJUnit},
	{"markdown", "report.md", (*Report).writeMarkdown},
	{"csv", "samples.csv", (*Report).writeCSV},
	{"benchstat", "bench.txt", (*Report).writeBenchmarks},
}

// Save judges the report and replaces dir/report.json with it atomically. It leaves the other
// formats as they are, so a run must begin with Write, or an earlier run's pass would stay in them.
func (r *Report) Save(dir string) error {
	r.FormatVersion = FormatVersion
	for _, c := range r.Checks() {
		c.sanitize()
	}
	sanitizeText(reflect.ValueOf(&r.Environment))
	sanitizeText(reflect.ValueOf(r.Notes))
	sanitizeText(reflect.ValueOf(r.Comparison))
	r.Stopped = safeLines(r.Stopped)
	// Readers may count on these lists being there.
	if r.Scenarios == nil {
		r.Scenarios = []Scenario{}
	}
	if r.Latencies == nil {
		r.Latencies = []Latency{}
	}
	r.Judge()
	data, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("encoding the report: %w", err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, FileName), data, 0o644)
}

// Write saves the report and renders every format beside it.
func (r *Report) Write(dir string) error {
	if err := r.Save(dir); err != nil {
		return err
	}
	return r.Render(dir)
}

// Render writes every format into dir, and leaves the record alone.
func (r *Report) Render(dir string) error {
	r.Judge()
	for _, f := range Formats {
		var content bytes.Buffer
		if err := f.Write(r, &content); err != nil {
			return fmt.Errorf("rendering %s: %w", f.File, err)
		}
		if err := renameio.WriteFile(filepath.Join(dir, f.File), content.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
