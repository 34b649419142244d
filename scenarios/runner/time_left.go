package runner

import (
	"fmt"
	"math"
	"time"

	"github.com/wakeproof/wakeproof/reports"
)

// workload is a runner's plan as amounts of work. Their unit is a second of the scenarios' Takes, and
// the time left follows from how long that has turned out to be.
type workload struct {
	opts   Options
	chosen []*Scenario
	// amounts is by planned check, and made counts the results of each.
	amounts map[string]float64
	made    map[string]int
}

func newWorkload(opts Options, chosen []*Scenario) workload {
	return workload{opts: opts, chosen: chosen, made: map[string]int{}}
}

// follow divides each scenario's work among its checks in this shard.
func (w *workload) follow(report *reports.Report) {
	planned := map[string][]reports.Planned{}
	for _, p := range report.Plan {
		if p.Side == "" && p.Shard == w.opts.Shard.Index {
			planned[p.Scenario()] = append(planned[p.Scenario()], p)
		}
	}
	w.amounts = map[string]float64{}
	for _, sc := range w.chosen {
		if sc.Name == reports.TargetScenario {
			continue
		}
		work, total := float64(max(sc.Takes.In(w.opts.Profile), 1)), 0.0
		if sc.company(w.opts.Target) != Alone {
			work /= math.Pow(float64(max(report.Jobs, 1)), 0.7) // Jobs are not all busy all the time.
		}
		for _, p := range planned[sc.Name] {
			total += weight(sc, p)
		}
		for _, p := range planned[sc.Name] {
			w.amounts[p.Name] = work * weight(sc, p) / total
		}
	}
}

// weight is a check's size among those of its scenario.
func weight(sc *Scenario, p reports.Planned) float64 {
	switch check := sc.checkOf(p.Name); {
	case check == nothingLeft:
		return 0.01
	case check != nil && check.Long && check.Always: // The others judge what it has done.
		return 40
	case p.Family:
		return 10
	}
	return 1
}

func (w *workload) sums() (done, total float64) {
	repeats := max(w.opts.Repeat, 1)
	for name, amount := range w.amounts {
		done, total = done+amount*float64(min(w.made[name], repeats)), total+amount*float64(repeats)
	}
	return done, total
}

// timeLeft is empty until enough is done to tell.
func (d *display) timeLeft() string {
	var done, total float64
	for _, p := range d.parts {
		itsDone, itsTotal := p.work.sums()
		done, total = done+itsDone, total+itsTotal
	}
	for _, t := range d.running {
		if t.most > 0 && t.most/2 > t.likely { // Nothing long follows such a check.
			return fmt.Sprintf("about %s left (%s at most)", roughly(t.likely), roughly(t.most))
		} else if t.most > 0 {
			return fmt.Sprintf("about %s left", roughly(t.likely))
		}
		done += t.done * t.part.work.amounts[t.name]
	}
	const leastTime, leastShare = 3 * time.Second, 0.01
	if done <= leastShare*total || d.elapsed() < leastTime {
		return ""
	}
	return fmt.Sprintf("about %s left", roughly(time.Duration(float64(d.elapsed())*max(total-done, 0)/done)))
}

// roughly rounds up, and claims no more precision than an estimate has.
func roughly(d time.Duration) string {
	switch {
	case d <= 90*time.Second:
		return fmt.Sprintf("%.0f s", 5*max(math.Ceil(d.Seconds()/5), 1))
	case d <= 100*time.Minute:
		return fmt.Sprintf("%.0f min", math.Ceil(d.Minutes()))
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}
