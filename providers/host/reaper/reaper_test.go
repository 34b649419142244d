package reaper_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/providers/host/reaper"
)

func run(r *reaper.Reaper, name string, args ...string) error {
	child, err := r.Start(exec.Command(name, args...), [3]*os.File{os.Stdin, os.Stderr, os.Stderr})
	if err != nil {
		return err
	}
	return child.Wait()
}

func TestAReaperReportsEachEndAndStaysOnlyForItsOrphans(t *testing.T) {
	marker := "TEST_REAPER=" + providers.NewID()
	r := &reaper.Reaper{Env: []string{marker}}
	for script, want := range map[string]string{"exit 7": "exit status 7", "kill -KILL $$": "signal: killed"} {
		if err := run(r, "sh", "-c", script); err == nil || err.Error() != want {
			t.Errorf("%s: %v", script, err)
		}
	}
	if err := run(r, "/nowhere"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing program: %v", err)
	}
	// The second round needs a new process, since KillMarked ends the first.
	if err := errors.Join(proc.KillMarked(t.Context(), marker), run(r, "sh", "-c", "env -i setsid sleep 600 &")); err != nil {
		t.Fatal(err)
	}
	r.Release()
	reapers, _ := proc.Marked(marker)
	orphans, err := proc.Lingering(t.Context(), 10*time.Millisecond, marker)
	if err != nil || len(reapers) != 1 || len(orphans) != 1 {
		t.Fatalf("reapers %v, orphans %v: %v", reapers, orphans, err)
	}
	if err := errors.Join(orphans[0].Kill(t.Context()), reapers[0].Wait(t.Context())); err != nil {
		t.Error(err)
	}
}

func BenchmarkStart(b *testing.B) {
	r := &reaper.Reaper{}
	defer r.Release()
	for name, start := range map[string]func() error{
		"direct":     func() error { return exec.Command("true").Run() },
		"reaper":     func() error { return run(r, "true") },
		"new-reaper": func() error { r.Release(); return run(r, "true") },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := start(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
