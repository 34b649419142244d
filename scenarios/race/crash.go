package race

import (
	"fmt"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
	"github.com/wakeproof/wakeproof/providers"
)

// Crash returns the schedule of one cell of the crash matrix: a fault at a point of create,
// suspend, resume, stop or delete, or of the input that wakes an idle sandbox. first is what the
// user does to the sandbox before that.
func Crash(op Verb, point Point, fault crash.Fault, first ...Verb) Schedule {
	s := Schedule{FormatVersion: FormatVersion, Real: true, Note: fmt.Sprintf("%s: %s %s", op, fault, point)}
	var before []Verb
	switch op {
	case Create:
	case Resume:
		before = []Verb{Create, Input, Suspend}
	default:
		before = []Verb{Create, Input}
	}
	for _, verb := range append(before, first...) {
		s.Moves = append(s.Moves, Move{Do: verb, Sandbox: "a"}, Move{Do: Settle})
	}
	if op == Input {
		s.Moves = append(s.Moves, Move{Do: Wait, For: Duration(policy.IdleAfter)}, Move{Do: Settle})
	}
	// The request's own commit is a step too.
	own := map[Verb]string{Create: "created", Input: "accepted", Suspend: "quiescing", Resume: "restoring", Stop: "releasing", Delete: "deleting"}
	request, run := Move{Do: op, Sandbox: "a", Hold: point.Step == "commit:"+own[op]}, Move{Do: Run, Sandbox: "a", Actor: Worker, To: point}
	if s.Moves = append(s.Moves, request); request.Hold {
		run.Actor = Client
	}
	if call, ok := strings.CutPrefix(point.Step, "call:"); ok && fault == crash.LoseReply {
		s.Moves = append(s.Moves, lostCall(call, point.After)...)
		return s
	}
	if !request.Hold || point.After {
		s.Moves = append(s.Moves, run)
	}
	switch fault {
	case crash.KillHelper, crash.KillBoth:
		s.Moves = append(s.Moves, Move{Do: EndHelper, Sandbox: "a"})
	case crash.LoseReply:
		s.Moves = append(s.Moves, Move{Do: DropReply, Sandbox: "a"}, Move{Do: Run, Sandbox: "a", Actor: Orphan})
	}
	if fault == crash.KillServer || fault == crash.KillBoth {
		s.Moves = append(s.Moves, Move{Do: Restart})
	}
	return s
}

// lostCall takes the worker into one of its calls, and leaves it without a reply. Unless the
// helper is to run first, it is dispatched only after the worker has moved on.
func lostCall(name string, helperFirst bool) []Move {
	op := providers.Op(name)
	if !op.Mutates() {
		op = providers.OpRunCommand
	}
	run := func(actor Actor, to Point) Move { return Move{Do: Run, Sandbox: "a", Actor: actor, To: to} }
	moves := []Move{run(Worker, Point{Step: "call:" + name}), run(Worker, helperPoint(op)), {Do: DropReply, Sandbox: "a"}}
	if !helperFirst {
		moves = append(moves, run(Worker, Point{}))
	}
	return append(moves, run(Orphan, Point{}))
}
