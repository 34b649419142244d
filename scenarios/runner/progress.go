package runner

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/wakeproof/wakeproof/reports"
)

// progress prints a line for each check, and says what is under way: on a terminal in one line that
// it rewrites, and in a log now and then.
type progress struct {
	mu      sync.Mutex
	w       io.Writer
	width   int // Zero unless w is a terminal.
	current string
	printed time.Time
}

const logInterval = 15 * time.Second

func newProgress(w io.Writer) *progress {
	p := &progress{w: w, printed: time.Now()}
	if w == nil {
		p.w = io.Discard
	} else if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.width, _, _ = term.GetSize(int(f.Fd()))
	}
	return p
}

func (p *progress) begin(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = name
	p.status(name)
}

func (p *progress) update(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width > 0 {
		p.status(p.current + ": " + text)
	} else if time.Since(p.printed) > logInterval {
		p.print(fmt.Sprintf("%-14s %s: %s", "...", p.current, text))
	}
}

func (p *progress) finish(check reports.Check) {
	p.line(fmt.Sprintf("%-14s %s (%.1f s)", check.Verdict, check.Name, check.DurationMS/1000))
}

func (p *progress) line(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.print(text)
}

func (p *progress) close() { p.begin("") }

func (p *progress) print(text string) {
	p.status("")
	fmt.Fprintln(p.w, reports.Safe(text))
	p.printed = time.Now()
}

func (p *progress) status(text string) {
	if p.width > 0 {
		fmt.Fprintf(p.w, "\r\x1b[K%.*s", p.width-1, reports.Safe(text))
	}
}
