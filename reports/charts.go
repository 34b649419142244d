package reports

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/aclements/go-moremath/scale"
)

// The plotting area of a chart, in the units of page.html's SVG.
const plotWidth, plotHeight = 300, 140

// maxPoints bounds a curve, and so the page, however many samples there are.
const maxPoints = 200

// chartRow is one latency, with both sides of a comparison in each chart.
type chartRow struct {
	Title  string
	Sides  []string
	Charts []chart
}

type chart struct {
	Title, XLabel  string
	XTicks, YTicks []tick
	Shapes         []shape
}

type tick struct {
	At    string
	Label string
}

// shape is an SVG path. Class picks its style.
type shape struct{ Class, Path string }

// axis maps values to positions from 0 to length.
type axis struct {
	place  func(float64) float64
	ticks  []float64
	length float64
}

func linearAxis(low, high, length float64) axis {
	s := scale.Linear{Min: low, Max: high}
	ticks, _ := s.Ticks(scale.TickOptions{Max: 13})
	// The library steps by 1 or 5. Where that crowds the labels, step by twice as much.
	if len(ticks) > 7 || len(ticks) > 5 && high >= 10_000 {
		step := ticks[1] - ticks[0]
		ticks = slices.DeleteFunc(ticks, func(t float64) bool { return math.Mod(math.Round(t/step), 2) != 0 })
	}
	return axis{s.Map, ticks, length}
}

// timeAxis is logarithmic when a linear one would squeeze most samples into a corner.
func timeAxis(low, high, length float64) axis {
	low, high = max(low, Resolution)/1.03, max(high, Resolution)*1.03
	if high < 10*low {
		return linearAxis(low, high, length)
	}
	s := scale.Log{Min: low, Max: high, Base: 10, Clamp: true}
	ticks, _ := s.Ticks(scale.TickOptions{Max: 7})
	if high < 300*low {
		for _, decade := range slices.Clone(ticks) {
			ticks = append(ticks, 0.3*decade, 3*decade)
		}
		ticks = slices.DeleteFunc(ticks, func(t float64) bool { return t < low || t > high })
	}
	return axis{func(v float64) float64 { return s.Map(max(v, low)) }, ticks, length}
}

// at gives a coordinate. Vertical axes have a negative length, since SVG counts downwards.
func (a axis) at(v float64) string { return fmt.Sprintf("%.1f", a.place(v)*a.length) }

func (a axis) marks(unit string) []tick {
	var marks []tick
	for _, v := range a.ticks {
		if mark := (tick{a.at(v), digits(v) + unit}); !slices.Contains(marks, mark) {
			marks = append(marks, mark)
		}
	}
	return marks
}

func (r *Report) charts() []chartRow {
	const maxRows = 60
	var order []Series
	groups := map[Series][]Latency{}
	for _, l := range r.Latencies {
		key := l.Series
		key.Side = ""
		if len(l.SamplesMS) < SamplesNeeded(50, Risk) || len(groups[key]) == 2 {
			continue
		}
		if groups[key] = append(groups[key], l); len(groups[key]) == 1 {
			order = append(order, key)
		}
	}
	var rows []chartRow
	for _, key := range order[:min(len(order), maxRows)] {
		row := chartRow{Title: r.label(key)}
		sides := make([]plotted, len(groups[key]))
		low, high := math.Inf(1), 0.0
		for i, l := range groups[key] {
			d := NewDistribution(l.SamplesMS)
			sides[i], low, high = plotted{l, d}, min(low, d[0]), max(high, d[len(d)-1])
			if l.Side != "" {
				row.Sides = append(row.Sides, string(l.Side))
			}
		}
		x := timeAxis(low, high, plotWidth)
		row.Charts = []chart{histogramChart(sides, x), cumulativeChart(sides, x), cycleChart(sides, timeAxis(low, high, -plotHeight))}
		rows = append(rows, row)
	}
	return rows
}

type plotted struct {
	Latency
	sorted Distribution
}

func (p plotted) shape(style string, path *strings.Builder) shape {
	return shape{join(" ", style, word(string(p.Side))), path.String()}
}

func histogramChart(sides []plotted, x axis) chart {
	bins := min(40, 4+2*int(math.Sqrt(float64(len(sides[0].sorted)))))
	shares, tallest := make([][]float64, len(sides)), 0.0
	for i, side := range sides {
		shares[i] = make([]float64, bins)
		for _, v := range side.sorted {
			shares[i][max(0, min(bins-1, int(x.place(v)*float64(bins))))] += 100 / float64(len(side.sorted))
		}
		tallest = max(tallest, slices.Max(shares[i]))
	}
	y := linearAxis(0, tallest*1.05, -plotHeight)
	c := chart{Title: "Histogram", XLabel: "ms", XTicks: x.marks(""), YTicks: y.marks("%")}
	width := plotWidth / float64(bins)
	for i, side := range sides {
		var path strings.Builder
		for bin, share := range shares[i] {
			if share > 0 {
				// One sample in thousands must still show: the tail is what a reader looks for.
				fmt.Fprintf(&path, "M%.1f 0V%sh%.1fV0z", float64(bin)*width, y.at(max(share, tallest/80)), width-1)
			}
		}
		c.Shapes = append(c.Shapes, side.shape("area", &path))
	}
	return c
}

func cumulativeChart(sides []plotted, x axis) chart {
	y := axis{func(v float64) float64 { return v / 100 }, []float64{0, 25, 50, 75, 100}, -plotHeight}
	c := chart{Title: "Share at or below", XLabel: "ms", XTicks: x.marks(""), YTicks: y.marks("%")}
	for _, side := range sides {
		var path strings.Builder
		n := len(side.sorted)
		fmt.Fprintf(&path, "M%s 0", x.at(side.sorted[0]))
		points := min(n, maxPoints)
		for i := 1; i <= points; i++ {
			count := i * n / points
			fmt.Fprintf(&path, "H%sV%s", x.at(side.sorted[count-1]), y.at(100*float64(count)/float64(n)))
		}
		c.Shapes = append(c.Shapes, side.shape("curve", &path))
	}
	return c
}

// cycleChart draws samples that would overlap as one dot, which bounds its size and loses no outlier.
func cycleChart(sides []plotted, y axis) chart {
	first, last := math.MaxInt, 0
	for _, side := range sides {
		for i := range side.SamplesMS {
			first, last = min(first, side.sample(i).Cycle), max(last, side.sample(i).Cycle)
		}
	}
	x := linearAxis(float64(first)-0.5, max(float64(first), float64(last))*1.001+0.5, plotWidth)
	x.ticks = slices.DeleteFunc(x.ticks, func(t float64) bool { return t != math.Trunc(t) })
	c := chart{Title: "By cycle (ms)", XLabel: "cycle", XTicks: x.marks(""), YTicks: y.marks("")}
	for _, side := range sides {
		const grid = 3
		snap := func(a axis, v float64) int { return grid * int(math.Round(a.place(v)*a.length/grid)) }
		drawn := map[[2]int]bool{}
		var path strings.Builder
		for i, took := range side.SamplesMS {
			if dot := [2]int{snap(x, float64(side.sample(i).Cycle)), snap(y, float64(took))}; !drawn[dot] {
				drawn[dot] = true
				fmt.Fprintf(&path, "M%d %dh0", dot[0], dot[1])
			}
		}
		c.Shapes = append(c.Shapes, side.shape("marks", &path))
	}
	return c
}
