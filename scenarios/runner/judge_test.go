package runner

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/reports"
)

// fate is what a generated check does when it is reached.
type fate string

const (
	passes    fate = "passes"
	fails     fate = "fails"
	losesData fate = "loses data on the way"
	hostFault fate = "meets a fault of the host"
	inapt     fate = "does not apply"
	forgotten fate = "is forgotten"
	// The scenario returns at once, with or without an error, or the run is interrupted.
	quits     fate = "quits"
	aborts    fate = "aborts"
	interrupt fate = "is interrupted"
)

// fateGen mostly passes, or no generated run would.
var fateGen = rapid.SampledFrom(append(slices.Repeat([]fate{passes}, 24), fails, fails, fails, losesData, hostFault, inapt, forgotten, quits, aborts, interrupt))

// script is one generated check, or one case of a family.
type script struct {
	check    *Check
	caseName string
	name     string
	fate     fate
	// givesUp returns the check's error from the scenario.
	givesUp, waived bool
}

type world struct {
	catalog Catalog
	scripts []*script
	opts    Options
	stop    context.CancelFunc
	// reached holds the checks whose bodies ran.
	reached map[string]bool
	mu      sync.Mutex
}

func drawWorld(t *rapid.T) *world {
	w := &world{reached: map[string]bool{}, opts: Options{Profile: Profiles[0], Repeat: rapid.IntRange(1, 2).Draw(t, "repeat")}}
	w.opts.Jobs = rapid.IntRange(1, 4).Draw(t, "--jobs")
	for i := range rapid.IntRange(1, 3).Draw(t, "scenarios") {
		sc, first := &Scenario{Name: fmt.Sprint("s", i), From: Quick}, len(w.scripts)
		sc.Beside, sc.Takes[0] = Company(rapid.IntRange(0, int(Itself)).Draw(t, "company")), rapid.IntRange(0, 60).Draw(t, "seconds")
		for j := range rapid.IntRange(1, 3).Draw(t, "checks") {
			cases := rapid.SampledFrom([][]string{{""}, {""}, {"x"}, {"x", "xy", "y/z"}}).Draw(t, "cases")
			check := &Check{Name: fmt.Sprint("c", j), Family: cases[0] != "", Always: cases[0] == "" && rapid.Bool().Draw(t, "always")}
			sc.Checks = append(sc.Checks, check)
			family := rapid.IntRange(0, 3).Draw(t, "family waiver") == 0
			if family {
				w.waive(sc.Name + "/" + check.Name)
			}
			for _, name := range cases {
				s := &script{check: check, caseName: name, name: path.Join(sc.Name, check.Name, name), fate: fateGen.Draw(t, "fate")}
				if s.givesUp, s.waived = rapid.Bool().Draw(t, "gives up"), family || rapid.Bool().Draw(t, "waiver"); s.waived && !family {
					w.waive(s.name)
				}
				w.scripts = append(w.scripts, s)
			}
		}
		sc.Run, w.catalog = w.play(w.scripts[first:], rapid.Bool().Draw(t, "holds a sandbox")), append(w.catalog, sc)
	}
	if rapid.IntRange(0, 3).Draw(t, "--check") == 0 {
		s := rapid.SampledFrom(w.scripts).Draw(t, "asked")
		w.opts.Check = rapid.SampledFrom([]string{s.name, strings.TrimSuffix(s.name, "/"+s.caseName)}).Draw(t, "name")
	}
	w.opts.Keep = rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "--keep")
	return w
}

func (w *world) waive(name string) {
	w.opts.Target.Waivers = append(w.opts.Target.Waivers, waiving(name).Target.Waivers...)
}

func (w *world) play(scripts []*script, holds bool) func(context.Context, *Session) error {
	errs := map[fate]error{fails: Failf("x", "y"), losesData: Verifying.Failf("x", "y"), hostFault: providers.ErrHost, inapt: NotApplicable("no")}
	return func(ctx context.Context, s *Session) error {
		if holds {
			s.Hold("", func(context.Context) error { return nil })
		}
		for _, c := range scripts {
			for _, sibling := range scripts { // A family's cases become known only when it is reached.
				if sibling.check == c.check && c.check.Family {
					s.Cases(c.check, sibling.caseName)
				}
			}
			switch {
			case c.fate == forgotten || !s.Wants(c.check, c.caseName):
				continue
			case c.fate == quits:
				return nil
			case c.fate == aborts:
				return errors.New("aborted")
			case c.fate == interrupt:
				w.stop()
			}
			err := s.Case(ctx, c.check, c.caseName, func(context.Context, *Result) error {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.reached[c.name] = true
				return errs[c.fate]
			})
			if err != nil && c.givesUp {
				return err
			}
		}
		return nil
	}
}

// wanted is the property's own account of what the options ask for.
func (w *world) wanted(s *script) bool {
	asked := w.opts.Check
	return asked == "" || s.name == asked || strings.HasPrefix(s.name, asked+"/") || s.check.Always && s.name[:2] == asked[:2]
}

// verdict runs the world whole or in shards, one of which may be lost, and judges what was saved.
func (w *world) verdict(t *rapid.T, dir string) (verdict reports.Verdict, lostShard bool) {
	chosen, err := w.catalog.Select(w.opts)
	if err != nil {
		t.Fatal(err)
	}
	count := rapid.IntRange(0, 3).Draw(t, "shards")
	var saved []*reports.Report
	for index := min(1, count); index <= count; index++ {
		if index > 1 && rapid.IntRange(0, 7).Draw(t, "lose the shard") == 0 {
			lostShard = true
			continue
		}
		opts := w.opts
		opts.Shard, opts.Out, opts.WorkDir = reports.Shard{Index: index, Count: count}, filepath.Join(dir, fmt.Sprint("out", index)), filepath.Join(dir, "work")
		ctx, stop := context.WithCancel(context.Background())
		w.stop = stop
		live, err := Run(ctx, opts, chosen...)
		stop()
		loaded, loadErr := reports.Load(opts.Out)
		if err != nil || loadErr != nil || loaded.Verdict != live.Verdict {
			t.Fatalf("the saved report differs from the run: %v, %v", err, loadErr)
		}
		saved = append(saved, loaded)
	}
	whole := saved[0]
	if count > 0 {
		if whole, err = reports.Merge(saved); err != nil {
			t.Fatal(err)
		}
	}
	if whole.Verdict == reports.Pass { // No result can be taken out of a pass.
		sc := &whole.Scenarios[rapid.IntRange(0, len(whole.Scenarios)-1).Draw(t, "scenario to cut")]
		if sc.Checks = sc.Checks[1:]; whole.Judge() == reports.Pass {
			t.Fatalf("it still passes without the first check of %s", sc.Name)
		}
		return reports.Pass, lostShard
	}
	return whole.Verdict, lostShard
}

func TestARunPassesExactlyWhenEveryPlannedCheckAllowsIt(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	verdicts := map[reports.Verdict]int{}
	rapid.Check(t, func(rt *rapid.T) {
		w := drawWorld(rt)
		verdict, lostShard := w.verdict(rt, t.TempDir())
		verdicts[verdict]++
		allowed, passed, blameworthy, blocked := !lostShard, false, false, false
		for _, s := range w.scripts {
			if !w.wanted(s) {
				continue
			}
			excused := s.fate == fails && s.waived
			ok := s.fate == passes || s.fate == inapt || excused
			if verdict == reports.Pass && (!ok || !w.reached[s.name]) {
				rt.Fatalf("the run passed, although %s %s (reached: %t)", s.name, s.fate, w.reached[s.name])
			}
			allowed, passed = allowed && ok, passed || s.fate == passes
			blameworthy = blameworthy || w.reached[s.name] && (s.fate == losesData || s.fate == fails && !excused)
			blocked = blocked || excused && s.givesUp && s.check.Always
		}
		if (verdict == reports.Fail) != blameworthy {
			rt.Fatalf("the verdict is %s; the target is to blame: %t", verdict, blameworthy)
		}
		if allowed && passed && !blocked && verdict != reports.Pass {
			rt.Fatalf("the verdict is %s, although every check allows a pass", verdict)
		}
	})
	if len(verdicts) != 3 {
		t.Errorf("the generated runs gave only %v", verdicts)
	}
}
