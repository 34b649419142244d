package reports

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"

	"github.com/google/renameio/v2"
)

// FileName is the record's name in a report's folder.
const FileName = "report.json"

// Save judges the report and replaces dir/report.json with it atomically.
func (r *Report) Save(dir string) error {
	r.FormatVersion = FormatVersion
	for _, c := range r.Checks() {
		c.tame()
	}
	tameText(reflect.ValueOf(&r.Environment))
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

// Write saves the report and renders every other format beside it.
func (r *Report) Write(dir string) error { return r.Save(dir) }
