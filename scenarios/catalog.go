package scenarios

import (
	"fmt"
	"slices"
	"strings"
)

// All lists the scenarios in the order in which they run.
func All() []*Scenario {
	return []*Scenario{
		targetScenario,

		ramChallenge,

		snapshotCycles,

		damagedSnapshot,

		restartAcrossSuspension,

		providerContract,

		idleSuspension, explicitSuspension, unusableCheckpoint, providerSwitch, v8Counter, crashMatrix,

		guestState,

		captureFaults,

		scale,

		hostPowerLoss,

		races,

		budgetsScenario,
		crossVersion,
		latencyScenario,
	}
}

// Find returns the scenario of that name.
func Find(name string) (*Scenario, error) {
	var names []string
	for _, sc := range All() {
		if sc.Name == name {
			return sc, nil
		}
		names = append(names, sc.Name)
	}
	return nil, fmt.Errorf("unknown scenario %q; there are: %s", name, strings.Join(names, ", "))
}

// findCheck resolves a check's full name.
func findCheck(name string) (*Scenario, *Check, error) {
	scenario, rest, _ := strings.Cut(name, "/")
	if sc, err := Find(scenario); err == nil {
		if check := sc.find(rest); check != nil {
			return sc, check, nil
		}
	}
	return nil, nil, fmt.Errorf("unknown check %q; `wakeproof list` shows them all", name)
}

// Select lists the scenarios that the options ask for, within their shard.
func (o Options) Select() ([]*Scenario, error) {
	names := slices.Clone(o.Scenarios)
	if o.Check != "" {
		sc, _, err := findCheck(o.Check)
		if err != nil {
			return nil, err
		}
		if len(names) > 0 && !slices.Equal(names, []string{sc.Name}) {
			return nil, fmt.Errorf("--check %s runs that check alone, so leave out --scenario", o.Check)
		}
		names = []string{sc.Name}
	}
	for _, name := range names {
		if sc, err := Find(name); err != nil {
			return nil, err
		} else if sc.Compares && o.comparison == nil {
			return nil, fmt.Errorf("the scenario %s needs two targets: run it with `wakeproof compare`", name)
		}
	}
	var chosen []*Scenario
	position := 0
	for _, sc := range All() {
		wanted := slices.Contains(names, sc.Name) || len(names) == 0 && o.includes(sc)
		// The target's own checks cost nothing and go with the first shard.
		if sc == targetScenario && o.Shard.Index <= 1 {
			chosen = append(chosen, sc)
		} else if sc != targetScenario && wanted {
			if o.Shard.Count == 0 || position%o.Shard.Count == o.Shard.Index-1 {
				chosen = append(chosen, sc)
			}
			position++
		}
	}
	return chosen, nil
}

// includes reports whether a scenario runs when none is named.
func (o Options) includes(sc *Scenario) bool {
	switch {
	case sc.Compares:
		return o.comparison != nil
	case sc == budgetsScenario:
		return len(o.Target.Budgets) > 0
	default:
		return sc.From != "" && o.Profile.AtLeast(sc.From)
	}
}
