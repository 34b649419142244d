package reports

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
)

func parse(data []byte) (*Report, error) { return read(bytes.NewReader(data), 0) }

// endless repeats an entry for ever, and counts what was taken.
type endless struct {
	entry string
	taken int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, strings.Repeat(e.entry, len(p)/len(e.entry)+2)[e.taken%len(e.entry):])
	e.taken += n
	return n, nil
}

// eachContainer gives the JSON that opens each list and map below a type.
func eachContainer(t reflect.Type, opening string, visit func(opening, entry string)) {
	switch t.Kind() {
	case reflect.Pointer:
		eachContainer(t.Elem(), opening, visit)
	case reflect.Slice:
		visit(opening+"[", "0,")
		eachContainer(t.Elem(), opening+"[", visit)
	case reflect.Map:
		visit(opening+"{", `"":0,`)
		eachContainer(t.Elem(), opening+`{"key":`, visit)
	case reflect.Struct:
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous && name == "" {
				eachContainer(field.Type, opening, visit)
			} else if field.IsExported() {
				eachContainer(field.Type, fmt.Sprintf("%s{%q:", opening, name), visit)
			}
		}
	}
}

func TestEveryListAndMapIsRefusedBeforeItIsReadWhole(t *testing.T) {
	refused := func(opening, entry string) {
		rest := &endless{entry: entry}
		_, err := read(io.MultiReader(strings.NewReader(opening), rest), 0)
		if err == nil || !strings.Contains(err.Error(), " entries ") || rest.taken > 11<<20 {
			t.Errorf("%s%s...: %v, after %d bytes", opening, entry, err, rest.taken)
		}
	}
	eachContainer(reflect.TypeFor[Report](), "", refused)
	refused(`{"notes":[`, `"",`)
	refused(`{"NOT\u0045S":[`, `"\\","\"",`)
	refused(`{`, `"notes":[""],`)
}

func TestThePlanCannotAddScenariosPastTheirLimit(t *testing.T) {
	plan := `{"name":"last"}`
	for i := range maxSeries {
		plan += fmt.Sprintf(`,{"name":"%d"}`, i)
	}
	if _, err := parse([]byte(`{"format_version":1,"plan":[` + plan + `]}`)); err == nil || !strings.Contains(err.Error(), "2000 scenarios") {
		t.Error(err)
	}
}

func TestPunctuationInTextIsNotCounted(t *testing.T) {
	note := strings.Repeat(`\",[{`, maxEntries)
	if _, err := parse([]byte(`{"format_version":1,"notes":["` + note + `"]}`)); err != nil {
		t.Error(err)
	}
}
