// Package history finds what changed across many saved reports. It reads the folders that it is
// given, and writes nothing.
package history

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/perf/benchmath"
	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/reports"
)

// Run is what one report says of one host.
type Run struct {
	Path      string          `json:"path"`
	StartedAt time.Time       `json:"started_at"`
	Verdict   reports.Verdict `json:"verdict"`

	place Place
	shard reports.Shard
	// merged is the number of shards in the report, if it was merged.
	merged int
	// facts are the things whose change could explain a new result.
	facts   map[string]string
	results []result
	medians []median
}

// Place is a target on a host. Runs are compared only within one.
type Place struct {
	Host   string `json:"host"`
	Target string `json:"target"`
}

type result struct {
	check string
	// status is a verdict, or "waived".
	status string
	failed bool
	// unmade says that it was kept from running, which says nothing about the check itself.
	unmade bool
}

type median struct {
	// series includes the command and virtualization, since timings compare only within one of each.
	series string
	benchmath.Summary
}

// Load reads every report.json under the folders, and any other JSON file directly in them. A file
// that cannot be read is returned among the problems, and does not hide the rest.
func Load(folders ...string) (runs []*Run, problems []error, err error) {
	paths, err := find(folders)
	if err != nil {
		return nil, nil, err
	}
	loaded, failed := make([][]*Run, len(paths)), make([]error, len(paths))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		group.Go(func() error {
			var r *reports.Report
			if r, failed[i] = reports.Load(path); failed[i] == nil {
				loaded[i] = runsOf(path, r)
			}
			return nil
		})
	}
	_ = group.Wait() // the failures are in failed
	runs, problems = slices.Concat(loaded...), slices.DeleteFunc(failed, func(err error) bool { return err == nil })
	if len(runs) == 0 {
		return nil, problems, fmt.Errorf("no readable %s in %s", reports.FileName, strings.Join(folders, ", "))
	}
	return runs, problems, nil
}

func find(folders []string) ([]string, error) {
	var paths []string
	for _, folder := range folders {
		if info, err := os.Stat(folder); err != nil {
			return nil, err
		} else if !info.IsDir() {
			paths = append(paths, folder)
			continue
		}
		err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
			if side := reports.Side(path.Base(name)); side == reports.Baseline || side == reports.Candidate {
				// The comparison above it says all that it does.
				if _, err := os.Stat(filepath.Join(folder, path.Dir(name), reports.FileName)); err == nil && entry.IsDir() {
					return fs.SkipDir
				}
			}
			// A folder that cannot be listed is handed on, so that reading it reports the problem.
			if err != nil || entry.Type().IsRegular() && (entry.Name() == reports.FileName || name == entry.Name() && filepath.Ext(name) == ".json") {
				paths = append(paths, filepath.Join(folder, name))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// runsOf takes a merged report apart again, since its checks ran on different hosts.
func runsOf(path string, r *reports.Report) []*Run {
	if len(r.Merged) == 0 {
		run := newRun(path, r, r.Environment.Host, r.StartedAt, func(string) bool { return true })
		run.shard, run.medians = *cmp.Or(r.Shard, &reports.Shard{}), medians(r, "")
		return []*Run{run}
	}
	var runs []*Run
	timed := map[string]bool{}
	for _, part := range r.Merged {
		names := slices.Sorted(slices.Values(part.Checks))
		run := newRun(path, r, part.Host, part.StartedAt, func(check string) bool {
			_, found := slices.BinarySearch(names, check)
			return found
		})
		run.shard, run.merged = part.Shard, len(r.Merged)
		if !timed[part.Host.Name] {
			timed[part.Host.Name], run.medians = true, medians(r, part.Host.Name)
		}
		runs = append(runs, run)
	}
	return runs
}

// with joins two parts of a merged report. A check that both made has one result there.
func (r *Run) with(other *Run) *Run {
	joined := *r
	joined.medians, joined.results = slices.Concat(r.medians, other.medians), slices.Concat(r.results, other.results)
	slices.SortFunc(joined.results, func(a, b result) int { return cmp.Compare(a.check, b.check) })
	joined.results = slices.Compact(joined.results)
	return &joined
}

func newRun(path string, r *reports.Report, host reports.Host, started time.Time, ranHere func(check string) bool) *Run {
	run := &Run{Path: path, StartedAt: started, Verdict: r.Verdict, place: Place{host.Name, r.Environment.Target}, facts: r.Environment.Identity()}
	run.facts["host"], run.facts["kernel"], run.facts["file system"] = host.Name, host.Kernel, host.FileSystem
	run.facts["cpu"], run.facts["cpus"] = host.CPU, strconv.Itoa(host.CPUs)
	for s, c := range r.Checks() {
		if s.Side != reports.Baseline && ranHere(c.Name) {
			run.results = append(run.results, result{c.Name, r.Status(c), c.Verdict == reports.Fail, c.WasKeptFromRunning()})
		}
	}
	return run
}

func medians(r *reports.Report, host string) []median {
	const fewest = 3
	var all []median
	for _, l := range r.Latencies {
		if l.Side == reports.Baseline || l.Host != "" && l.Host != host || len(l.SamplesMS) < fewest {
			continue
		}
		d := reports.NewDistribution(l.SamplesMS)
		summary := benchmath.AssumeNothing.Summary(benchmath.NewSample(d, &benchmath.DefaultThresholds), 1-reports.Risk)
		if math.IsInf(summary.Hi, 1) || math.IsInf(summary.Lo, -1) {
			summary.Lo, summary.Hi = d[0], d[len(d)-1]
		}
		l.Host, l.Side = "", ""
		all = append(all, median{fmt.Sprintf("%s in %s, %s", l.Series, cmp.Or(r.Command, "a run"), r.Environment.Virtualization), summary})
	}
	return all
}
