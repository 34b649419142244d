package reports

import (
	"math"
	"slices"
	"sort"

	"github.com/montanaflynn/stats"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mathext"
)

// Risk is the chance that one bound of a percentile is wrong: each holds at 95% confidence.
const Risk = 0.05

// Distribution is a sample in ascending order. Its bounds are order statistics, so they assume
// nothing about its shape.
type Distribution []float64

// NewDistribution sorts a copy of the values.
func NewDistribution[T ~float64](values []T) Distribution {
	d := make(Distribution, len(values))
	for i, v := range values {
		d[i] = float64(v)
	}
	slices.Sort(d)
	return d
}

// Percentile estimates the p-th percentile, for p between 0 and 100. It is NaN for no samples.
func (d Distribution) Percentile(p float64) float64 {
	estimate, _ := stats.Percentile(stats.Float64Data(d), p)
	return estimate
}

// Upper returns a value that the true p-th percentile exceeds with a chance of at most risk, or
// +Inf if the samples are too few to give one.
func (d Distribution) Upper(p, risk float64) float64 {
	if i := upperIndex(len(d), p, risk); i < len(d) {
		return d[i]
	}
	return math.Inf(1)
}

// Lower is the counterpart of Upper, and -Inf if the samples are too few.
func (d Distribution) Lower(p, risk float64) float64 {
	if i := len(d) - 1 - upperIndex(len(d), 100-p, risk); i >= 0 {
		return d[i]
	}
	return math.Inf(-1)
}

// upperIndex finds the first i for which it is unlikely that i+1 or more of n samples fall below
// the percentile. That binomial tail is the incomplete beta function.
func upperIndex(n int, p, risk float64) int {
	return sort.Search(n, func(i int) bool { return mathext.RegIncBeta(float64(i+1), float64(n-i), p/100) <= risk })
}

// SamplesNeeded is the fewest samples that can bound the p-th percentile from above.
func SamplesNeeded(p, risk float64) int { return int(math.Ceil(math.Log(risk) / math.Log(p/100))) }

// Resolution is the shortest time, in ms, that a sample can tell from none.
const Resolution = 0.001

// binEdges divides a range into bins of equal ratio, so that one slow outlier does not squeeze
// all the other samples into one bin.
func binEdges(low, high float64, bins int) []float64 {
	low, high = max(low, Resolution), max(high, Resolution)
	if low == high {
		bins = 1
	}
	return floats.LogSpan(make([]float64, bins+1), low, high)
}

// histogram counts the samples in each bin. The outer bins take in whatever lies beyond them.
func (d Distribution) histogram(edges []float64) []int {
	counts := make([]int, len(edges)-1)
	for _, v := range d {
		counts[sort.SearchFloat64s(edges[1:len(counts)], v)]++
	}
	return counts
}
