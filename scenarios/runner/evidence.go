package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Limits on the logs in one check's evidence.
const (
	maxLogs    = 16
	maxLogTail = 256 << 10
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// EvidenceDir returns the check's evidence folder, which it makes. Put no secret and no guest RAM there.
func (s *Session) EvidenceDir(r *Result) (string, error) {
	r.Evidence = filepath.Join("evidence", unsafeInName.ReplaceAllString(r.Name, "_"))
	if s.Options.Repeat > 1 {
		r.Evidence += r.started.Format("_150405.000")
	}
	dir := filepath.Join(s.Options.Out, r.Evidence)
	return dir, os.MkdirAll(dir, 0o755)
}

// AddLogs has the *.log files below the paths copied into the evidence of a check that goes wrong.
func (s *Session) AddLogs(paths ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs = append(s.logs, paths...)
}

// keepEvidence gives a check that went wrong its timeline, its logs and the command that repeats it.
func (s *Session) keepEvidence(r *Result, check *Check, mark int) {
	if r.Verdict == reports.Fail {
		r.Hint = check.Hint
	}
	r.Reproduce = cmp.Or(r.Reproduce, s.reproduction(r.Name))
	r.AddExchanges("helper", s.calls.Since(mark))
	slices.SortStableFunc(r.Events, func(a, b reports.Event) int { return cmp.Compare(a.AtMS, b.AtMS) })
	if err := s.writeEvidence(r); err != nil {
		s.Notef("The evidence of %s is incomplete: %v", r.Name, err)
	}
}

// AddExchanges puts calls of a helper on the check's timeline.
func (r *Result) AddExchanges(actor string, exchanges []interposer.Exchange) {
	for _, e := range exchanges {
		r.Events = append(r.Events, reports.Event{
			AtMS: reports.MillisOf(e.Start.Sub(r.started)), DurationMS: reports.MillisOf(e.Duration()),
			Actor: actor, Name: string(e.Op), Detail: e.String(), Failed: e.Code != "",
		})
	}
}

func (s *Session) writeEvidence(r *Result) error {
	dir, err := s.EvidenceDir(r)
	if err != nil {
		return err
	}
	var exchanges strings.Builder
	if err := s.calls.WriteJSONL(&exchanges, s.mark); err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join(dir, "exchanges.jsonl"), []byte(exchanges.String()), 0o644)

	files, _ := audit.Files(s.logs...) // A daemon's directories may be closed to this user.
	files = slices.DeleteFunc(files, func(f audit.File) bool {
		return filepath.Ext(f.Path) != ".log" || f.Size == 0 || strings.Contains(f.Path, "/workspace/")
	})
	slices.SortFunc(files, func(a, b audit.File) int { return b.Modified.Compare(a.Modified) })
	for _, f := range files[:min(len(files), maxLogs)] {
		name := unsafeInName.ReplaceAllString(strings.TrimPrefix(f.Path, s.Work.Dir+"/"), "_")
		err = errors.Join(err, s.copyLog(f, filepath.Join(dir, name[max(len(name)-200, 0):])))
	}
	return err
}

// copyLog keeps the end of a log, in a form that is safe to print.
func (s *Session) copyLog(from audit.File, to string) error {
	f, err := os.Open(from.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	tail, err := io.ReadAll(io.NewSectionReader(f, max(from.Size-maxLogTail, 0), maxLogTail))
	var safe strings.Builder
	for line := range strings.Lines(s.Secrets.Redact(string(tail))) {
		safe.WriteString(reports.Safe(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return errors.Join(err, os.WriteFile(to, []byte(safe.String()), 0o644))
}

func (s *Session) reproduction(check string) string {
	opts := s.Options
	if s.scenario.Reproduce != nil {
		return shellescape.QuoteCommand(s.scenario.Reproduce(opts, check))
	}
	words := slices.Concat(emulation.Command(), []string{"qualify"}, TargetWords(opts.Target, "--target", "--set"))
	words = append(words, "--profile", string(cmp.Or(opts.Profile.Name, Quick)), "--seed", fmt.Sprint(opts.Seed), "--check", check)
	if standard := Profiles[max(rank(opts.Profile.Name), 0)]; opts.Profile.Cycles > 0 && standard.Cycles != opts.Profile.Cycles {
		words = append(words, "--cycles", fmt.Sprint(opts.Profile.Cycles))
	}
	if s.scenario.Joins != nil && opts.MaxSamples > 0 {
		words = append(words, "--max-samples", fmt.Sprint(opts.MaxSamples))
	}
	if opts.Repeat > 1 {
		words = append(words, "--repeat", fmt.Sprint(opts.Repeat))
	}
	return shellescape.QuoteCommand(words)
}

// TargetWords names a target and its overrides on a command line.
func TargetWords(t target.Target, flag, setFlag string) []string {
	name, sets := t.Origin()
	words := []string{flag, name}
	for _, set := range sets {
		words = append(words, setFlag, set)
	}
	return words
}
