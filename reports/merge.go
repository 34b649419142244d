package reports

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Merge joins the shards of one run. It refuses shards that differ in what they qualified; a
// shard that is missing or unfinished makes the result incomplete.
func Merge(shards []*Report) (*Report, error) {
	if err := mergeable(shards); err != nil {
		return nil, err
	}
	shards = slices.SortedFunc(slices.Values(shards), func(a, b *Report) int { return a.Shard.Index - b.Shard.Index })
	first := shards[0]
	merged := &Report{FormatVersion: FormatVersion, Command: first.Command, StartedAt: first.StartedAt, Environment: first.Environment}
	severalHosts := slices.ContainsFunc(shards, func(s *Report) bool { return s.Environment.Host != first.Environment.Host })
	if severalHosts {
		merged.Environment.Host = Host{Name: "several"}
	}
	var ended time.Time
	for _, s := range shards {
		if s.StartedAt.Before(merged.StartedAt) {
			merged.StartedAt = s.StartedAt
		}
		if end := s.StartedAt.Add(time.Duration(s.DurationMS * 1e6)); end.After(ended) {
			ended = end
		}
		for _, note := range s.Notes {
			if !slices.Contains(merged.Notes, note) {
				merged.Notes = append(merged.Notes, note)
			}
		}
		for _, l := range s.Latencies {
			if severalHosts {
				l.Host = s.Environment.Host.Name
			}
			merged.Latency(l.Series).extend(l)
		}
	}
	merged.DurationMS = MillisOf(ended.Sub(merged.StartedAt))
	merged.Plan = mergePlans(shards)
	merged.mergeChecks(shards)
	merged.Stopped = gaps(shards)
	merged.Complete = merged.Stopped == ""
	merged.Judge()
	merged.Arrange()
	return merged, nil
}

func mergeable(shards []*Report) error {
	if len(shards) == 0 {
		return errors.New("there are no reports to merge")
	}
	seen, made := map[int]bool{}, map[string]int{}
	for _, s := range shards {
		first := shards[0]
		switch {
		case s.Shard == nil:
			return fmt.Errorf("the run of %s is not a shard: only runs made with --shard can be merged", Timestamp(s.StartedAt))
		case s.Shard.Count != first.Shard.Count:
			return fmt.Errorf("one run was split into %d shards and another into %d", first.Shard.Count, s.Shard.Count)
		case seen[s.Shard.Index]:
			return fmt.Errorf("shard %d of %d is given twice", s.Shard.Index, s.Shard.Count)
		}
		seen[s.Shard.Index] = true
		if names := s.resultNames(); names != "" && made[names] != 0 {
			return fmt.Errorf("shards %d and %d hold the same checks: one is a copy of the other", made[names], s.Shard.Index)
		} else {
			made[names] = s.Shard.Index
		}
		if differences := Differences(first.Environment.Identity(), s.Environment.Identity()); len(differences) > 0 {
			return fmt.Errorf("shards %d and %d did not qualify the same thing: %s", first.Shard.Index, s.Shard.Index, Safe(strings.Join(differences, "; ")))
		}
		if s.Deal != first.Deal {
			return fmt.Errorf("shards %d and %d did not plan the same run: they dealt its checks differently", first.Shard.Index, s.Shard.Index)
		}
	}
	return nil
}

// resultNames tells a copy with another number, which would pass for the shard that it does not hold.
// Shards that divide a scenario may have made the same checks, but did not start in the same instant.
func (r *Report) resultNames() string {
	var names strings.Builder
	if r.Plan != nil {
		names.WriteString(r.StartedAt.Format(time.RFC3339Nano))
	}
	for _, c := range r.Checks() {
		if !c.NotRun {
			names.WriteString(c.Name + "\n")
		}
	}
	return names.String()
}

// mergePlans keeps every check that any shard came to know of. A family that stands for cases is
// kept unless its own shard has found them out.
func mergePlans(shards []*Report) (plan []Planned) {
	present, seen := map[int]bool{}, map[Planned]bool{}
	for _, s := range shards {
		present[s.Shard.Index] = true
	}
	for _, s := range shards {
		for _, p := range s.Plan {
			if !seen[p] && (!p.Family || p.Shard == s.Shard.Index || !present[p.Shard]) {
				seen[p], plan = true, append(plan, p)
			}
		}
	}
	first := map[string]int{}
	for i, p := range slices.Backward(shards[0].Plan) {
		first[p.Scenario()] = i
	}
	slices.SortStableFunc(plan, func(a, b Planned) int { return first[a.Scenario()] - first[b.Scenario()] })
	return plan
}

// mergeChecks takes one check from each shard in turn, which undoes the way they were dealt out.
func (r *Report) mergeChecks(shards []*Report) {
	type placed struct {
		turn     int
		scenario string
		check    Check
	}
	var all []placed
	for _, shard := range shards {
		part := MergedShard{Shard: *shard.Shard, Host: shard.Environment.Host, Seed: shard.Environment.Seed, StartedAt: shard.StartedAt}
		for s, c := range shard.Checks() {
			if c.NotRun {
				continue
			}
			check := *c
			// The merged run starts with its first shard, which must not revive a waiver that a later one saw expire.
			if c.Verdict == Fail && !shard.Waived(c) && r.Waived(c) {
				check.Waiver = nil
			}
			all = append(all, placed{len(part.Checks), s.Name, check})
			part.Checks = append(part.Checks, c.Name)
		}
		r.Merged = append(r.Merged, part)
	}
	slices.SortStableFunc(all, func(a, b placed) int { return a.turn - b.turn })
	// A check that every shard makes, such as the final audit, appears once, at its worst.
	kept := map[string]int{}
	var unique []placed
	for _, p := range all {
		if i, repeated := kept[p.check.Name]; !repeated {
			kept[p.check.Name], unique = len(unique), append(unique, p)
		} else if r.Worse(&p.check, &unique[i].check) {
			unique[i] = p
		}
	}
	for _, p := range unique {
		r.add(p.scenario, "", p.check)
	}
}

func (l *Latency) extend(more Latency) {
	for i, took := range more.SamplesMS {
		l.Add(took, more.sample(i))
	}
	l.Failures += more.Failures
}

// gaps says what the shards, in order, lack of a whole run.
func gaps(shards []*Report) string {
	var gaps []string
	count := shards[0].Shard.Count
	for index := 1; index <= count; index++ {
		if len(shards) == 0 || shards[0].Shard.Index != index {
			gaps = append(gaps, fmt.Sprintf("shard %d of %d is missing", index, count))
			continue
		}
		if !shards[0].Complete {
			gaps = append(gaps, join(": ", fmt.Sprintf("shard %d of %d did not finish", index, count), shards[0].Stopped))
		}
		shards = shards[1:]
	}
	return strings.Join(gaps, "; ")
}

// Identity lists what was qualified, and how, without anything that belongs to the host.
func (e Environment) Identity() map[string]string {
	identity := map[string]string{
		"provider": e.Provider, "virtualization": string(e.Virtualization), "profile": e.Profile,
		"capabilities": strings.Join(e.Capabilities, ", "),
	}
	for _, t := range e.Traits {
		identity["trait "+t.Name] = t.GivesUp
	}
	for _, c := range e.Components {
		identity[c.Name+" version"], identity[c.Name+" sha256"] = c.Version, c.SHA256
	}
	for key, value := range e.Settings {
		identity["setting "+key] = value
	}
	return identity
}

// Differences words each fact that differs between two sets of them.
func Differences(from, to map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(keys)
	var differences []string
	for _, key := range slices.Compact(keys) {
		if from[key] != to[key] {
			differences = append(differences, fmt.Sprintf("%s: %s -> %s", key, cmp.Or(from[key], "none"), cmp.Or(to[key], "none")))
		}
	}
	return differences
}
