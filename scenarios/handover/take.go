package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	filesWhole = &runner.Check{
		Name: "files", Owner: runner.Host, Always: true, Long: true,
		Proves: "The handover has arrived whole, and its files are in place.",
		Hint:   "The folder was damaged or half copied, which is not the target's fault.",
	}
	resumes = &runner.Check{
		Name: "resumes", Owner: runner.Runtime, Family: true, About: []runner.Stage{runner.Suspending, runner.Resuming, runner.Verifying},
		Proves:  "A sandbox from another host or day comes back whole and works on. On a CPU that does not suit it, it is refused before it runs.",
		Hint:    "The snapshot depends on something that has expired or stayed behind, or the runtime does not compare the CPU's features.",
		Sources: []string{"https://github.com/NVIDIA/OpenShell/issues/1603", "https://github.com/tinylabscom/mvm/issues/3517"},
	}
	firstAnswer = &runner.Check{
		Name: "first-answer", Owner: runner.Runtime,
		Proves: "An old snapshot answers about as soon as one that was just taken.",
		Hint:   "The guest or the runtime works off the timers that fell due meanwhile, or waits for something that has expired.",
	}
)

// Take resumes the sandboxes in dir, which it only reads. workID is for runner.Options.
func Take(dir string) (sc *runner.Scenario, workID string) {
	rec, unreadable := load(dir)
	if rec != nil {
		workID = rec.WorkID
	}
	return scenario("take", dir, []*runner.Check{filesWhole, resumes, firstAnswer}, func(ctx context.Context, s *runner.Session) error {
		for _, kind := range kinds {
			s.Cases(resumes, kind.name)
		}
		t := &taking{Session: s, record: rec}
		err := s.Check(ctx, filesWhole, func(ctx context.Context, r *runner.Result) error {
			if unreadable != nil {
				return runner.Host.Own(unreadable)
			}
			t.tellDifferences(r)
			return runner.Host.Own(t.unpack(ctx, dir))
		})
		if err != nil {
			return err
		}
		for _, kind := range kinds {
			b := sandbox.TakeUp(s, rec.Sandboxes[kind.name])
			b.Client.Config.Installation, b.Client.Config.Home = rec.Installation, rec.Home
			_ = s.Case(ctx, resumes, kind.name, func(ctx context.Context, _ *runner.Result) error { return t.resume(ctx, b) })
		}
		if len(t.old) > 0 {
			_ = s.Check(ctx, firstAnswer, t.judgeFirstAnswer)
		}
		return nil
	}), workID
}

type taking struct {
	*runner.Session
	*record
	// old is how long each sandbox took to answer, and fresh the same for its next snapshot.
	old, fresh []time.Duration
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func facts(e reports.Environment) map[string]string {
	facts := map[string]string{"host": e.Host.Name, "host kernel": e.Host.Kernel, "CPU model": e.Host.CPU, "virtualization": string(e.Virtualization)}
	for _, c := range e.Components {
		if c.Name == "runtime" || c.Name == "helper" {
			facts[c.Name] = fmt.Sprintf("%s (sha256 %.12s)", c.Version, c.SHA256)
		}
	}
	return facts
}

func (t *taking) tellDifferences(r *runner.Result) {
	age := time.Since(t.LeftAt)
	r.Measure("age", age.Hours(), "hours")
	differences := reports.Differences(facts(t.Environment), facts(t.Report.Environment))
	if lost := without(t.CPUFeatures, cpuFeatures()); len(lost) > 0 {
		differences = append(differences, "CPU features lost: "+strings.Join(lost, ", "))
	}
	if gained := without(cpuFeatures(), t.CPUFeatures); len(gained) > 0 {
		differences = append(differences, "CPU features gained: "+strings.Join(gained, ", "))
	}
	r.Detailf("age: %s; %s", units.HumanDuration(age), cmp.Or(strings.Join(differences, "; "), "the host, CPU, runtime and helper are the same"))
	t.Notef("Since the handover was left: %s.", r.Detail)
}

// unpack puts the files where they were, if the work directory is the same, since a runtime may remember paths.
func (t *taking) unpack(ctx context.Context, dir string) error {
	if was, is := t.Environment.Provider, t.Report.Environment.Provider; was != is {
		return fmt.Errorf("the handover was left by the provider %s, and this target's is %s", was, is)
	}
	args := []string{"--extract", "--same-permissions", "--keep-old-files", "--file", filepath.Join(dir, archiveFile), "--directory", t.Work.Dir}
	if t.UID != os.Getuid() {
		args = append(args, "--no-same-owner")
	}
	if err := tar(ctx, args...); err != nil || t.Work.Dir == t.WorkDir {
		return err
	}
	t.eachPath(func(path *string, _ int) { *path = t.Work.Dir + strings.TrimPrefix(*path, t.WorkDir) })
	for _, b := range t.Sandboxes {
		if err := relocate(ctx, b); err != nil {
			return fmt.Errorf("these sandboxes need the paths that they had (%w); add --work-dir %s", err, filepath.Dir(t.WorkDir))
		}
	}
	return nil
}

func relocate(ctx context.Context, b sandbox.Stored) error {
	journal, err := helper.OpenStored(b.Allocation.StateDir)
	if err != nil {
		return err
	}
	if err := journal.Relocate(ctx, b.Allocation, b.Spec.Image); err != nil {
		return err
	}
	obstacle, err := journal.Obstacle()
	if obstacle != "" {
		return errors.New(obstacle)
	}
	return err
}

// unsuitable says why this host's CPU may not be able to run the guests. An emulator brings its own.
func (t *taking) unsuitable() string {
	was, is := t.Environment.Virtualization, t.Report.Environment.Virtualization
	switch lost := without(t.CPUFeatures, cpuFeatures()); {
	case len(lost) > 0 && was != reports.Emulated:
		return "this host's CPU lacks " + strings.Join(lost, ", ") + ", which the guest had"
	case (was == reports.Emulated) != (is == reports.Emulated):
		return fmt.Sprintf("the guest's virtualization was %s, and here it is %s", was, is)
	}
	return ""
}

func (t *taking) resume(ctx context.Context, b *sandbox.Sandbox) error {
	old, err := b.Resume(ctx)
	why := t.unsuitable()
	if why != "" && sandbox.Refused(err) {
		if err := b.ExpectNoCompute(ctx); err != nil {
			return err
		}
		return runner.Undecidedf(runner.Host, "%s; the restore was refused before the guest ran, as it should be: %s", why, runner.Observed(err).Error())
	}
	var fresh runner.Timing
	if err == nil {
		rewrite := func(ctx context.Context) error { return b.Work(ctx, challenge.Step{Fraction: 1}) }
		wake := func(ctx context.Context) (err error) {
			fresh, err = b.Resume(ctx)
			return err
		}
		err = runner.Sequence(ctx, b.Verify, b.Consume, rewrite, b.Write, b.Sleep, wake, b.Consume, b.Verify)
	}
	switch {
	case err != nil && why != "":
		return runner.Failf("a refusal, or a guest that works", "%s; it was restored all the same, and then: %w", why, err)
	case err != nil:
		return err
	}
	t.old, t.fresh = append(t.old, old.Took), append(t.fresh, fresh.Took)
	return b.Close(ctx)
}

// judgeFirstAnswer holds the quickest old snapshot against the slowest fresh one, so that one
// disturbed sample cannot fail it.
func (t *taking) judgeFirstAnswer(_ context.Context, r *runner.Result) error {
	old, fresh := slices.Min(t.old), slices.Max(t.fresh)
	r.Measure("old", float64(reports.MillisOf(old)), reports.UnitMillis)
	r.Measure("fresh", float64(reports.MillisOf(fresh)), reports.UnitMillis)
	if limit := 2*fresh + time.Second; old > limit {
		return runner.Failf(fmt.Sprintf("a first answer within %s, since a fresh snapshot takes %s", limit.Round(time.Millisecond), fresh.Round(time.Millisecond)),
			"at the age of %s it took %s", units.HumanDuration(time.Since(t.LeftAt)), old.Round(time.Millisecond))
	}
	return nil
}
