package race

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

// The notes that begin with these are a schedule's moves, and those of its ending.
const (
	movePrefix   = "move: "
	endingPrefix = "ending: "
)

// Save writes schedule.json, timeline.txt and history.jsonl into a folder, and returns the first's path.
func (r Result) Save(dir string) (string, error) {
	var events bytes.Buffer
	if err := errors.Join(os.MkdirAll(dir, 0o755), r.History.WriteJSONL(&events)); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "schedule.json")
	return path, errors.Join(
		r.Schedule.Save(path),
		renameio.WriteFile(filepath.Join(dir, "timeline.txt"), []byte(r.Explain()), 0o644),
		renameio.WriteFile(filepath.Join(dir, "history.jsonl"), events.Bytes(), 0o644),
	)
}

// Explain is the timeline, and the guarantee that it breaks.
func (r Result) Explain() string {
	text := r.timeline()
	if v := r.Violation; v != nil {
		text += fmt.Sprintf("\nBroken: invariant %d (%s). %s\nObserved: %s\n", v.Invariant.Number, v.Invariant.Name, v.Invariant.Guarantee, reports.Safe(v.Observed))
	}
	return text
}

// timeline tells the run up to its violation: each move, and under it what followed.
func (r Result) timeline() string {
	events := r.History
	if r.Violation != nil {
		events = events[:r.Violation.Index+1]
	}
	var out strings.Builder
	if r.Schedule.Plant != "" {
		fmt.Fprintln(&out, "Planted:", r.Schedule.Plant)
	}
	if r.Schedule.Backend != "" {
		fmt.Fprintln(&out, "Backend:", r.Schedule.Backend)
	}
	if r.Schedule.Capacity > 0 {
		fmt.Fprintln(&out, "Capacity:", r.Schedule.Capacity)
	}
	moves, last, repeats := 0, "", 0
	for _, e := range events {
		text := describe(e)
		if text == "" {
			continue
		}
		if text == last && !strings.HasPrefix(text, movePrefix) {
			repeats++
			continue
		}
		if repeats > 0 {
			fmt.Fprintf(&out, "        (and %d times more)\n", repeats)
		}
		last, repeats, text = text, 0, reports.Safe(text)
		if move, ok := strings.CutPrefix(text, movePrefix); ok {
			moves++
			fmt.Fprintf(&out, "%3d  %s\n", moves, move)
		} else if move, ok := strings.CutPrefix(text, endingPrefix); ok {
			fmt.Fprintf(&out, "end  %s\n", move)
		} else {
			fmt.Fprintf(&out, "        %s\n", text)
		}
	}
	return out.String()
}

// describe returns "" for what would only clutter a timeline.
func describe(e history.Event) string {
	var text string
	switch f := e.Fact.(type) {
	case history.Note:
		text = f.Text
	case history.Status:
		text = "is " + string(f.State)
	case history.Accepted:
		text = f.Input + " is accepted"
	case history.Ran:
		text = f.Input + " runs"
		if f.On.Generation != 0 {
			text += fmt.Sprintf(" on generation %d", f.On.Generation)
		}
	case history.Finished:
		if text = f.Input + " completes"; f.Failed {
			text = f.Input + " fails: " + f.Cause
		}
	case history.Initialized:
		text = "init runs"
	case history.Handshake:
		text = fmt.Sprintf("generation %d takes its credential", f.On.Generation)
	case history.CaptureCommitted:
		text = "the capture is committed"
	case history.Deleted:
		text = "is gone"
	case history.Exchange:
		if f.Code != "" || f.Op.Mutates() && f.Op != providers.OpRenew {
			text = "helper: " + interposer.Exchange(f).String()
		}
	}
	if text == "" || e.Sandbox == "" {
		return text
	}
	return strings.TrimPrefix(string(e.Sandbox), "sb-") + ": " + text
}
