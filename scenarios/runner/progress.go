package runner

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/wakeproof/wakeproof/reports"
)

// display says how far a run has come: on a terminal in one line that it rewrites, and in a log at
// growing intervals. It is safe for concurrent use, and the sides of a comparison share one.
type display struct {
	mu      sync.Mutex
	w       io.Writer
	verbose bool
	now     func() time.Time

	parts   []*progress
	running []*task
	// doing is shown while no check runs.
	doing  string
	failed int
	// started is when the first check began, and logged when the log last had the status.
	started, logged time.Time
	ticks           *time.Timer
	// drawn says that the status is on the terminal.
	drawn bool
}

// progress is one runner's part in a display.
type progress struct {
	*display
	side reports.Side
	work workload
}

// task is a check that is under way.
type task struct {
	part    *progress
	session *Session
	name    string
	text    string
	// done is the share of it that is done, if it says.
	done float64
	// likely and most are its own word on the time that it may still take.
	likely, most time.Duration
}

// The bounds of the interval between two lines in a log.
const shortestSilence, longestSilence = 20 * time.Second, 5 * time.Minute

// maxAnnounced is how many failures are told as they happen. The report has all.
const maxAnnounced = 5

func newProgress(opts Options, chosen []*Scenario) *progress {
	p := &progress{side: opts.Side, work: newWorkload(opts, chosen)}
	if opts.Whole != nil {
		p.display = opts.Whole.progress.display
	} else {
		p.display = &display{w: cmp.Or(opts.Progress, io.Discard), verbose: opts.Verbose, now: time.Now, logged: time.Now()}
	}
	p.change(func() { p.parts = append(p.parts, p) })
	return p
}

func (d *display) change(how func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	how()
}

// phase names what is done between checks. The first call starts the display.
func (p *progress) phase(doing string) {
	p.change(func() {
		if p.doing = doing; p.ticks == nil && p.w != io.Discard {
			p.ticks = time.AfterFunc(0, p.tick)
		}
	})
}

// follow takes note of the plan, which grows as families find their cases.
func (p *progress) follow(report *reports.Report) { p.change(func() { p.work.follow(report) }) }

func (p *progress) begin(s *Session, name string) {
	p.change(func() {
		p.running, p.doing = append(p.running, &task{part: p, session: s, name: name}), ""
		p.started = cmp.Or(p.started, p.now())
	})
}

// update changes what is known of a session's check, if one is under way.
func (p *progress) update(s *Session, how func(*task)) {
	p.change(func() {
		if i := slices.IndexFunc(p.running, func(t *task) bool { return t.session == s }); i >= 0 {
			how(p.running[i])
		}
	})
}

func (p *progress) finish(s *Session, check *reports.Check) {
	status := s.Report.Status(check)
	p.change(func() {
		p.running = slices.DeleteFunc(p.running, func(t *task) bool { return t.session == s })
		p.work.made[check.Name]++
		fails := status == string(reports.Fail)
		if fails {
			p.failed++
		}
		if p.verbose || fails && p.failed <= maxAnnounced {
			p.print(fmt.Sprintf("%-14s %s (%.1f s)", status, p.title(check.Name), check.DurationMS/1000))
		}
	})
}

func (p *progress) title(check string) string { return strings.TrimSpace(string(p.side) + " " + check) }

func (p *progress) line(text string) { p.change(func() { p.print(text) }) }

// close ends the display, unless this is only a side's part in it.
func (p *progress) close() {
	p.change(func() {
		if p.erase(); p.side == "" && p.ticks != nil {
			p.ticks.Stop()
			p.ticks = nil
		}
	})
}

func (d *display) print(text string) {
	d.erase()
	fmt.Fprintln(d.w, reports.Safe(text))
}

func (d *display) erase() {
	if d.drawn {
		fmt.Fprint(d.w, "\r\x1b[K")
		d.drawn = false
	}
}

func (d *display) tick() {
	d.change(func() {
		if d.ticks != nil {
			d.show()
			d.ticks.Reset(time.Second / 2)
		}
	})
}

func (d *display) show() {
	const logWidth = 100
	if width := reports.TerminalWidth(d.w); width > 0 {
		fmt.Fprintf(d.w, "\r%s\x1b[K", runewidth.Truncate(reports.Safe(d.status()), width-1, "…"))
		d.drawn = true
	} else if d.now().Sub(d.logged) >= min(max(d.elapsed()/3, shortestSilence), longestSilence) {
		d.print(runewidth.Truncate(reports.Safe(d.status()), logWidth, "…"))
		d.logged = d.now()
	}
}

func (d *display) elapsed() time.Duration { return d.now().Sub(cmp.Or(d.started, d.now())) }

// status puts first what must not be cut off.
func (d *display) status() string {
	if d.doing != "" {
		return d.doing
	}
	text := clock(d.elapsed())
	if left := d.timeLeft(); left != "" {
		text += ", " + left
	}
	if d.failed > 0 {
		text += fmt.Sprintf(", %d failed", d.failed)
	}
	if len(d.running) == 0 {
		return text
	}
	oldest := d.running[0]
	text += " | " + strings.TrimSuffix(oldest.part.title(oldest.name)+": "+oldest.text, ": ")
	if others := len(d.running) - 1; others > 0 {
		text += fmt.Sprintf(", and %d more", others)
	}
	return text
}

func clock(d time.Duration) string {
	return fmt.Sprintf("%d:%02d", int(d.Minutes()), int(d.Seconds())%60)
}

// Say prints a line among the progress.
func (r *Runner) Say(text string) { r.progress.line(text) }

// Beside wraps a writer that may share the terminal with the progress.
func (r *Runner) Beside(w io.Writer) io.Writer { return besideProgress{r.progress.display, w} }

type besideProgress struct {
	display *display
	w       io.Writer
}

func (b besideProgress) Write(data []byte) (n int, err error) {
	b.display.change(func() {
		b.display.erase()
		n, err = b.w.Write(data)
	})
	return n, err
}

// Progressf says what a long check is doing.
func (s *Session) Progressf(format string, args ...any) {
	s.progress.update(s, func(t *task) { t.text = fmt.Sprintf(format, args...) })
}

// Reached says that a check begins the i-th of its n rounds.
func (s *Session) Reached(round string, i, n int) {
	s.progress.update(s, func(t *task) { t.text, t.done = fmt.Sprintf("%s %d of %d", round, i, n), float64(i-1)/float64(n) })
}

// MayTake is for a check that knows best how long it is likely to go on, and how long at most.
func (s *Session) MayTake(likely, most time.Duration) {
	s.progress.update(s, func(t *task) { t.likely, t.most = likely, most })
}
