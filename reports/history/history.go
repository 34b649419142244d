package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/wakeproof/wakeproof/reports"
)

// History is what the runs show, place by place.
type History struct {
	FormatVersion int     `json:"format_version"`
	Places        []Trend `json:"places"`
}

// Trend is the history of one target on one host.
type Trend struct {
	Place
	// Runs counts the shards of one merged run as one.
	Runs   int  `json:"runs"`
	Latest *Run `json:"latest"`
	// Steady counts the checks that never failed and were never undecided when they ran; Checks lists the others.
	Steady int          `json:"steady_checks"`
	Checks []CheckTrend `json:"checks,omitempty"`
	Shifts []Shift      `json:"latency_shifts,omitempty"`
}

// CheckTrend is the history of one check.
type CheckTrend struct {
	Name   string `json:"name"`
	Runs   int    `json:"runs"`
	Failed int    `json:"failed"`
	// Recent holds the latest statuses, oldest first.
	Recent []string `json:"recent"`
	// Flips counts changes between pass and fail; Unexplained, those with no change to host, binaries or settings.
	Flips       int `json:"flips"`
	Unexplained int `json:"unexplained_flips"`
	// FirstFailing starts the failures that have lasted since LastGreen. It is absent once the check passes again.
	FirstFailing *Run     `json:"first_failing,omitempty"`
	LastGreen    *Run     `json:"last_green,omitempty"`
	Changed      []string `json:"changed,omitempty"`

	made, troubled bool
	lastDecided    *Run
}

// Analyse orders the runs by their start and follows each place. With anyHost, all hosts count as
// one, which suits runners that get a new name for each job.
func Analyse(runs []*Run, anyHost bool) History {
	places := map[Place][]*Run{}
	for _, run := range slices.SortedStableFunc(slices.Values(eachShardOnce(runs)), func(a, b *Run) int { return a.StartedAt.Compare(b.StartedAt) }) {
		place := run.place
		if anyHost {
			place.Host = "any"
		}
		known := places[place]
		if i := slices.IndexFunc(known, func(other *Run) bool { return run.merged > 0 && other.Path == run.Path }); i >= 0 {
			known[i] = known[i].with(run)
		} else {
			places[place] = append(known, run)
		}
	}
	h := History{FormatVersion: 1}
	byName := func(a, b Place) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Target, b.Target)) }
	for _, place := range slices.SortedFunc(maps.Keys(places), byName) {
		h.Places = append(h.Places, follow(place, places[place]))
	}
	return h
}

// eachShardOnce is for shards that lie beside their merged report. The fullest merge speaks for them.
func eachShardOnce(runs []*Run) []*Run {
	type identity struct {
		Place
		reports.Shard
		started int64
	}
	seen := map[identity]bool{}
	fullestFirst := slices.SortedStableFunc(slices.Values(runs), func(a, b *Run) int { return b.merged - a.merged })
	return slices.DeleteFunc(fullestFirst, func(run *Run) bool {
		id := identity{run.place, run.shard, run.StartedAt.UnixNano()}
		again := seen[id] && run.shard.Count > 0
		seen[id] = true
		return again
	})
}

func follow(place Place, runs []*Run) Trend {
	checks := map[string]*CheckTrend{}
	for _, run := range runs {
		for _, result := range run.results {
			if checks[result.check] == nil {
				checks[result.check] = &CheckTrend{Name: result.check}
			}
			checks[result.check].see(run, result)
		}
	}
	t := Trend{Place: place, Runs: len(runs), Latest: runs[len(runs)-1], Shifts: shifts(runs)}
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		c := checks[name]
		if !c.made {
			continue
		}
		if !c.troubled {
			t.Steady++
			continue
		}
		if c.FirstFailing != nil && c.LastGreen != nil {
			c.Changed = reports.Differences(c.LastGreen.facts, c.FirstFailing.facts)
		}
		t.Checks = append(t.Checks, *c)
	}
	return t
}

func (c *CheckTrend) see(run *Run, r result) {
	const recent = 20
	c.Runs++
	c.Recent = append(c.Recent[max(0, len(c.Recent)-recent+1):], r.status)
	c.troubled = c.troubled || r.failed || r.status == string(reports.Inconclusive) && !r.unmade
	c.made = c.made || !r.unmade
	if !r.failed && r.status != string(reports.Pass) {
		return
	}
	if wasFailing := c.FirstFailing != nil; c.lastDecided != nil && wasFailing != r.failed {
		c.Flips++
		if maps.Equal(c.lastDecided.facts, run.facts) {
			c.Unexplained++
		}
	}
	c.lastDecided = run
	if r.failed {
		c.Failed++
		c.FirstFailing = cmp.Or(c.FirstFailing, run)
	} else {
		c.FirstFailing, c.LastGreen = nil, run
	}
}
