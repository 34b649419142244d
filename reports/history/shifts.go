package history

import (
	"maps"
	"slices"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
)

// Shift is a lasting change in the median of one latency. It is a lead, not a verdict: runs on
// different days are not interleaved, so the host's own drift is in it.
type Shift struct {
	Series string         `json:"series"`
	From   reports.Millis `json:"from_ms"`
	To     reports.Millis `json:"to_ms"`
	Since  *Run           `json:"since"`
	// Confirmed is false while too few runs have followed to tell a shift from a bad night.
	Confirmed bool     `json:"confirmed"`
	Changed   []string `json:"changed,omitempty"`
}

const (
	// levelRuns is how many earlier runs make up the level that a run is held against.
	levelRuns = 10
	// confirmingRuns is how many runs in a row must lie off the level.
	confirmingRuns = 3
)

type point struct {
	run *Run
	median
}

func shifts(runs []*Run) []Shift {
	series := map[string][]point{}
	for _, run := range runs {
		for _, m := range run.medians {
			series[m.series] = append(series[m.series], point{run, m})
		}
	}
	var found []Shift
	for _, name := range slices.Sorted(maps.Keys(series)) {
		points, levelStart := series[name], 0
		for i := 1; i < len(points); i++ {
			level := centers(points[max(levelStart, i-levelRuns):i])
			next := points[i:min(len(points), i+confirmingRuns)]
			if !offLevel(level, next) {
				continue
			}
			found = append(found, Shift{
				Series: name, From: reports.Millis(level.Percentile(50)), To: reports.Millis(centers(next).Percentile(50)),
				Since: points[i].run, Confirmed: len(next) == confirmingRuns, Changed: reports.Differences(points[i-1].run.facts, points[i].run.facts),
			})
			levelStart = i
		}
	}
	return found
}

func centers(points []point) reports.Distribution {
	values := make([]float64, len(points))
	for i, p := range points {
		values[i] = p.Center
	}
	return reports.NewDistribution(values)
}

// offLevel reports whether the whole interval of every point lies on one side of the level, past
// both the threshold and the level's own spread from run to run.
func offLevel(level reports.Distribution, points []point) bool {
	center := level.Percentile(50)
	spread := level.Percentile(75) - level.Percentile(25)
	margin := max(center*gates.DefaultThreshold, 2*spread)
	above := !slices.ContainsFunc(points, func(p point) bool { return p.Lo <= center+margin })
	below := !slices.ContainsFunc(points, func(p point) bool { return p.Hi >= center-margin })
	return above || below
}
