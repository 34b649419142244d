package reports

import (
	"slices"
	"strings"
)

// Planned is a check that a run has undertaken to make. Whatever was planned and has no result is
// inconclusive.
type Planned struct {
	Name string `json:"name"`
	Side Side   `json:"side,omitempty"`
	// Shard is the one that the check was dealt to. Each shard lists the checks of all of them.
	Shard int `json:"shard,omitempty"`
	// Family says that it stands for cases that are not yet known, and that will replace it.
	Family bool `json:"family,omitempty"`
}

// Scenario returns the first part of the name.
func (p Planned) Scenario() string {
	scenario, _, _ := strings.Cut(p.Name, "/")
	return scenario
}

// Within reports whether a check is the one that group names, or one of its cases.
func Within(check, group string) bool { return strings.HasPrefix(check+"/", group+"/") }

// accountForPlan lists as not run exactly those planned checks that have no result.
func (r *Report) accountForPlan() {
	type key struct {
		name string
		side Side
	}
	reported := map[key]bool{}
	for i := range r.Scenarios {
		s := &r.Scenarios[i]
		s.Checks = slices.DeleteFunc(s.Checks, func(c Check) bool { return c.NotRun })
		for _, c := range s.Checks {
			reported[key{c.Name, s.Side}] = true
		}
	}
	for _, p := range r.Plan {
		if k := (key{p.Name, p.Side}); !reported[k] && (r.Shard == nil || p.Shard == r.Shard.Index) {
			reported[k] = true
			r.add(p.Scenario(), p.Side, Check{Name: p.Name, Verdict: Inconclusive, NotRun: true, Detail: "it was planned, and has no result"})
		}
	}
}

// Arrange puts scenarios and checks into the order of the plan, whichever ended first.
func (r *Report) Arrange() {
	place := map[string]int{} // What was not planned, such as a failed setup, comes first.
	for i, p := range slices.Backward(r.Plan) {
		place[string(p.Side)+p.Name], place[string(p.Side)+p.Scenario()] = i+1, i+1
	}
	slices.SortStableFunc(r.Scenarios, func(a, b Scenario) int { return place[string(a.Side)+a.Name] - place[string(b.Side)+b.Name] })
	for _, s := range r.Scenarios {
		slices.SortStableFunc(s.Checks, func(a, b Check) int { return place[string(s.Side)+a.Name] - place[string(s.Side)+b.Name] })
	}
}
