package secrets

import (
	"encoding/hex"
	"encoding/json"
	"html"
	"iter"
	"regexp"
	"sort"
	"strconv"
	"strings"
)

// maxLayers is how many layers of quoting are seen through.
const maxLayers = 3

// escaping is one way in which programs quote. Undoing it in the text, and not applying it to the
// value, covers every choice of which characters to escape.
type escaping struct {
	pattern *regexp.Regexp
	undo    func(escape string) string
}

var escapings = []escaping{
	// Go, JSON, C, Python, and a shell's $'...' and "...".
	{regexp.MustCompile(`(?s)\\(u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|x[[:xdigit:]]{2}|[0-3][0-7]{2}|.)`), undoBackslash},
	// A quote inside a shell's '...', or SQL's.
	{regexp.MustCompile(`'(\\''|"'+"'|')`), func(escape string) string {
		return strings.Repeat("'", max(strings.Count(escape, `'`)-2, 1))
	}},
	{regexp.MustCompile(`%[[:xdigit:]]{2}`), undoHex},
	{regexp.MustCompile(`\+`), func(string) string { return " " }},
	{regexp.MustCompile(`&#?\w{2,7};`), html.UnescapeString},
	// Base64 and hex that are broken into lines or groups, and a terminal's line ends.
	{regexp.MustCompile(`[\r\n]+`), func(string) string { return "" }},
	{regexp.MustCompile(` [[:xdigit:]]{2}(?:[[:xdigit:]]{2})?\b`), func(escape string) string { return escape[1:] }},
}

func undoBackslash(escape string) string {
	var text string
	if escape[1] == 'u' && json.Unmarshal([]byte(`"`+escape+`"`), &text) == nil {
		return text
	}
	if text, err := strconv.Unquote(`"` + escape + `"`); err == nil {
		return text
	}
	return escape[1:]
}

func undoHex(escape string) string {
	data, _ := hex.DecodeString(escape[1:]) // The pattern admits only digits.
	return string(data)
}

// view is a text with some layers of quoting undone.
type view struct {
	text   string
	parent *view
	edits  []edit
}

// edit says that text[start:end] stands for the parent's text[from:to].
type edit struct{ start, end, from, to int }

// origin is the stretch of the outermost text that a stretch of this one came from.
func (v *view) origin(s span) span {
	for ; v.parent != nil; v = v.parent {
		first := sort.Search(len(v.edits), func(i int) bool { return v.edits[i].end > s.start })
		if first < len(v.edits) && v.edits[first].start < s.start {
			s.start = v.edits[first].start
		}
		s.start, s.end = v.after(first, s.start), v.after(sort.Search(len(v.edits), func(i int) bool { return v.edits[i].start >= s.end }), s.end)
	}
	return s
}

// after is the parent's place for a place that has n edits before it.
func (v *view) after(n, at int) int {
	if n == 0 {
		return at
	}
	return v.edits[n-1].to + max(at-v.edits[n-1].end, 0)
}

func (v *view) undo(e escaping) *view {
	inner := &view{parent: v}
	var text strings.Builder
	done := 0
	for _, at := range e.pattern.FindAllStringIndex(v.text, -1) {
		text.WriteString(v.text[done:at[0]])
		start := text.Len()
		text.WriteString(e.undo(v.text[at[0]:at[1]]))
		inner.edits, done = append(inner.edits, edit{start, text.Len(), at[0], at[1]}), at[1]
	}
	inner.text = text.String() + v.text[done:]
	return inner
}

// views yields the text, and each different one that undoing up to maxLayers escapings gives.
func views(text string) iter.Seq[*view] {
	return func(yield func(*view) bool) {
		seen := map[string]bool{text: true}
		for layer, depth := []*view{{text: text}}, 0; len(layer) > 0; depth++ {
			var next []*view
			for _, v := range layer {
				if !yield(v) {
					return
				}
				for _, e := range escapings {
					if depth == maxLayers {
						break
					}
					if inner := v.undo(e); !seen[inner.text] {
						seen[inner.text], next = true, append(next, inner)
					}
				}
			}
			layer = next
		}
	}
}
