package reports

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAPercentileIsBoundedFromExactlyTheStatedCount(t *testing.T) {
	for p, needed := range map[float64]int{50: 5, 95: 59, 99: 299} {
		if got := SamplesNeeded(p, Risk); got != needed {
			t.Errorf("p%g needs %d samples, want %d", p, got, needed)
		}
		if !math.IsInf(make(Distribution, needed-1).Upper(p, Risk), 1) || math.IsInf(make(Distribution, needed).Upper(p, Risk), 1) {
			t.Errorf("the upper bound of p%g does not begin at %d samples", p, needed)
		}
	}
}

func TestBoundsMissAsOftenAsTheySay(t *testing.T) {
	const trials = 4000
	random := rand.New(rand.NewPCG(1, 1))
	for _, p := range []float64{50, 95} {
		truth := -math.Log(1 - p/100)
		var above, below float64
		for range trials {
			values := make([]float64, 120)
			for i := range values {
				values[i] = random.ExpFloat64()
			}
			d := NewDistribution(values)
			if d.Upper(p, Risk) < truth {
				above++
			}
			if d.Lower(p, Risk) > truth {
				below++
			}
		}
		for _, missed := range []float64{above / trials, below / trials} {
			if missed > 0.055 || missed < 0.01 {
				t.Errorf("a bound of p%g missed in %.3f of the trials, want a little under %g", p, missed, Risk)
			}
		}
	}
}
