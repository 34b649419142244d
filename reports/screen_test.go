package reports

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// widest leaves out commands, which stay whole for pasting.
func widest(text string) (width int) {
	for line := range strings.SplitSeq(text, "\n") {
		if !strings.HasPrefix(line, "  reproduce") {
			width = max(width, runewidth.StringWidth(line))
		}
	}
	return width
}

func TestAPassIsShortHoweverManyChecksItHas(t *testing.T) {
	t.Setenv("COLUMNS", "")
	r := passing()
	for i := range 500 {
		with(r, Check{Name: fmt.Sprint("scenario-", i%3, "/check-", i), Verdict: Pass, Detail: strings.Repeat("long ", 40)})
	}
	text := rendered(t, r, "terminal")
	if lines := strings.Count(text, "\n"); lines > 25 || widest(text) > logWidth || !strings.HasPrefix(text, "PASS: qemu: 506 passed\n") {
		t.Errorf("%d lines of %d columns:\n%s", lines, widest(text), text)
	}
	wantText(t, rendered(t, r, "verbose"), "scenario-1/check-499")
	wantText(t, rendered(t, passing(), "terminal"), "guest-state/wall-clock", "raw error: 3100 ms")
}

func TestReportsFitTheWidth(t *testing.T) {
	for _, width := range []int{60, 80, 100, 160} {
		t.Setenv("COLUMNS", fmt.Sprint(width))
		for _, r := range []*Report{failing(), comparing(), brokenResume()} {
			if text := rendered(t, r, "terminal") + rendered(t, r, "verbose"); widest(text) > width {
				t.Errorf("wider than %d:\n%s", width, text)
			}
		}
	}
}

func TestATableFitsAndLosesNothing(t *testing.T) {
	cell := rapid.StringMatching(`([a-c/界-]{1,40} ?){0,4}`)
	rapid.Check(t, func(rt *rapid.T) {
		width, columns := rapid.IntRange(leastWidth, 140).Draw(rt, "width"), rapid.IntRange(1, 6).Draw(rt, "columns")
		t.Setenv("COLUMNS", fmt.Sprint(width))
		table := Table{Title: "T", Header: slices.Repeat([]string{"H"}, columns), Rows: rapid.SliceOfN(rapid.SliceOfN(cell, columns, columns), 1, 15).Draw(rt, "rows")}
		var out strings.Builder
		if err := table.Print(&out); err != nil || widest(out.String()) > width {
			rt.Fatalf("%v, in %d columns:\n%s", err, width, &out)
		}
		for _, letter := range []string{"a", "界", "/"} {
			if strings.Count(out.String(), letter) != strings.Count(fmt.Sprint(table.Rows), letter) {
				rt.Fatalf("some %s is lost:\n%s", letter, &out)
			}
		}
	})
}
