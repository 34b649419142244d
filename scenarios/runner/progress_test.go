package runner

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/reports"
)

// watched is a display on a clock of its own, over a scenario of 10 s and one of 90 s with ten checks each.
type watched struct {
	*Runner
	log strings.Builder
	at  time.Time
}

func watch(opts Options) *watched {
	w, chosen := &watched{}, []*Scenario{{Name: "short", Takes: Seconds{10}}, {Name: "long", Takes: Seconds{90}}}
	opts.Progress = &w.log
	w.Runner = &Runner{Report: &reports.Report{}, progress: newProgress(opts, chosen)}
	w.at = w.progress.logged
	w.progress.now = func() time.Time { return w.at }
	for i := range 20 {
		w.Report.Plan = append(w.Report.Plan, reports.Planned{Name: fmt.Sprint(chosen[i/10].Name, "/", i%10)})
	}
	w.progress.follow(w.Report)
	return w
}

func (w *watched) begin(name string) *Session {
	s := &Session{Runner: w.Runner}
	w.progress.begin(s, name)
	return s
}

func (w *watched) wait(d time.Duration) {
	for end := w.at.Add(d); w.at.Before(end); w.progress.show() {
		w.at = w.at.Add(time.Second)
	}
}

func TestTheTimeLeftFollowsTheWorkDone(t *testing.T) {
	w := watch(Options{})
	expect := func(want string) {
		t.Helper()
		if got := w.progress.status(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	// Side by side, and at a third of the usual speed.
	var sessions []*Session
	for i := range 10 {
		sessions = append(sessions, w.begin(fmt.Sprint("short/", i)))
	}
	w.wait(30 * time.Second)
	expect("0:30 | short/0, and 9 more")
	var jobs sync.WaitGroup
	for i, s := range sessions {
		jobs.Go(func() {
			s.Progressf("busy")
			w.progress.finish(s, &reports.Check{Name: fmt.Sprint("short/", i), Verdict: []reports.Verdict{reports.Fail, reports.Pass}[min(i, 1)]})
		})
	}
	jobs.Wait()
	expect("0:30, about 5 min left, 1 failed")

	s := w.begin("long/0")
	s.Reached("cycle", 100, 100)
	expect("0:30, about 3 min left, 1 failed | long/0: cycle 100 of 100")
	s.MayTake(42*time.Second, 2*time.Hour)
	expect("0:30, about 45 s left (2.0 h at most), 1 failed | long/0: cycle 100 of 100")
}

func TestALogGetsFailuresAndFewOtherLines(t *testing.T) {
	for _, test := range []struct {
		verbose     bool
		each        time.Duration
		least, most int
	}{{false, 0, 1, 1}, {false, 3 * time.Second, 3, 4}, {false, 3 * time.Minute, 15, 22}, {true, 0, 20, 20}} {
		w := watch(Options{Verbose: test.verbose})
		for i, p := range w.Report.Plan {
			s := w.begin(p.Name)
			w.wait(test.each)
			w.progress.finish(s, &reports.Check{Name: p.Name, Verdict: []reports.Verdict{reports.Fail, reports.Pass}[min(i, 1)]})
		}
		log := w.log.String()
		if lines := strings.Count(log, "\n"); lines < test.least || lines > test.most || !strings.Contains(log, "fail           short/0") || strings.Contains(log, "\x1b") {
			t.Errorf("%+v: %d lines:\n%s", test, lines, log)
		}
	}
}
