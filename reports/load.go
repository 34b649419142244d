package reports

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Limits on a report that is read.
const (
	maxFileBytes = 256 << 20
	maxSeries    = 2000
	maxShards    = 10_000
	// maxOperations bounds the samples and failures of all series together.
	maxOperations = 5_000_000
	maxSampleMS   = 1e12
)

// Locate returns the record's path, given that or its folder.
func Locate(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, FileName)
	}
	return path
}

// Load reads a report from a file, or from a folder that holds report.json, and judges it afresh.
func Load(path string) (*Report, error) {
	path = Locate(path)
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	r, err := read(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %s", path, Safe(err.Error()))
	}
	return r, nil
}

// read is given the size that is expected. A pipe has none, so the limit is also applied to what comes.
func read(from io.Reader, size int64) (*Report, error) {
	data := new(bytes.Buffer)
	if size <= maxFileBytes {
		data = bytes.NewBuffer(make([]byte, 0, size)) // Unlike Grow, this touches no page.
		if _, err := io.Copy(io.MultiWriter(&counter{entries: map[string]int{}}, data), io.LimitReader(from, maxFileBytes+1)); err != nil {
			return nil, err
		}
	}
	if max(size, int64(data.Len())) > maxFileBytes {
		return nil, fmt.Errorf("a report may have %d MiB at most", maxFileBytes>>20)
	}
	return decode(bytes.TrimPrefix(data.Bytes(), []byte("\uFEFF")))
}

func decode(data []byte) (*Report, error) {
	var r Report
	err := json.Unmarshal(data, &r)
	// Another version's fields may not fit ours, and then its number is the better explanation.
	switch {
	case r.FormatVersion != 0 && r.FormatVersion != FormatVersion:
		return nil, fmt.Errorf("format_version is %d, and this wakeproof reads %d", r.FormatVersion, FormatVersion)
	case err != nil:
		return nil, fmt.Errorf("not a wakeproof report: %w", err)
	case r.FormatVersion == 0:
		return nil, errors.New("not a wakeproof report: it has no format_version")
	}
	if err := r.validate(); err != nil {
		return nil, err
	}
	if stated := r.Verdict; r.Judge() == Pass && stated != Pass {
		return nil, fmt.Errorf("its verdict is %q, but no check bears that out: it has been altered", stated)
	}
	return &r, nil
}

func (r *Report) validate() error {
	planned := map[string]bool{}
	for _, p := range r.Plan {
		planned[p.Scenario()+"/"+string(p.Side)] = true
	}
	if max(len(r.Scenarios), len(planned)) > maxSeries || len(r.Latencies) > maxSeries {
		return fmt.Errorf("a report may have %d scenarios and %[1]d latencies at most", maxSeries)
	}
	if s := r.Shard; s != nil && (s.Index < 1 || s.Index > s.Count || s.Count > maxShards) {
		return fmt.Errorf("there is no shard %d of %d", s.Index, s.Count)
	}
	for _, c := range r.Checks() {
		if !slices.Contains([]Verdict{Pass, Fail, Inconclusive, NotApplicable}, c.Verdict) {
			return fmt.Errorf("check %q has the unknown verdict %q", c.Name, c.Verdict)
		}
	}
	operations := 0
	for _, l := range r.Latencies {
		if l.Failures < 0 || slices.ContainsFunc(l.SamplesMS, func(m Millis) bool { return m < 0 || m > maxSampleMS }) {
			return fmt.Errorf("latency %q has a negative or impossible figure", l.Name)
		}
		if operations += len(l.SamplesMS) + min(l.Failures, maxOperations+1); operations > maxOperations {
			return fmt.Errorf("a report may have %d timed operations at most", maxOperations)
		}
	}
	return nil
}
