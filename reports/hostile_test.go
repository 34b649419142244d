package reports

import (
	"bytes"
	"encoding/csv"
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	markdownhtml "github.com/yuin/goldmark/renderer/html"
)

const attack = "=1+1\";<script>document.title='x'</script><img src=x>]]></pre></style>\x1b[2J\x1b]0;t\a\u009b\u202e\x00\xff\r" +
	"\n::error::x\nPASS: forged\n# heading\n| a | b |``` [link](http://localhost/) ![i](x) www.localhost @team **b** &lt; \\"

// hostile has the attack in every text that a guest, a helper or the author of a report can set.
func hostile() *Report {
	r := failing()
	r.Comparison, r.Stopped = comparing().Comparison, "x"
	r.Environment.Settings = map[string]string{attack: attack}
	var poison func(v reflect.Value)
	poison = func(v reflect.Value) {
		switch {
		case v.Kind() == reflect.String && v.CanSet() && v.Type() != reflect.TypeFor[Verdict]():
			v.SetString(attack + v.String())
		case v.Kind() == reflect.Pointer:
			poison(v.Elem())
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				poison(field)
			}
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				poison(v.Index(i))
			}
		}
	}
	poison(reflect.ValueOf(r))
	r.Command, r.Complete = "bench", false
	return r
}

func harmless(t *testing.T, what, text string) {
	t.Helper()
	if i := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }); i >= 0 || !utf8.ValidString(text) {
		t.Errorf("%s has a control character or invalid UTF-8 near %q", what, text[max(0, i-60):max(0, i)+1])
	}
}

func TestHostileTextStaysText(t *testing.T) {
	forgedLine := regexp.MustCompile(`(?m)^\s*(::error|PASS: forged)`)
	for _, format := range allFormats {
		text := rendered(t, hostile(), format)
		harmless(t, format, text)
		if format != "html" && format != "markdown" && forgedLine.MatchString(text) {
			t.Errorf("%s has a forged line", format)
		}
	}
	if junitIsGreen(t, hostile()) {
		t.Error("JUnit is green")
	}

	rows, err := csv.NewReader(strings.NewReader(rendered(t, hostile(), "csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		for _, cell := range row {
			if strings.ContainsAny(cell, "=+@;\t") || strings.HasPrefix(cell, "-") {
				t.Fatalf("a spreadsheet could take %q for a formula", cell)
			}
		}
	}

	var page bytes.Buffer
	permissive := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(markdownhtml.WithUnsafe()))
	if err := permissive.Convert([]byte(rendered(t, hostile(), "markdown")), &page); err != nil {
		t.Fatal(err)
	}
	if tag := regexp.MustCompile(`<(script|img|a|h1|em)\b|<strong>b<|</style`).FindString(page.String()); tag != "" {
		t.Errorf("the Markdown yields %s", tag)
	}
	wantText(t, page.String(), "&lt;script&gt;", "| a | b |``` [link](http://localhost/)")
}

func TestAFloodIsCutBeforeItIsKept(t *testing.T) {
	flood := strings.Repeat("\x1b<", 16<<20)
	r := passing()
	r.Add("s", Check{
		Name: "s/flood", Verdict: Fail, Detail: flood, Events: append(make([]Event, 100_000), Event{Name: "last", Detail: flood}),
		Memory: &BadMemory{Ranges: make([]BadRange, 100_000)}, Measurements: []Measurement{{Value: math.NaN()}},
	})
	r.Latency(Series{Name: Suspend}).Add(1, Sample{Steps: append([]Step{{Name: flood}}, make([]Step, 100_000)...)})
	r.Environment.Components[0].Version, r.Notes = flood, []string{flood}
	dir := t.TempDir()
	if err := r.Write(dir); err != nil {
		t.Fatal(err)
	}
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, _ := file.Info(); info.Size() > 200<<10 {
			t.Errorf("%s has %d bytes", file.Name(), info.Size())
		}
	}
	wantText(t, rendered(t, r, "html"), "more bytes)", `"text">last: `)
}

func FuzzSafe(f *testing.F) {
	f.Add(attack)
	f.Add(strings.Repeat("é\x1b", 3000))
	f.Fuzz(func(t *testing.T, text string) {
		safe := Safe(text)
		harmless(t, "Safe", safe)
		if len(safe) > maxText || strings.Contains(safe, "\n") || Safe(safe) != safe {
			t.Errorf("Safe gave %q, and then %q", safe, Safe(safe))
		}
	})
}
