package race

import (
	"reflect"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
)

func TestBadSchedulesAreRefusedWithTheReason(t *testing.T) {
	move := func(m string) string { return `{"format_version":1,"moves":[` + m + `]}` }
	for text, want := range map[string]string{
		``:                                   "not a schedule",
		`{"format_version":2,"steps":1}`:     "format_version 2",
		`{"format_version":1,"steps":1}`:     `"steps"`,
		`{"format_version":1,"plant":"x"}`:   "unknown plant",
		`{"format_version":1,"backend":"x"}`: "unknown backend",
		move(``):                             "1 to 10000 moves",
		move(`{"do":"dance"}`):               "move 1: unknown move",
		move(`{"do":"stop","sandbox":"z"}`):  "one of the sandboxes",
		move(`{"do":"run","sandbox":"a"}`):   "unknown actor",
		move(`{"do":"fail","sandbox":"a"}`):  "unknown call",
		move(`{"do":"wait","for":"-1s"}`):    "a wait is positive",
		move(`{"do":"settle"}`) + "{}":       "not a schedule",
		strings.Repeat(" ", 5<<20):           "at most",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
	if _, err := parse([]byte("\ufeff" + move(`{"do":"settle"}`) + "\r\n")); err != nil {
		t.Error(err)
	}
}

func FuzzSchedule(f *testing.F) {
	f.Add(Crash(Resume, Point{Step: "helper:resume:restore", After: true}, crash.KillBoth).encode())
	f.Add([]byte(`{"format_version":1,"note":"]\n}","capacity":1,"moves":[{"do":"wait","for":"1h"},{"do":"fail","sandbox":"d","call":"boot"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parse(data)
		if err != nil {
			return
		}
		if again, err := parse(s.encode()); err != nil || !reflect.DeepEqual(again, s) {
			t.Errorf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
