package gates

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/perf/benchmath"

	"github.com/wakeproof/wakeproof/reports"
)

var (
	recording = flag.String("recording", "testdata/qemu.txt", "the bench.txt of a real `wakeproof bench` to simulate on")
	trials    = flag.Int("trials", 400, "comparisons to simulate for each case")
)

// comparedMetrics are those that `wakeproof compare` gates, as bench.txt names them.
var comparedMetrics = []string{"Create", "Suspend", "Resume", "ResumeRead"}

func recorded(t *testing.T) map[string][]reports.Millis {
	t.Helper()
	file, err := os.Open(*recording)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	samples := map[string][]reports.Millis{}
	for reader := benchfmt.NewReader(file, *recording); reader.Scan(); {
		if result, ok := reader.Result().(*benchfmt.Result); ok {
			seconds, _ := result.Value("sec/op")
			samples[string(result.Name.Base())] = append(samples[string(result.Name.Base())], reports.Millis(1000*seconds))
		}
	}
	maps.DeleteFunc(samples, func(metric string, _ []reports.Millis) bool { return !slices.Contains(comparedMetrics, metric) })
	cycles := len(samples["Resume"])
	if cycles < 200 || slices.ContainsFunc(slices.Collect(maps.Values(samples)), func(s []reports.Millis) bool { return len(s) != cycles }) {
		t.Fatalf("%s needs at least 200 samples of Resume, and as many of any other metric", *recording)
	}
	return samples
}

type sides struct{ baseline, candidate []reports.Millis }

// interleave makes each pair of two neighbouring cycles of the recording, in random order, as a
// live comparison would. That keeps the host's drift, and the bond between the metrics of a cycle.
func interleave(random *rand.Rand, samples map[string][]reports.Millis) map[string]*sides {
	drawn := map[string]*sides{}
	for metric := range samples {
		drawn[metric] = &sides{}
	}
	for range LastLook {
		cycle, first := random.IntN(len(samples["Resume"])-1), random.IntN(2)
		for metric, s := range drawn {
			pair := samples[metric][cycle:]
			s.baseline, s.candidate = append(s.baseline, pair[first]), append(s.candidate, pair[1-first])
		}
	}
	return drawn
}

// ours samples until there is a verdict, and says how many pairs that took.
func ours(drawn map[string]*sides) (verdict reports.Verdict, pairs int) {
	rules, trials := Rules{Threshold: DefaultThreshold, Metrics: len(comparedMetrics), Limit: LastLook}, map[string]*Trial{}
	for metric := range drawn {
		trials[metric] = rules.Start(metric)
	}
	for verdict = reports.Inconclusive; verdict == reports.Inconclusive && pairs < rules.Limit; pairs++ {
		var verdicts []reports.Verdict
		for metric, s := range drawn {
			trials[metric].Add(s.baseline[pairs], s.candidate[pairs])
			verdicts = append(verdicts, trials[metric].Verdict())
		}
		verdict = Combined(verdicts...)
	}
	return verdict, pairs
}

// mannWhitney is benchstat's rule, with an alarm only when the candidate is the slower.
func mannWhitney(_ *rand.Rand, baseline, candidate reports.Distribution) bool {
	a, b := benchmath.NewSample(baseline, &benchmath.DefaultThresholds), benchmath.NewSample(candidate, &benchmath.DefaultThresholds)
	return candidate.Percentile(50) > baseline.Percentile(50) && benchmath.AssumeNothing.Compare(a, b).P < 0.05
}

// permutation is a one-sided permutation test of means, at 0.01.
func permutation(random *rand.Rand, baseline, candidate reports.Distribution) bool {
	const shuffles, tolerated = 499, 4
	pool := slices.Concat(candidate, baseline)
	sum := func() (total float64) {
		for _, v := range pool[:len(candidate)] {
			total += v
		}
		return total
	}
	observed, reached := sum(), 0
	for i := 0; i < shuffles && reached <= tolerated; i++ {
		random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
		if sum() >= observed {
			reached++
		}
	}
	return reached <= tolerated
}

// TestSimulation prints its table with -v.
func TestSimulation(t *testing.T) {
	samples := recorded(t)
	metrics := slices.Sorted(maps.Keys(samples))
	table := reports.Table{
		Title:  fmt.Sprintf("%d comparisons of each kind, on %d recorded cycles of %s", *trials, len(samples["Resume"]), strings.Join(metrics, ", ")),
		Header: []string{"Candidate", "Passes", "Inconclusive", "Fails", "Median pairs", "Mann-Whitney fails", "Permutation fails"},
	}
	for seed, test := range []struct {
		name string
		// In each trial, a share of the samples of one of these metrics is made slower by a factor.
		metrics       []string
		share, factor float64
		minPass       float64
		minFail       float64
		maxFail       float64
		// maxPairs bounds the median number that a verdict takes.
		maxPairs float64
	}{
		{"the same", metrics, 0, 1, 0.95, 0, 0.01, 200},
		{"one metric 3% slower", metrics, 1, 1.03, 0, 0, 0.01, 250},
		{"one metric 20% slower", metrics, 1, 1.2, 0, 0.99, 1, 60},
		{"one resume in ten takes 3 times as long", []string{"Resume"}, 0.1, 3, 0, 0.99, 1, 350},
	} {
		random := rand.New(rand.NewPCG(uint64(seed), 7))
		verdicts, alarms, taken := map[reports.Verdict]float64{}, [2]float64{}, []float64{}
		for trial := range *trials {
			drawn := interleave(random, samples)
			for i, slowed := 0, drawn[test.metrics[trial%len(test.metrics)]].candidate; i < len(slowed); i++ {
				if random.Float64() < test.share {
					slowed[i] *= reports.Millis(test.factor)
				}
			}
			verdict, pairs := ours(drawn)
			verdicts[verdict]++
			taken = append(taken, float64(pairs))
			// The other rules see the very samples that ours took, and fail if any metric does.
			for i, rule := range []func(*rand.Rand, reports.Distribution, reports.Distribution) bool{mannWhitney, permutation} {
				if slices.ContainsFunc(metrics, func(metric string) bool {
					return rule(random, reports.NewDistribution(drawn[metric].baseline[:pairs]), reports.NewDistribution(drawn[metric].candidate[:pairs]))
				}) {
					alarms[i]++
				}
			}
		}
		n := float64(*trials)
		if pass, fail := verdicts[reports.Pass]/n, verdicts[reports.Fail]/n; pass < test.minPass || fail < test.minFail || fail > test.maxFail {
			t.Errorf("%s: passes %.3f and fails %.3f of the time", test.name, pass, fail)
		}
		median := reports.NewDistribution(taken).Percentile(50)
		if median > test.maxPairs {
			t.Errorf("%s: a verdict takes %g pairs", test.name, median)
		}
		percent := func(count float64) string { return fmt.Sprintf("%.1f%%", 100*count/n) }
		table.Rows = append(table.Rows, []string{
			test.name, percent(verdicts[reports.Pass]), percent(verdicts[reports.Inconclusive]), percent(verdicts[reports.Fail]),
			fmt.Sprint(median), percent(alarms[0]), percent(alarms[1]),
		})
	}
	table.Markdown(t.Output())
}
