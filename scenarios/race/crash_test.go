package race

import (
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
)

func TestSchedulesOfLostCallsComeToTheirPoints(t *testing.T) {
	model := newModel(t, pgtest.Server(t))
	for op, calls := range map[Verb][]string{
		Create: {"create", "enrol"}, Suspend: {"park", "suspend"},
		Input: {"resume", "prove", "activate", "turn", "delete_snapshot"}, Delete: {"kill"},
	} {
		for _, call := range calls {
			for _, after := range []bool{false, true} {
				s := Crash(op, Point{Step: "call:" + call, After: after}, crash.LoseReply)
				if result := replay(t, model, s); result.Violation != nil || len(result.Missed) > 0 {
					t.Errorf("%s: missed %q\n%s", s.Note, result.Missed, result.Explain())
				}
			}
		}
	}
}
