package reports

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// String gives about three significant digits, and the unit.
func (m Millis) String() string {
	switch size := math.Abs(float64(m)); {
	case math.IsInf(size, 0):
		return "forever"
	case size >= 120e3 && size < 1e12:
		return time.Duration(float64(m) * 1e6).Round(time.Second).String()
	case size >= 10e3:
		return digits(float64(m)/1000) + " s"
	default:
		return digits(float64(m)) + " ms"
	}
}

func digits(v float64) string {
	if size := math.Abs(v); size >= 100 && size < 1e12 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

// ByteSize gives a number of bytes in the largest binary unit that fits.
func ByteSize(n float64) string {
	if n < 0 {
		return "-" + ByteSize(-n)
	}
	return units.CustomSize("%.4g %s", n, 1024, []string{"B", "KiB", "MiB", "GiB", "TiB"})
}

func (m Measurement) String() string {
	value := digits(m.Value) + " " + string(m.Unit)
	switch m.Unit {
	case UnitMillis:
		value = Millis(m.Value).String()
	case UnitBytes:
		value = ByteSize(m.Value)
	}
	return m.Name + ": " + strings.TrimSpace(value)
}

func (b BadRange) String() string {
	if strings.Contains(b.Detail, fmt.Sprintf("%#x", b.Address)) {
		return b.Detail
	}
	return join(": ", fmt.Sprintf("%s at %#x (%s)", b.Kind, b.Address, ByteSize(float64(b.Bytes))), b.Detail)
}

func (s Sweep) String() string {
	return join(", ", nonzero("%d MiB guest", s.MemoryMiB), nonzero("%d MiB live", s.LiveMiB),
		nonzero("%g%% rewritten", s.RewritePercent), nonzero("%d at once", s.Concurrency))
}

func (s Series) String() string {
	return join(" ", s.Name, nonzero("(%s)", join(", ", string(s.Side), nonzero("%s cache", s.Cache), s.Sweep.String(), s.Host)))
}

// Describe gives the change and its bounds in hundredths, such as "+31.0% (+28.2 to +33.9)".
func (e Estimate) Describe(unit string) string {
	hundredths := func(v float64) float64 { return cmp.Or(math.Round(1000*v)/10, 0) } // never -0
	text := fmt.Sprintf("%+.1f%s", hundredths(e.Value), unit)
	if e.Bounds == nil {
		return text + " (unbounded)"
	}
	return fmt.Sprintf("%s (%+.1f to %+.1f)", text, hundredths(e.Bounds.Low), hundredths(e.Bounds.High))
}

// nonzero formats v, or gives "" for its zero value.
func nonzero[T comparable](format string, v T) string {
	var zero T
	if v == zero {
		return ""
	}
	return fmt.Sprintf(format, v)
}

// join leaves out the empty parts.
func join(separator string, parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, separator)
}
