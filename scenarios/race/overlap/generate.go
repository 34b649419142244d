package overlap

import (
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/race/internal/schedules"
)

// longestRound bounds the moves between a Reach and its Settle.
const longestRound = 7

// recoveryKeys is how far an observation is followed, and how much further a call that may have to recover another.
const recoveryKeys = 8

// openings are the operations that a round may begin with in each state, each as often as it matters.
var openings = map[State][]providers.Op{
	Nothing:   {providers.OpCreate, providers.OpCreate, providers.OpCreate, providers.OpCreate, providers.OpKill},
	Running:   {providers.OpSuspend, providers.OpSuspend, providers.OpSuspend, providers.OpSuspend, providers.OpKill, providers.OpKill, providers.OpRenew, providers.OpKillCompute, providers.OpThaw, providers.OpGetInfo},
	Suspended: {providers.OpResume, providers.OpResume, providers.OpResume, providers.OpResume, providers.OpResume, providers.OpKill, providers.OpDeleteSnapshot},
	Restored:  {providers.OpDeleteSnapshot, providers.OpKillCompute, providers.OpKill},
}

// rivals are what a second caller may ask for.
var rivals = map[State][]providers.Op{
	Nothing:   {providers.OpCreate, providers.OpKill, providers.OpSuspend, providers.OpRenew, providers.OpKillCompute},
	Running:   {providers.OpSuspend, providers.OpKill, providers.OpRenew, providers.OpKillCompute, providers.OpThaw, providers.OpResume},
	Suspended: {providers.OpResume, providers.OpKill, providers.OpRenew, providers.OpDeleteSnapshot, providers.OpKillCompute, providers.OpSuspend},
	Restored:  {providers.OpDeleteSnapshot, providers.OpKillCompute, providers.OpKill, providers.OpResume, providers.OpSuspend, providers.OpRenew},
}

// machine is the rapid state machine of a helper's callers. It draws rounds without running them, so
// that the most telling can be chosen, and knows nothing of the helper but how many points it has.
type machine struct {
	target *Target
	rounds [][]Move
	// moves is the round so far. It begins with a Reach.
	moves []Move
	// attempts are the moves that named one first. held and dead are numbers of calls.
	attempts   []Move
	held, dead []int
	calls      int
	names      rune
}

// allowRepeat is for a program that is not a test: rapid's Repeat asks package testing about -short.
var allowRepeat = sync.OnceFunc(func() {
	if testing.Init(); !flag.Parsed() {
		_ = flag.CommandLine.Parse(nil) // There is nothing to refuse.
	}
})

// draw returns the rounds of one run of the machine.
func (t *Target) draw(rt *rapid.T) [][]Move {
	allowRepeat()
	m := &machine{target: t}
	actions := map[string]func(*rapid.T){
		"kill": m.kill, "kill again": m.kill, "observe": m.observe, "second caller": m.second, "third caller": m.second,
		"repeat": m.repeat, "run": m.run, "fail": m.fail, "read": m.read, "settle": m.settle,
	}
	if len(t.Own.Actions) > 0 {
		actions["own"] = m.own
	}
	for name, action := range actions {
		actions[name] = func(rt *rapid.T) {
			if len(m.moves) == 0 {
				m.open(rt)
			}
			if action(rt); len(m.moves) > longestRound {
				m.settle(rt)
			}
		}
	}
	rt.Repeat(actions)
	m.settle(rt)
	return m.rounds
}

func pick[T any](rt *rapid.T, from []T) T { return from[schedules.Below(rt, len(from))] }

func percent(rt *rapid.T, p int) bool { return schedules.Below(rt, 100) < p }

func (m *machine) from() State { return m.moves[0].State }

func (m *machine) supported(ops []providers.Op) []providers.Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op providers.Op) bool { return op.NeedsSuspension() && !m.target.model.Suspension })
}

// open begins a round with a call that is held. If that is an observation, the dispatch comes late.
func (m *machine) open(rt *rapid.T) {
	from := []State{Nothing, Nothing, Running, Running, Running, Running, Suspended, Suspended, Suspended, Restored}
	if !m.target.model.Suspension {
		from = from[:4]
	}
	m.moves = []Move{{Do: Reach, State: pick(rt, from)}}
	first := m.named(pick(rt, m.supported(openings[m.from()])))
	if first.Attempt != "" && percent(rt, 15) {
		first.Do = Observe
		m.start(rt, first, 80)
		first.Do = Send
		m.start(rt, first, 40)
		return
	}
	if keys := len(m.target.keys[providers.OpRenew]); m.from() != Nothing && keys > 1 && percent(rt, 15) {
		// It finds the lock taken, and gets it from another helper.
		m.start(rt, m.named(providers.OpRenew), 0)
		m.moves[1].keys = keys - 1
		m.start(rt, first, 100)
		m.moves, m.attempts = append(m.moves, Move{Do: Run, Call: 1}), m.attempts[:len(m.attempts)-1]
		return
	}
	m.start(rt, first, 100)
}

func (m *machine) named(op providers.Op) Move {
	move := Move{Do: Send, Op: op}
	if op.Mutates() {
		move.Attempt = string('a' + m.names)
		m.attempts, m.names = append(m.attempts, move), m.names+1
	}
	return move
}

// start adds a call, which is held with the given chance.
func (m *machine) start(rt *rapid.T, move Move, chance int) {
	m.calls++
	if move.Call = m.calls; percent(rt, chance) {
		keys := len(m.target.keys[move.Op])
		if move.Do == Observe && len(m.dead) == 0 {
			keys = recoveryKeys / 2
		} else if move.Do == Observe {
			keys = recoveryKeys
		} else if len(m.dead) > 0 {
			keys += recoveryKeys
		}
		if move.keys = 1 + schedules.Below(rt, keys); percent(rt, 10) {
			move.others = 1 + schedules.Below(rt, 4)
		}
		m.held = append(m.held, move.Call)
	}
	m.moves = append(m.moves, move)
}

func (m *machine) again(rt *rapid.T, verb Verb) {
	if len(m.attempts) > 0 {
		move := pick(rt, m.attempts)
		move.Do = verb
		m.start(rt, move, 35)
	}
}

func (m *machine) observe(rt *rapid.T) { m.again(rt, Observe) }
func (m *machine) repeat(rt *rapid.T)  { m.again(rt, Send) }
func (m *machine) second(rt *rapid.T) {
	m.start(rt, m.named(pick(rt, m.supported(rivals[m.from()]))), 25)
}
func (m *machine) read(rt *rapid.T) { m.start(rt, m.named(pick(rt, m.supported(reads))), 0) }

// take removes a call from those that are held.
func (m *machine) take(rt *rapid.T) int {
	call := pick(rt, m.held)
	m.held = slices.DeleteFunc(m.held, func(other int) bool { return other == call })
	return call
}

func (m *machine) kill(rt *rapid.T) {
	if len(m.held) > 0 {
		call := m.take(rt)
		m.moves, m.dead = append(m.moves, Move{Do: Kill, Call: call, Alone: m.target.nested && percent(rt, 25)}), append(m.dead, call)
	}
}

func (m *machine) fail(rt *rapid.T) {
	if len(m.held) > 0 {
		m.moves = append(m.moves, Move{Do: Fail, Call: m.take(rt)})
	}
}

func (m *machine) run(rt *rapid.T) {
	switch {
	case m.calls == 1 && len(m.dead) == 0: // Nothing has happened to it yet.
	case len(m.dead) > 0 && (len(m.held) == 0 || percent(rt, 30)):
		m.moves = append(m.moves, Move{Do: Run, Call: pick(rt, m.dead)})
	case len(m.held) == 0:
	case percent(rt, 50):
		m.moves = append(m.moves, Move{Do: Run, Call: m.take(rt)})
	default:
		m.moves = append(m.moves, Move{Do: Run, Call: pick(rt, m.held), keys: 1 + schedules.Below(rt, 4)})
	}
}

// own may also come first, while nothing is under way.
func (m *machine) own(rt *rapid.T) {
	move := Move{Do: Act, Action: pick(rt, slices.Sorted(maps.Keys(m.target.Own.Actions))), Seed: rapid.Uint64Max(1<<53-1).Draw(rt, "seed")}
	m.moves = slices.Insert(m.moves, pick(rt, []int{1, len(m.moves)}), move)
}

func (m *machine) settle(*rapid.T) {
	if len(m.moves) > 2 {
		m.rounds = append(m.rounds, m.moves)
	}
	*m = machine{target: m.target, rounds: m.rounds}
}
