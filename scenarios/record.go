package scenarios

import (
	"fmt"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/reports"
)

// record adds a check to the report, and saves it so that a killed run leaves all that it knew.
func (r *Runner) record(sc *Scenario, check reports.Check) {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	for _, waiver := range r.Options.Target.Waivers {
		if waiver.Check == check.Name {
			check.Waiver = &reports.Waiver{Reason: waiver.Reason, Expires: waiver.Expires.AddDate(0, 0, 1)}
		}
	}
	check.Detail, check.Observed = r.redact(check.Detail), r.redact(check.Observed)
	for i := range check.Events {
		check.Events[i].Name, check.Events[i].Detail = r.redact(check.Events[i].Name), r.redact(check.Events[i].Detail)
	}
	r.progress.finish(check)
	if r.Options.Repeat > 1 {
		check.Repeats = &reports.Repeats{Runs: 1}
		if check.Verdict == reports.Fail {
			check.Repeats.Failed = 1
		}
	}
	if r.recorded[check.Name] {
		r.recordAgain(check)
	} else {
		r.recorded[check.Name] = true
		r.Report.Add(sc.Name, check)
	}
	r.Report.DurationMS = reports.MillisOf(time.Since(r.Report.StartedAt))
	_ = r.Report.Save(r.Options.Out) // Finish writes it again, and reports a failure.
}

// severity orders verdicts so that no later run of a check can improve on an earlier one.
var severity = []reports.Verdict{reports.NotApplicable, reports.Pass, reports.Inconclusive, reports.Fail}

func (r *Runner) recordAgain(check reports.Check) {
	for _, earlier := range r.Report.Checks() {
		if earlier.Name != check.Name {
			continue
		}
		if check.Repeats != nil {
			check.Repeats.Runs += earlier.Repeats.Runs
			check.Repeats.Failed += earlier.Repeats.Failed
			earlier.Repeats = check.Repeats
		}
		if slices.Index(severity, check.Verdict) > slices.Index(severity, earlier.Verdict) {
			*earlier = check
		}
	}
}

// Notef adds something that a reader must know to trust the verdict.
func (r *Runner) Notef(format string, args ...any) {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	if note := reports.Safe(fmt.Sprintf(format, args...)); !slices.Contains(r.Report.Notes, note) {
		r.Report.Notes = append(r.Report.Notes, note)
	}
}

// Timing is one timed operation.
type Timing struct {
	Took time.Duration
	reports.Sample
}

// Sample records a timed operation, or counts it as failed.
func (r *Runner) Sample(series reports.Series, t Timing, err error) {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	if err != nil {
		r.Report.Latency(series).Failures++
	} else {
		r.Report.Latency(series).Add(reports.MillisOf(t.Took), t.Sample)
	}
}
