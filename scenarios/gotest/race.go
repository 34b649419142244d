package gotest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
)

// RaceOptions say whose races to look for.
type RaceOptions struct {
	// Target and Set are as in Options.
	Target string
	Set    []string
	// StandIn puts a fast stand-in in the place of runsc or msb. Its guests run no commands.
	StandIn bool
	// Actions are drawn among the other moves, and so also run while calls are held. Invariants are
	// checked each time that the sandbox has come to rest.
	Actions, Invariants map[string]overlap.Func
	// Schedules is the folder in which Race saves a failure, and from which Replay reads.
	// It defaults to testdata/schedules.
	Schedules string
}

func (o RaceOptions) schedules() string {
	return cmp.Or(o.Schedules, filepath.Join("testdata", "schedules"))
}

// Race overlaps, holds and kills the calls of the target's helper, as `wakeproof race --target` does.
// It is a rapid.Check, and so heeds rapid's flags. A failure is shrunk, printed and saved for Replay.
// The test also fails if the checks reached too little to mean anything.
func Race(t *testing.T, o RaceOptions) {
	t.Helper()
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	ctx, helper := o.open(t)
	search, shrinkFor := helper.NewSearch(), rapidFlag[time.Duration]("shrinktime")
	var trouble error
	var saved string
	rapid.Check(t, func(rt *rapid.T) {
		var failure *overlap.Result
		if trouble == nil {
			failure, trouble = search.Check(ctx, rt, shrinkFor)
		}
		if failure == nil {
			return
		}
		if saved == "" {
			saved = o.save(t, *failure)
		}
		rt.Fatalf("%v\n\n%s\nThe schedule is in %s.", reports.Safe(failure.Violation.Error()), failure.Explain(), saved)
	})
	t.Logf("%d schedules\n%s", search.Schedules, search.Coverage)
	if trouble != nil {
		t.Fatalf("inconclusive: %s", reports.Safe(trouble.Error()))
	}
	if doubt := search.Doubt(); doubt != nil {
		t.Fatalf("inconclusive: %s; raise -rapid.checks", reports.Safe(doubt.Error()))
	}
}

func rapidFlag[T any](name string) T {
	return flag.Lookup("rapid." + name).Value.(flag.Getter).Get().(T)
}

// save names a schedule after its content, so that it replaces no other. Under -rapid.nofailfile it
// goes to the test's ArtifactDir.
func (o RaceOptions) save(t *testing.T, failure overlap.Result) string {
	dir := o.schedules()
	if rapidFlag[bool]("nofailfile") {
		dir = t.ArtifactDir()
	}
	path := filepath.Join(dir, failure.Schedule.FileName())
	if err := errors.Join(os.MkdirAll(dir, 0o755), failure.Schedule.Save(path)); err != nil {
		t.Errorf("saving the schedule: %v", err)
	}
	return path
}

// Replay runs each saved schedule as a subtest, which fails if the helper breaks a rule in it. A move
// that no longer comes to its point is only logged, since a cure often removes the point.
func Replay(t *testing.T, o RaceOptions) {
	t.Helper()
	files, _ := os.ReadDir(o.schedules())
	var names []string
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".json" {
			names = append(names, file.Name())
		}
	}
	if len(names) == 0 {
		t.Skipf("there are no schedules in %s", o.schedules())
	}
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	ctx, helper := o.open(t)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			schedule, err := overlap.Load(filepath.Join(o.schedules(), name))
			if err != nil {
				t.Fatal(reports.Safe(err.Error()))
			}
			result, err := helper.Replay(ctx, schedule)
			switch {
			case result.Violation != nil:
				t.Fatalf("\n%s", result.Explain())
			case err != nil:
				t.Fatalf("inconclusive: %s", reports.Safe(err.Error()))
			case result.Stuck:
				t.Fatal("inconclusive: an attempt waits for an operator, and as_operator did not settle it")
			}
			for _, m := range result.Missed {
				if m.Do == overlap.Act && o.Actions[m.Action] == nil {
					t.Errorf("the schedule needs the action %q", m.Action)
				}
				t.Logf("this move did not apply, or did not come to its point: %s", reports.Safe(m.String()))
			}
		})
	}
}

// open prepares the helper until the end of the test.
func (o RaceOptions) open(t *testing.T) (context.Context, *overlap.Target) {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(reports.Safe(err.Error()))
		}
	}
	closing := func(closeIt func() error) {
		t.Cleanup(func() {
			if err := closeIt(); err != nil {
				t.Errorf("cleaning up: %s", reports.Safe(err.Error()))
			}
		})
	}
	ctx, cancel := beforeTimeout(t)
	t.Cleanup(cancel)
	loaded, err := target.Load(cmp.Or(o.Target, "qemu"), o.Set)
	must(errors.Join(err, preventCaching(), usePrograms()))
	run, err := workdir.Open("")
	must(err)
	closing(func() error { return run.Close(context.WithoutCancel(ctx)) })
	helper, err := overlap.Open(ctx, loaded, run, o.StandIn)
	must(err)
	closing(func() error { return errors.Join(run.KillAllocations(ctx), helper.Install.Close()) })

	survey, err := helper.Survey(ctx)
	if must(err); survey.Violation != nil {
		t.Fatalf("the helper fails even undisturbed:\n%s", survey.Explain())
	}
	helper.Own = overlap.Own{Actions: o.Actions, Invariants: o.Invariants}
	return ctx, helper
}
