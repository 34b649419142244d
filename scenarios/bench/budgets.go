package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/gates"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

var withinBudget = &runner.Check{
	Name: "within", Owner: runner.Runtime, Family: true, Long: true,
	Proves: "A percentile of a latency is within the target's budget, at the target's own size and with a cold cache.",
	Hint:   "The target or the host's disk is slower than the budget allows; the steps say where the time goes.",
}

// Budgets joins any run when the target has budgets.
var Budgets = &runner.Scenario{
	Name: "budgets", Summary: "Latencies keep to the target's budgets",
	Checks: []*runner.Check{withinBudget},
	Joins: func(t target.Target) (bool, error) {
		budgets, err := budgetsOf(t)
		return len(budgets) > 0, err
	},
	Run: runBudgets,
}

// budgetsOf refuses a budget on a latency that is never measured.
func budgetsOf(t target.Target) ([]gates.Budget, error) {
	var all []gates.Budget
	for _, latency := range slices.Sorted(maps.Keys(t.Budgets)) {
		if _, err := stopwatchOf(latency); err != nil {
			return nil, fmt.Errorf("budgets: %w", err)
		}
		for _, p := range slices.Sorted(maps.Keys(t.Budgets[latency])) {
			all = append(all, gates.Budget{Latency: latency, Percentile: float64(p), Limit: reports.MillisOf(t.Budgets[latency][p])})
		}
	}
	return all, nil
}

func runBudgets(ctx context.Context, s *runner.Session) error {
	budgets, err := budgetsOf(s.Install.Target)
	if err != nil || len(budgets) == 0 {
		return cmp.Or(err, runner.Undecidedf(runner.Workload, "the target has no budgets"))
	}
	for _, budget := range budgets {
		s.Cases(withinBudget, budget.Name())
	}
	plan := gates.NewPlan(gates.FirstLook, cmp.Or(s.Options.MaxSamples, gates.LastLook), len(budgets))
	for _, watch := range stopwatches {
		m := newSampler(s, watch, StandardPoint(s.Install.Target))
		for _, budget := range budgets {
			if !slices.Contains(watch.latencies, budget.Latency) {
				continue
			}
			err := s.Case(ctx, withinBudget, budget.Name(), func(ctx context.Context, r *runner.Result) error { return m.meet(ctx, r, plan, budget) })
			if m.broken {
				_ = m.stop(ctx) // The failure is on record, and the run's cleanup takes what this leaves.
				return err
			}
		}
		if err := m.stop(ctx); err != nil {
			return err
		}
	}
	return nil
}

// meet samples until the budget is decided.
func (m *sampler) meet(ctx context.Context, r *runner.Result, plan gates.Plan, budget gates.Budget) error {
	if err := m.applies(); err != nil {
		return runner.Undecidedf(runner.Helper, "a budget cannot be met without samples: %v", err)
	}
	for _, n := range plan.Looks {
		if err := m.extend(ctx, n); err != nil {
			return err
		}
		observed, verdict := plan.Budget(budget, m.taken(budget.Latency))
		r.Detail = fmt.Sprintf("%s (budget %s)", observed, budget.Limit)
		switch verdict {
		case reports.Pass:
			return nil
		case reports.Fail:
			return runner.Failf(budget.String(), "%s", observed)
		}
	}
	return runner.Undecidedf(runner.Host, "%s: undecided at the limit of %d samples, which --max-samples raises", r.Detail, plan.Limit())
}
