package runner

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/wakeproof/wakeproof/reports"
)

// deal divides a run among its shards. It follows from the options alone, so every host deals alike.
type deal struct {
	opts Options
	// plan lists the checks of all shards.
	plan []reports.Planned
	// shares is each shard's part of the cases, which evens out the scenarios that it was dealt whole.
	shares []float64
}

func newDeal(opts Options, chosen []*Scenario) *deal {
	d, count := &deal{opts: opts}, max(opts.Shard.Count, 1)
	divided := func(sc *Scenario) bool {
		return sc.Beside == Itself && slices.ContainsFunc(opts.plan(sc), func(p reports.Planned) bool { return p.Family })
	}
	takes := func(sc *Scenario) float64 { return float64(max(sc.Takes.In(opts.Profile), 1)) }
	home, loads, inCases := map[*Scenario]int{}, make([]float64, count), 0.0
	for _, sc := range slices.SortedStableFunc(slices.Values(chosen), func(a, b *Scenario) int { return cmp.Compare(takes(b), takes(a)) }) {
		switch {
		case divided(sc):
			inCases += takes(sc)
		case sc != TargetScenario: // Its checks cost nothing, and go with the first.
			home[sc] = slices.Index(loads, slices.Min(loads))
			loads[home[sc]] += takes(sc)
		}
	}
	d.shares = level(loads, inCases)
	for _, sc := range chosen {
		if divided(sc) {
			home[sc] = slices.Index(d.shares, slices.Max(d.shares))
		}
		for _, p := range opts.plan(sc) {
			everywhere := divided(sc) && (p.Family || sc.checkOf(p.Name).Always)
			for i := range count {
				if i == home[sc] || everywhere && d.shares[i] > 0 {
					p.Shard = d.number(i)
					d.plan = append(d.plan, p)
				}
			}
		}
	}
	return d
}

func (d *deal) digest() string {
	return fmt.Sprintf("%016x", xxh3.HashString(fmt.Sprint(d.plan, d.shares)))
}

// level pours work over the loads, lowest first, and returns the part of it that each has got.
func level(loads []float64, work float64) []float64 {
	const drops = 1024
	shares := make([]float64, len(loads))
	for range drops {
		i := slices.Index(loads, slices.Min(loads))
		loads[i] += work / drops
		shares[i] += 1.0 / drops
	}
	return shares
}

// number names the shard at a position. A run that is not divided has the one shard 0.
func (d *deal) number(i int) int { return min(i+1, d.opts.Shard.Count) }

// mine lists this shard's checks of a scenario.
func (d *deal) mine(sc *Scenario) []reports.Planned {
	return slices.DeleteFunc(slices.Clone(d.plan), func(p reports.Planned) bool {
		return p.Scenario() != sc.Name || p.Shard != d.opts.Shard.Index
	})
}

// shardOf deals a case by its name and not by its place, since hosts need not find the same cases.
func (d *deal) shardOf(sc *Scenario, name string) int {
	if sc.Beside != Itself {
		return d.opts.Shard.Index
	}
	at := math.Ldexp(float64(xxh3.HashString(name)>>11), -53)
	for i, share := range d.shares {
		if at -= share; at < 0 {
			return d.number(i)
		}
	}
	return d.number(len(d.shares) - 1)
}
