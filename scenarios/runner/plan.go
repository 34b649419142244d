package runner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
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

// ledger is what one pass through a scenario has yet to do. It only steers the run, and explains
// what was left out: the verdict comes from the report's plan. Its sessions share it under reportMu.
type ledger struct {
	scenario *Scenario
	pending  []reports.Planned
	// planned holds the full name of each check and case that is or was pending, and listed that of
	// each case that the scenario has named, wanted or not.
	planned, listed map[string]bool
	// taken says which session has undertaken a pending check.
	taken map[string]*Session
	// joined counts the jobs that have begun to work on it, and ended those that have stopped.
	joined, ended int
	// bad counts the checks that were undecided or failed without a waiver.
	bad          int
	lastBad      string
	lastBadOwner providers.Owner
}

func newLedger(sc *Scenario, plan []reports.Planned) *ledger {
	l := &ledger{scenario: sc, pending: plan, planned: map[string]bool{}, listed: map[string]bool{}, taken: map[string]*Session{}}
	for _, p := range plan {
		l.planned[p.Name] = !p.Family
	}
	return l
}

func (l *ledger) fullName(parts ...string) string {
	return strings.TrimSuffix(l.scenario.Name+"/"+strings.Join(parts, "/"), "/")
}

// open lists the pending checks that no session has taken.
func (l *ledger) open() []reports.Planned {
	return slices.DeleteFunc(slices.Clone(l.pending), func(p reports.Planned) bool {
		return l.taken[p.Name] != nil || p.Name == l.fullName(nothingLeft.Name)
	})
}

func (s *Session) declared(check *Check, name string) bool {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	if check.Family {
		return s.listed[s.fullName(check.Name, name)]
	}
	return name == "" && s.scenario.Find(check.Name) == check
}

// Wants reports whether a check, or one case of a family, has yet to be made. With an empty name it
// reports whether any case of the family has.
func (s *Session) Wants(check *Check, name string) bool {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	return s.wants(check, name)
}

func (s *Session) wants(check *Check, name string) bool {
	full := s.fullName(check.Name, name)
	return check == setUp || check.Always && s.planned[full] || slices.ContainsFunc(s.pending, func(p reports.Planned) bool {
		return (p.Name == full || name == "" && reports.Within(p.Name, full)) && cmp.Or(s.taken[p.Name], s) == s
	})
}

// Take returns the wanted ones among checks that share their work, and keeps the scenario's other
// sessions from making them.
func (s *Session) Take(checks ...*Check) []*Check { return s.take("", checks...) }

func (s *Session) take(name string, checks ...*Check) []*Check {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	checks = slices.DeleteFunc(slices.Clone(checks), func(check *Check) bool { return !s.wants(check, name) })
	for _, check := range checks {
		s.taken[s.fullName(check.Name, name)] = s
	}
	return checks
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
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	_, wanted := s.planned[family]
	var cases []reports.Planned
	for _, name := range names {
		full := s.fullName(check.Name, name)
		if s.listed[full] = true; wanted && reports.Within(full, family) {
			cases = append(cases, reports.Planned{Name: full, Shard: s.deal.shardOf(s.scenario, full)})
		}
	}
	if len(cases) > 0 {
		s.extendPlan(family, cases...)
	}
}

// extendPlan adds checks at the end of their group, in place of a family that stood for them.
func (s *Session) extendPlan(group string, more ...reports.Planned) {
	at := len(s.Report.Plan)
	for i, p := range s.Report.Plan {
		if p.Side == "" && reports.Within(p.Name, group) {
			at = i + 1
		}
	}
	for _, p := range more {
		if !s.planned[p.Name] && p.Shard == s.Options.Shard.Index {
			s.planned[p.Name], s.pending = true, append(s.pending, p)
		}
		if !slices.Contains(s.Report.Plan, p) {
			s.Report.Plan, at = slices.Insert(s.Report.Plan, at, p), at+1
		}
	}
	standsIn := func(p reports.Planned) bool {
		return p.Family && p.Name == group && p.Side == "" && p.Shard == s.Options.Shard.Index
	}
	s.pending, s.Report.Plan = slices.DeleteFunc(s.pending, standsIn), slices.DeleteFunc(s.Report.Plan, standsIn)
	s.save()
}
