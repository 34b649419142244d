package runner

import (
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/reports"
)

// plan lists what the options ask of a scenario. A family is one entry until its cases are known.
func (o Options) plan(sc *Scenario) []reports.Planned {
	var asked *Check
	if rest, ok := strings.CutPrefix(o.Check, sc.Name+"/"); ok {
		asked = sc.Find(rest)
	}
	alone := asked != nil && !slices.Contains(CommonChecks(), asked)
	var plan []reports.Planned
	for _, check := range append(slices.Clip(sc.Checks), nothingLeft) {
		switch {
		case check == asked:
			plan = append(plan, reports.Planned{Name: o.Check, Family: check.Family})
		case check != nothingLeft && (check.Only == nil || check.Only(o.Profile)) && (!alone || check.Always):
			plan = append(plan, reports.Planned{Name: sc.Name + "/" + check.Name, Family: check.Family})
		}
	}
	return plan
}

// deal plans the whole run, and deals its scenarios out to the shards. The target's own checks cost
// nothing, and go with the first.
func (o Options) deal(chosen []*Scenario) (plan []reports.Planned) {
	dealt := 0
	for _, sc := range chosen {
		for _, p := range o.plan(sc) {
			if o.Shard.Count > 0 {
				p.Shard = 1 + dealt%o.Shard.Count
			}
			plan = append(plan, p)
		}
		if sc != TargetScenario {
			dealt++
		}
	}
	return plan
}

// ledger is what one pass through a scenario has yet to do. It only steers the run, and explains
// what was left out: the verdict comes from the report's plan.
type ledger struct {
	scenario *Scenario
	pending  []reports.Planned
	// planned holds the full name of each check and case that is or was pending, and listed that of
	// each case that the scenario has named, wanted or not.
	planned, listed map[string]bool
	// made counts the pending checks that have got a result.
	made int
	// bad counts the checks that were undecided or failed without a waiver.
	bad     int
	lastBad string
}

func newLedger(sc *Scenario, plan []reports.Planned) *ledger {
	l := &ledger{scenario: sc, pending: plan, planned: map[string]bool{}, listed: map[string]bool{}}
	for _, p := range plan {
		l.planned[p.Name] = !p.Family
	}
	return l
}

func (l *ledger) fullName(parts ...string) string {
	return strings.TrimSuffix(l.scenario.Name+"/"+strings.Join(parts, "/"), "/")
}

func (l *ledger) declared(check *Check, name string) bool {
	if check.Family {
		return l.listed[l.fullName(check.Name, name)]
	}
	return name == "" && l.scenario.Find(check.Name) == check
}

// Wants reports whether a check, or one case of a family, has yet to be made. With an empty name it
// reports whether any case of the family has.
func (s *Session) Wants(check *Check, name string) bool {
	full := s.fullName(check.Name, name)
	return check == setUp || check.Always && s.planned[full] || slices.ContainsFunc(s.pending, func(p reports.Planned) bool {
		return p.Name == full || name == "" && reports.Within(p.Name, full)
	})
}

// AskedFor reports whether the user named this very case, which then runs whatever the profile.
func (s *Session) AskedFor(check *Check, name string) bool {
	return s.Options.Check == s.fullName(check.Name, name)
}

// Cases puts all the cases of a family into the plan, as far as they are wanted. Call it as soon as
// they are known.
func (s *Session) Cases(check *Check, names ...string) {
	family := s.fullName(check.Name)
	if asked := s.Options.Check; reports.Within(asked, family) {
		family = asked
	}
	_, wanted := s.planned[family]
	var cases []string
	for _, name := range names {
		full := s.fullName(check.Name, name)
		if s.listed[full] = true; wanted && reports.Within(full, family) {
			cases = append(cases, full)
		}
	}
	if len(cases) > 0 {
		s.extendPlan(family, cases...)
	}
}

// extendPlan adds checks, in place of the family that stood for them.
func (s *Session) extendPlan(family string, names ...string) {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	standsIn := func(p reports.Planned) bool { return p.Family && p.Name == family && p.Side == "" }
	s.pending, s.Report.Plan = slices.DeleteFunc(s.pending, standsIn), slices.DeleteFunc(s.Report.Plan, standsIn)
	for _, name := range names {
		p := reports.Planned{Name: name, Shard: s.Options.Shard.Index}
		if !s.planned[name] {
			s.planned[name], s.pending = true, append(s.pending, p)
		}
		if !slices.Contains(s.Report.Plan, p) {
			s.Report.Plan = append(s.Report.Plan, p)
		}
	}
	s.save()
}
