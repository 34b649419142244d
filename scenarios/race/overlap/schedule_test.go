package overlap

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers"
)

func TestBadSchedulesAreRefusedWithTheReason(t *testing.T) {
	for moves, want := range map[string]string{
		``:                                     "1 to 10000 moves",
		`{"do":"jump"}`:                        `unknown move "jump"`,
		`{"do":"reach","state":"spent"}`:       `unknown state "spent"`,
		`{"do":"kill"}`:                        "number of a call",
		`{"do":"send","call":1,"op":"resume"}`: "a name for its attempt",
		`{"do":"observe","call":1,"op":"get_info"}`: "no operation",
		`{"do":"run","call":1,"to":"the reply"}`:    `begins with "before "`,
		`{"do":"settle","sandbox":"a"}`:             "unknown field",
	} {
		if _, err := parse([]byte(`{"format_version":2,"moves":[` + moves + `]}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", moves, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(append([]byte("\ufeff"), Crash(Running, providers.OpSuspend, "before the reply", true).encode()...))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parse(data)
		if err != nil {
			return
		}
		if again, err := parse(s.encode()); err != nil || !reflect.DeepEqual(again, s) {
			t.Errorf("%+v came back as %+v: %v", s, again, err)
		}
	})
}

func TestEveryDrawnRoundIsValidAndCanBePlanned(t *testing.T) {
	target := &Target{model: model{providers.Capabilities{Suspension: true}}, keys: map[providers.Op][]points.Point{}, nested: true}
	target.Own.Actions = map[string]Func{"mine": nil}
	for _, op := range surveyed {
		target.keys[op] = []points.Point{{Kind: points.Lock}, {Kind: points.Runtime}, {Kind: points.Reply}}
	}
	g := newGuide(target)
	for seed := range 200 {
		for _, round := range rapid.Custom(target.draw).Example(seed) {
			if _, err := parse(Schedule{Moves: round}.encode()); err != nil || round[0].Do != Reach {
				t.Fatalf("%v: %v", round, err)
			}
			p := g.plan(round)
			before := p.value()
			if p.begin(); len(p.gains) > 0 && p.value() >= before {
				t.Fatalf("%v is worth as much once it has been tried", round)
			}
		}
	}
}

func TestRapidsDefaultOfChecksReachesEnoughInFewRounds(t *testing.T) {
	target := &Target{model: model{providers.Capabilities{Suspension: true}}, keys: map[providers.Op][]points.Point{}, nested: true}
	target.Own.Actions = map[string]Func{"mine": nil}
	for _, op := range surveyed {
		target.keys[op] = make([]points.Point, 20)
		target.keys[op][0].Kind, target.keys[op][10].Kind = points.Lock, points.Runtime
	}
	for seed := range 2 {
		s, rounds := target.NewSearch(), 0
		for check := range 100 {
			for _, p := range s.guide.sift(rapid.Custom(target.drawForCheck).Example(100*seed + check)) {
				s.Coverage.add(p, nil)
				rounds++
			}
		}
		if s.Doubt() != nil || rounds > 800 {
			t.Errorf("seed %d, %d rounds: %v", seed, rounds, s.Doubt())
		}
	}
}
