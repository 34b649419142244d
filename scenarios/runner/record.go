package runner

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// record adds a result to the report, and saves it so that a killed run leaves all that it knew.
func (s *Session) record(r *Result) {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	check := &r.Check
	check.Waiver = s.WaiverOf(check.Name)
	// A check may quote any output of a guest, which as data could not be redacted when it came.
	check.Detail, check.Observed = s.Secrets.Redact(check.Detail), s.Secrets.Redact(check.Observed)
	for i := range check.Events {
		check.Events[i].Name, check.Events[i].Detail = s.Secrets.Redact(check.Events[i].Name), s.Secrets.Redact(check.Events[i].Detail)
	}
	s.progress.finish(s, check)
	i := slices.IndexFunc(s.pending, func(p reports.Planned) bool { return p.Name == check.Name })
	if i >= 0 {
		s.pending, s.made = slices.Delete(s.pending, i, i+1), s.made+1
	}
	if s.Options.Repeat > 1 {
		check.Repeats = &reports.Repeats{Runs: 1}
		if check.Verdict == reports.Fail {
			check.Repeats.Failed = 1
		}
	}
	if earlier := s.Report.Find(check.Name); earlier == nil || earlier.NotRun {
		s.Report.Add(s.scenario.Name, *check)
	} else {
		s.recordAgain(earlier, *check)
	}
	s.save()
}

func (r *Runner) save() {
	r.progress.follow(r.Report)
	r.Report.DurationMS = reports.MillisOf(time.Since(r.Report.StartedAt))
	_ = r.Report.Save(r.Options.Out) // Finish writes it again, and reports a failure.
}

// WaiverOf returns the waiver that names a check or its family and lasts longest, or nil.
func (r *Runner) WaiverOf(check string) (found *reports.Waiver) {
	for _, w := range r.Options.Target.Waivers {
		if expires := w.Expires.AddDate(0, 0, 1); reports.Within(check, waived(w)) && (found == nil || expires.After(found.Expires)) {
			found = &reports.Waiver{Reason: w.Reason, Expires: expires}
		}
	}
	return found
}

// waived takes a family's name as `wakeproof list` shows it, too.
func waived(w target.Waiver) string { return strings.TrimSuffix(w.Check, "/*") }

// recordAgain lets no later run of a check improve on an earlier one.
func (r *Runner) recordAgain(earlier *reports.Check, check reports.Check) {
	if check.Repeats != nil {
		check.Repeats.Runs += earlier.Repeats.Runs
		check.Repeats.Failed += earlier.Repeats.Failed
		earlier.Repeats = check.Repeats
	}
	if r.Report.Worse(&check, earlier) {
		*earlier = check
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
