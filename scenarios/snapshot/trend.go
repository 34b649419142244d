package snapshot

import (
	"math"
	"slices"
)

const (
	// maxPoints keeps the pairs few, however long the chain. Neighbours also share their noise.
	maxPoints = 40
	// sigmas is the width of a slope's bounds. Independent noise would cross each once in 30,000 runs.
	sigmas = 4
)

// slope is a rise per cycle, with its bounds. They are infinite if the points are too few.
type slope struct{ low, estimate, high float64 }

// slopeOf is the median of the slopes between all pairs of points (Theil and Sen), which a few wild
// ones do not move. Its bounds are those of Kendall's rank test. It needs two values.
func slopeOf(values []int64) slope {
	width := (len(values) + maxPoints - 1) / maxPoints
	var points []int64
	for block := range slices.Chunk(values[len(values)%width:], width) {
		points = append(points, median(block))
	}
	var slopes []float64
	for j := range points {
		for i := range j {
			slopes = append(slopes, float64(points[j]-points[i])/float64((j-i)*width))
		}
	}
	slices.Sort(slopes)
	s, n := slope{low: math.Inf(-1), estimate: median(slopes), high: math.Inf(1)}, float64(len(points))
	if outside := int(math.Floor((float64(len(slopes)) - sigmas*math.Sqrt(n*(n-1)*(2*n+5)/18)) / 2)); outside >= 0 {
		s.low, s.high = slopes[outside], slopes[len(slopes)-1-outside]
	}
	return s
}

// median is the lower of the middle two, because noise mostly adds.
func median[T ~int64 | ~float64](values []T) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

// warm leaves out the first quarter of a series, in which caches and pools still fill.
func warm(values []int64) []int64 { return values[len(values)/4:] }

// keepsRising tells a leak from a single step, and from growth that levels off: it shows in both
// halves of the series.
func keepsRising(values []int64, tolerance float64) bool {
	half := len(values) / 2
	return slopeOf(values).low > tolerance && min(slopeOf(values[:half]).estimate, slopeOf(values[half:]).estimate) > tolerance/2
}

// floorRise compares the lowest of the last third with the middle one of the first, which in a steady
// rise are span cycles apart. Neither a late peak, such as a helper that has not exited yet, nor an
// early dip, such as a guest between two children, is then a rise.
func floorRise(values []int64) (rise int64, span int) {
	n := max(len(values)/3, 1)
	return slices.Min(values[len(values)-n:]) - slices.Sorted(slices.Values(values[:n]))[n/2], len(values) - n - n/2
}
