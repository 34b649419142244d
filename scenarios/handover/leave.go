package handover

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// kinds are the sandboxes of a handover, with the cycles that each has behind it. A runtime may save a
// guest that it has booted in another way than one that it has restored.
var kinds = []struct {
	name   string
	cycles int
}{{"booted", 0}, {"restored", 1}}

var left = &runner.Check{
	Name: "left", Owner: runner.Runtime, About: runner.AllStages, Long: true,
	Proves: "Sandboxes are suspended, and their files and what they must hold are written to the handover.",
	Hint:   "An ordinary cycle fails; see ram-challenge.",
}

// Claim makes a private folder for a handover. One that exists must be empty.
func Claim(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return cmp.Or(err, fmt.Errorf("%s is not empty, and a handover replaces nothing; name a new folder", dir))
	}
	return os.Chmod(dir, 0o700)
}

// Leave suspends sandboxes into dir.
func Leave(dir string) (*runner.Scenario, error) {
	if err := Claim(dir); err != nil {
		return nil, err
	}
	return scenario("leave", dir, []*runner.Check{left}, func(ctx context.Context, s *runner.Session) error {
		return s.Check(ctx, left, s.OnSnapshots(func(ctx context.Context, r *runner.Result) error { return leave(ctx, s, r, dir) }))
	}), nil
}

func scenario(verb, dir string, checks []*runner.Check, run func(context.Context, *runner.Session) error) *runner.Scenario {
	return &runner.Scenario{
		Name: "handover", Needs: []target.Capability{target.Suspension}, Checks: checks, Run: run,
		Summary: "With `wakeproof handover`, suspended sandboxes come back on another host or another day",
		Reproduce: func(opts runner.Options, _ string) []string {
			return slices.Concat(emulation.Command(), []string{"handover", verb, dir}, runner.TargetWords(opts.Target, "--target", "--set"))
		},
	}
}

// Listed stands for both halves in the catalogue.
var Listed = scenario("leave", "DIR", []*runner.Check{left, filesWhole, resumes, firstAnswer}, func(context.Context, *runner.Session) error {
	return runner.Undecidedf(runner.Host, "this scenario takes two runs: `wakeproof handover leave`, and later `wakeproof handover take`")
})

func leave(ctx context.Context, s *runner.Session, r *runner.Result, dir string) error {
	config := s.Install.Client.Config
	rec := &record{
		FormatVersion: formatVersion, Environment: s.Report.Environment, CPUFeatures: cpuFeatures(), Sandboxes: map[string]sandbox.Stored{},
		WorkID: s.Work.ID(), WorkDir: s.Work.Dir, UID: os.Getuid(), Installation: config.Installation, Home: config.Home,
	}
	image, err := copyImage(ctx, s)
	if err != nil {
		return runner.Host.Own(err)
	}
	for _, kind := range kinds {
		b, err := sandbox.New(s)
		if err != nil {
			return err
		}
		b.Spec.Image = image
		if err := suspendAfter(ctx, b, kind.cycles); err != nil {
			return err
		}
		rec.Sandboxes[kind.name] = b.Store()
	}

	var entries []string
	rec.eachPath(func(path *string, _ int) {
		rest, inside := strings.CutPrefix(*path, rec.WorkDir+"/")
		if entry, _, _ := strings.Cut(rest, "/"); !inside {
			err = runner.Undecidedf(runner.Helper, "a snapshot lies in %s, outside the directories that the helper was given, and cannot be carried", *path)
		} else if !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	})
	if err != nil {
		return err
	}
	rec.LeftAt = time.Now()
	r.Detailf("%d sandboxes in %s", len(kinds), dir)
	return runner.Host.Own(rec.save(ctx, dir, entries))
}

func suspendAfter(ctx context.Context, b *sandbox.Sandbox, cycles int) error {
	if err := b.Start(ctx); err != nil {
		return err
	}
	for range cycles {
		if _, err := b.Cycle(ctx); err != nil {
			return err
		}
	}
	return runner.Sequence(ctx, b.Write, b.Sleep, b.ExpectNoCompute)
}

// copyImage takes the image out of the cache, which the other host fills with its own.
func copyImage(ctx context.Context, s *runner.Session) (providers.Image, error) {
	image := s.Install.Spec.Image
	dir, err := s.Work.TempDir("image")
	for _, path := range image.Paths() {
		if err != nil || *path == "" {
			continue
		}
		copied := filepath.Join(dir, filepath.Base(*path))
		if said, cpErr := exec.CommandContext(ctx, "cp", "-a", "-H", *path, copied).CombinedOutput(); cpErr != nil {
			err = fmt.Errorf("copying the image: %w: %.500s", cpErr, said)
		}
		*path = copied
	}
	return image, err
}
