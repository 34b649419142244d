package race

import (
	"flag"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
)

var (
	seeds    = flag.Int("seeds", 1, "seeds with which each planted race must be found")
	explored = flag.Int("schedules", 400, "schedules to explore with nothing planted")
	replays  = flag.Int("replays", 10, "times that each shrunk schedule must fail alike")
)

func newModel(t testing.TB, server *postgres.Server) *Model {
	t.Helper()
	model, err := NewModel(t.Context(), server, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = model.Close(t.Context()) })
	return model
}

func replay(t *testing.T, model *Model, s Schedule) Result {
	t.Helper()
	result, err := model.Replay(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestExploration(t *testing.T) {
	summary, err := Explore(t.Context(), pgtest.Server(t), Options{Seed: 1, Schedules: *explored})
	if err != nil {
		t.Fatal(err)
	}
	if f := summary.Failure; f != nil {
		t.Fatalf("%s\nSave this under testdata/schedules:\n%s", f.Explain(), f.Schedule.encode())
	}
	t.Logf("%d schedules, %d moves in %s\n%s", summary.Schedules, summary.Steps, summary.Elapsed, summary.Coverage)
	for _, category := range Categories {
		if missed := summary.Coverage.Missed(category); len(missed) > 0 && *explored >= 400 {
			t.Errorf("%s never reached: %v", category, missed)
		}
	}
}

func TestPlantedRacesAreFoundShrunkAndReplayed(t *testing.T) {
	server := pgtest.Server(t)
	model := newModel(t, server)
	for _, plant := range Plants {
		t.Run(plant.Name, func(t *testing.T) {
			for seed := 1; seed <= *seeds; seed++ {
				// The bound is in schedules, so that a busy host changes nothing.
				summary, err := Explore(t.Context(), server, Options{Seed: uint64(seed), Schedules: 1500, Plant: plant.Name})
				if err != nil || summary.Failure == nil {
					t.Errorf("seed %d: not found in %d schedules: %v", seed, summary.Schedules, err)
					continue
				}
				found := summary.Failure
				t.Logf("seed %d: invariant %d after %d schedules, %d moves, %.1f s; shrunk to %d actions and faults",
					seed, found.Schedule.Breaks, summary.Schedules, summary.Steps, summary.Elapsed.Seconds(), found.Schedule.Length())
				if found.Schedule.Length() > 12 {
					t.Errorf("seed %d: too long:\n%s", seed, found.Explain())
				}
				path, err := found.Save(t.TempDir())
				if err != nil {
					t.Fatal(err)
				}
				saved, err := Load(path)
				if err != nil {
					t.Fatal(err)
				}
				for range *replays {
					if again := replay(t, model, saved); !reflect.DeepEqual(again.History, found.History) {
						t.Fatalf("seed %d: a replay went otherwise:\n%s\nwant:\n%s", seed, again.Explain(), found.Explain())
					}
				}
				saved.Plant = ""
				if cured := replay(t, model, saved); cured.Violation != nil {
					t.Errorf("seed %d: it fails without the plant too:\n%s", seed, cured.Explain())
				}
			}
		})
	}
}

func TestKeptSchedules(t *testing.T) {
	model := newModel(t, pgtest.Server(t))
	paths, _ := filepath.Glob("testdata/schedules/*.json")
	if len(paths) == 0 {
		t.Fatal("there are no schedules")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s, err := Load(path)
			if err != nil {
				t.Fatal(err)
			}
			result := replay(t, model, s)
			if result.Violation != nil {
				t.Error(result.Explain())
			}
			if len(result.Missed) > 0 {
				t.Errorf("it no longer goes where it went, so it guards nothing: %q\n%s", result.Missed, result.Explain())
			}
		})
	}
}

func TestAScheduleReplaysAsItWasDrawn(t *testing.T) {
	model := newModel(t, pgtest.Server(t))
	for seed := range uint64(30) {
		drawn, err := model.generate(t.Context(), seed, "")
		if err != nil {
			t.Fatal(err)
		}
		again := replay(t, model, drawn.Schedule)
		if !reflect.DeepEqual(facts(again), facts(drawn)) || len(again.Missed) > 0 {
			t.Fatalf("seed %d missed %q:\n%s\nwant:\n%s", seed, again.Missed, again.Explain(), drawn.Explain())
		}
	}
}

// facts leaves out the moves, of which only a replay lists all.
func facts(r Result) history.History {
	return slices.DeleteFunc(r.History, func(e history.Event) bool { return strings.HasPrefix(describe(e), movePrefix) })
}

func TestCellsOfTheCrashMatrixReachTheirPoints(t *testing.T) {
	model := newModel(t, pgtest.Server(t))
	for op, steps := range map[Verb][]string{
		Create:  {"commit:created", "helper:create:boot", "commit:initialized"},
		Suspend: {"commit:quiescing", "helper:suspend:receipt", "commit:suspended"},
		Resume:  {"helper:resume:dispatch", "commit:consumed", "call:activate"},
		Stop:    {"helper:kill:remove"},
		Delete:  {"commit:deleting", "helper:kill:settle"},
	} {
		for _, step := range steps {
			faults := []crash.Fault{crash.KillServer}
			if strings.HasPrefix(step, "helper:") {
				faults = append(faults, crash.KillHelper, crash.KillBoth, crash.LoseReply)
			}
			for _, fault := range faults {
				for _, after := range []bool{false, true} {
					s := Crash(op, Point{Step: step, After: after}, fault)
					if result := replay(t, model, s); result.Violation != nil || len(result.Missed) > 0 {
						t.Errorf("%s: missed %q\n%s", s.Note, result.Missed, result.Explain())
					}
				}
			}
		}
	}
}

func BenchmarkMoves(b *testing.B) {
	summary, err := Explore(b.Context(), pgtest.Server(b), Options{Seed: 1, Schedules: b.N})
	if err != nil || summary.Failure != nil {
		b.Fatal(err, summary.Failure)
	}
	b.ReportMetric(float64(summary.Steps)/summary.Elapsed.Seconds(), "moves/s")
	b.ReportMetric(float64(summary.Schedules)/summary.Elapsed.Seconds(), "schedules/s")
	b.ReportMetric(0, "ns/op")
}
