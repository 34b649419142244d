package snapshot

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

const untouchedInRecordings = 240 << 20

// recording reads the footprints of a real chain.
func recording(t *testing.T, name string) (history []footprint) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		in, f := strings.NewReader(line), footprint{programs: map[string]program{}}
		if _, err := fmt.Fscan(in, &f.disk, &f.snapshot, &f.processes); err != nil {
			t.Fatal(err)
		}
		for in.Len() > 1 {
			var name string
			var p program
			if _, err := fmt.Fscan(in, &name, &p.memory, &p.descriptors, &p.threads, &p.mappings); err != nil {
				t.Fatal(err)
			}
			f.programs[name] = p
		}
		history = append(history, f)
	}
	return history
}

func examine(name string, history []footprint) findings {
	return resources[slices.IndexFunc(resources, func(res resource) bool { return res.name == name })].examine(history, untouchedInRecordings)
}

func changed(history []footprint, change func(cycle int, f *footprint)) []footprint {
	history = slices.Clone(history)
	for i := range history {
		history[i].programs = maps.Clone(history[i].programs)
		change(i, &history[i])
	}
	return history
}

// hold adds to a program's holdings. Without a name, it takes the first.
func (f *footprint) hold(name string, more program) {
	if name == "" {
		name = slices.Min(slices.Collect(maps.Keys(f.programs)))
	}
	p := f.programs[name]
	f.programs[name] = program{p.memory + more.memory, p.descriptors + more.descriptors, p.threads + more.threads, p.mappings + more.mappings}
}

func TestASoundRuntimeLeaksAtNoLengthOfChain(t *testing.T) {
	history := recording(t, "qemu")
	for _, res := range resources {
		for n := minTrendCycles; n <= len(history); n++ {
			if found := examine(res.name, history[:n]); found.leak != "" || !(found.ruledOut >= res.tolerance && found.ruledOut < untouchedInRecordings) {
				t.Errorf("%s in %d cycles: %+v", res.name, n, found)
			}
		}
	}
}

func TestLeaksOfRealSizesShowInThirtyCyclesOrMore(t *testing.T) {
	for name, leak := range map[string]func(int, *footprint){
		"disk":        func(i int, f *footprint) { f.disk += int64(i) * 192 << 10 },
		"snapshot":    func(i int, f *footprint) { f.snapshot += int64(i) * 256 << 10 },
		"processes":   func(i int, f *footprint) { f.processes += int64(i / 5) },
		"descriptors": func(i int, f *footprint) { f.hold("", program{descriptors: int64(i / 3)}) },
		"memory":      func(i int, f *footprint) { f.hold("", program{memory: int64(i) << 20}) },
		"threads":     func(i int, f *footprint) { f.hold("", program{threads: int64(i)}) },
		"mappings":    func(i int, f *footprint) { f.hold("", program{mappings: int64(i)}) },
	} {
		history := changed(recording(t, "qemu"), leak)
		for n := 30; n <= len(history); n++ {
			if found := examine(name, history[:n]); !strings.HasPrefix(found.leak, name) {
				t.Errorf("%s in %d cycles: %+v", name, n, found)
			}
		}
	}
}

func TestGVisorsMemoryLeaks(t *testing.T) {
	if found := examine("memory", recording(t, "gvisor")); !strings.Contains(found.leak, "a cycle") {
		t.Errorf("%+v", found)
	}
}

// The noise is gVisor's, which is by far the worst, in stretches of three cycles so that it stays correlated.
func TestNoiseAStepAndWarmingUpAreNoLeakAndHideNone(t *testing.T) {
	var noise []int64
	memory := resource{ofProgram: func(p program) int64 { return p.memory }}.values(recording(t, "gvisor"))[whole]
	for i, perCycle := 0, int64(slopeOf(memory).estimate); i < len(memory); i++ {
		noise = append(noise, memory[i]-int64(i)*perCycle)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		n, from := 20+rng.IntN(200), 0
		stepAt := rng.IntN(n)
		history := make([]footprint, n)
		for i := range history {
			if from++; i%3 == 0 {
				from = rng.IntN(len(noise) - 3)
			}
			held := noise[from] + int64(min(i, n/4))*40<<20/int64(n/4)
			if i >= stepAt {
				held += 10 << 20
			}
			history[i].programs = map[string]program{"runtime": {memory: held}}
		}
		if found := examine("memory", history); found.leak != "" {
			t.Errorf("with a step at %d: %s", stepAt, found.leak)
		}
		history = changed(history, func(i int, f *footprint) { f.hold("side", program{memory: int64(i) << 20}) })
		if found := examine("memory", history); !strings.HasPrefix(found.leak, "memory of side grew by 1 MiB a cycle") {
			t.Errorf("with a side process: %+v", found)
		}
	}
}

func TestOneMoreProcessMayHoldItsShare(t *testing.T) {
	for processes, leaks := range map[int64]bool{7: true, 8: false} {
		first := footprint{processes: 7, programs: map[string]program{"runsc": {descriptors: 217}}}
		last := footprint{processes: processes, programs: map[string]program{"runsc": {descriptors: 247}}}
		if found := examine("descriptors", []footprint{first, first, last}); (found.leak != "") != leaks {
			t.Errorf("with %d processes: %+v", processes, found)
		}
	}
}

func TestAnEarlyDipIsNoLeak(t *testing.T) {
	for n := 6; n < 40; n++ {
		for dips := 1; dips < n/3; dips++ {
			history := slices.Repeat([]footprint{{processes: 8, programs: map[string]program{"runsc": {descriptors: 248}}}}, n)
			for i := range dips {
				history[1+i] = footprint{processes: 7, programs: map[string]program{"runsc": {descriptors: 218}}}
			}
			if found := examine("descriptors", history); found.leak != "" {
				t.Errorf("%d dips in %d cycles: %s", dips, n, found.leak)
			}
		}
	}
}

func TestAPassRulesOutNoLeakThatIsThere(t *testing.T) {
	history := changed(recording(t, "gvisor"), func(i int, f *footprint) { f.hold("", program{memory: int64(i) << 20}) })
	for n := minTrendCycles; n <= len(history); n++ {
		if found := examine("memory", history[:n]); found.leak == "" && found.ruledOut < 1<<20 {
			t.Errorf("in %d cycles: %+v", n, found)
		}
	}
}

func TestNoGrowthInWhatCannotBeSeenIsNoPass(t *testing.T) {
	seen, hidden := footprint{processes: 1}, footprint{processes: 1, hidden: make([]audit.Process, 1)}
	for _, c := range []struct {
		each  footprint
		blind []string
	}{
		{seen, nil}, {hidden, []string{"descriptors", "mappings"}},
		{footprint{}, []string{"processes", "descriptors", "memory", "threads", "mappings"}},
	} {
		var blind []string
		s := &series{Sandbox: new(sandbox.Sandbox), history: []footprint{c.each, c.each, c.each}}
		for _, res := range resources {
			if runner.VerdictOf(s.judgeGrowth(t.Context(), new(runner.Result), res)) == reports.Inconclusive {
				blind = append(blind, res.name)
			}
		}
		if !slices.Equal(blind, c.blind) {
			t.Errorf("%+v: inconclusive are %q, want %q", c.each, blind, c.blind)
		}
	}
}

func TestAContestConvictsOnlyASteadyLoser(t *testing.T) {
	for pattern, want := range map[string]reports.Verdict{
		"L": reports.Fail, "wLLLLL": reports.Fail, "w": reports.Pass, "LLwwww": reports.Pass, "Lw": reports.Inconclusive,
	} {
		for _, c := range []contest{step, drift, idling, working} {
			s, _ := c.play(func(n int) (bool, error) { return pattern[n%len(pattern)] == 'L', nil })
			if got := runner.VerdictOf(c.judge(new(runner.Result), s, "", "")); got != want {
				t.Errorf("%+v with the turns %s: %s after %s, want %s", c, pattern, got, s, want)
			}
		}
	}
}
