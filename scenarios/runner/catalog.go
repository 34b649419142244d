package runner

import (
	"fmt"
	"slices"
	"strings"
)

// Catalog lists scenarios in the order in which they run.
type Catalog []*Scenario

// Find returns the scenario of that name.
func (c Catalog) Find(name string) (*Scenario, error) {
	var names []string
	for _, sc := range c {
		if sc.Name == name {
			return sc, nil
		}
		names = append(names, sc.Name)
	}
	return nil, fmt.Errorf("unknown scenario %q; there are: %s", name, strings.Join(names, ", "))
}

// scenarioOf resolves the full name of a check or a family.
func (c Catalog) scenarioOf(check string) (*Scenario, error) {
	name, rest, _ := strings.Cut(check, "/")
	if sc, err := c.Find(name); err == nil && sc.Find(rest) != nil {
		return sc, nil
	}
	return nil, fmt.Errorf("unknown check %q; `wakeproof list` shows them all", check)
}

// Select lists the scenarios that the options ask for, in all shards. It refuses names, also among
// the target's waivers, that the catalog does not have.
func (c Catalog) Select(o Options) (chosen []*Scenario, err error) {
	for _, w := range o.Target.Waivers {
		if _, err := c.scenarioOf(waived(w)); err != nil {
			return nil, fmt.Errorf("waivers: %w", err)
		}
	}
	names, err := c.named(o)
	if err != nil {
		return nil, err
	}
	for i, sc := range c {
		if first, _ := c.Find(sc.Name); first != sc || slices.Index(c, sc) != i || sc.Name == "" || strings.Contains(sc.Name, "/") {
			return nil, fmt.Errorf("a scenario cannot be named %q: names are unique, and have no slash", sc.Name)
		}
		joins := false
		if sc.Joins != nil {
			if joins, err = sc.Joins(o.Target); err != nil {
				return nil, err
			}
		}
		// A comparison's named scenario, or one check, is asked for to repeat a failure quickly.
		joins = joins && o.Check == "" && (len(names) == 0 || !o.compares())
		byDefault := sc.Compares && o.compares() || sc.From != "" && o.Profile.AtLeast(sc.From)
		if sc == TargetScenario || joins || slices.Contains(names, sc.Name) || len(names) == 0 && byDefault {
			chosen = append(chosen, sc)
		}
	}
	return chosen, nil
}

func (o Options) compares() bool { return o.Command == "compare" }

func (c Catalog) named(o Options) ([]string, error) {
	names := o.Scenarios
	if o.Check != "" {
		sc, err := c.scenarioOf(o.Check)
		if err != nil {
			return nil, err
		}
		if len(names) > 0 && !slices.Equal(names, []string{sc.Name}) {
			return nil, fmt.Errorf("--check %s runs that check alone, so leave out --scenario", o.Check)
		}
		names = []string{sc.Name}
	}
	for _, name := range names {
		if sc, err := c.Find(name); err != nil {
			return nil, err
		} else if sc.Compares && !o.compares() {
			return nil, fmt.Errorf("the scenario %s needs two targets: run it with `wakeproof compare`", name)
		}
	}
	return names, nil
}
