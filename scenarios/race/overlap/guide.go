package overlap

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/providers"
)

// guide says how much a round would add to those that have run. A helper that takes a tenth of a
// second to start allows a few hundred rounds in two minutes, so they cannot be left to chance.
// It weighs kinds of interleaving, and knows of no defect.
type guide struct {
	target *Target
	aims   map[string]*aim
	spots  map[spotKey]*spot
}

// aim is something that rounds can try, such as to kill a resume at its third key point.
type aim struct{ tried float64 }

// spotKey is a key point of one kind of call.
type spotKey struct {
	call string
	keys int
}

// spot is what has been learnt about a spotKey.
type spot struct {
	// beyond says that such a call has ended sooner, and locked that a second caller had to wait there.
	beyond, locked bool
}

// plan is a drawn round, with what it aims at.
type plan struct {
	moves []Move
	gains []gain
	spots []*spot
	calls int
	// disturbed says, while the plan is made, that its first call has met something.
	disturbed bool
	// meeting is what befalls the first call if nothing else does, by which move, and keys where.
	meeting meeting
	by      Move
	op      providers.Op
	keys    int
}

type gain struct {
	*aim
	worth float64
	// unless is a spot at which it is worth little if that is locked.
	unless *spot
}

// meeting is what befalls a call that is held or dead.
type meeting string

const (
	meetsKill     meeting = "a kill"
	meetsFailure  meeting = "a failing runtime"
	meetsObserver meeting = "an observation"
	meetsRepeat   meeting = "a repeat"
	meetsCaller   meeting = "a second caller"
	meetsRead     meeting = "a read"
	meetsAction   meeting = "an action of your own"
	// meetsDispatch befalls an observation of an attempt that was not sent yet.
	meetsDispatch meeting = "a late dispatch"
)

var (
	worthOfMeeting = map[meeting]float64{
		meetsKill: 1.6, meetsFailure: 0.7, meetsObserver: 1, meetsRepeat: 0.7, meetsCaller: 0.4, meetsRead: 0.15, meetsAction: 0.5, meetsDispatch: 1.2,
	}
	worthOfOp = map[providers.Op]float64{
		providers.OpCreate: 1, providers.OpSuspend: 1, providers.OpResume: 1, providers.OpKill: 0.7,
		providers.OpDeleteSnapshot: 0.4, providers.OpKillCompute: 0.4,
	}
)

func worthOf(op providers.Op) float64 { return cmp.Or(worthOfOp[op], 0.15) }

func newGuide(t *Target) *guide {
	return &guide{target: t, aims: map[string]*aim{}, spots: map[spotKey]*spot{}}
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

// stop is where a drawn call is meant to be.
type stop struct {
	Move
	// kind tells apart calls that take different paths.
	kind string
	// point is known only for a call that has had the sandbox to itself.
	point points.Point
	// deep says that the runtime has been called, or is about to be.
	deep, dead bool
}

func (g *guide) spot(s *stop) *spot { return entry(g.spots, spotKey{s.kind, s.keys}) }

// queued is the past of a call that has waited for its turn, and then takes its usual path.
const queued = "queued; "

// callKind is the kind of a call that begins after what is told in past.
func callKind(m Move, past string) string { return past + string(m.Do) + " " + string(m.Op) }

// plan works out what a round aims at. Only its first meeting counts in full: the later ones take
// paths that are not known beforehand.
func (g *guide) plan(moves []Move) *plan {
	p := &plan{moves: moves}
	var stops []*stop
	past, weight := "", 1.0
	for _, m := range moves[1:] {
		own := slices.IndexFunc(stops, func(s *stop) bool { return s.Call == m.Call })
		var victim *stop
		switch {
		case m.Do == Run && m.keys > 0:
			stops[own].keys, stops[own].others = stops[own].keys+m.keys, 0
			g.locate(p, stops[own])
			continue
		case m.Do == Run && !stops[own].dead:
			stops = slices.Delete(stops, own, own+1)
			continue
		case own >= 0:
			victim = stops[own]
		case len(stops) > 0:
			victim = stops[len(stops)-1]
		}
		switch {
		case victim != nil && !p.disturbed && victim.Op == providers.OpRenew && m.Attempt != victim.Attempt && m.keys > 0:
			past, weight, p.disturbed = queued, weight*0.35, true
		case victim != nil:
			met := meetingOf(victim.Move, m)
			g.aimAt(p, victim, met, m, past, weight)
			past += fmt.Sprint(victim.Op, victim.deep, met, "; ")
			switch {
			case m.Do == Kill && victim.deep: // There is something to recover.
				weight *= 0.35
			case victim.dead && m.keys > 0 || victim.Do == Observe && !p.disturbed && m.keys > 0: // It has only set the scene.
				weight *= 0.6
			default:
				weight *= 0.08
			}
			victim.dead, p.disturbed = victim.dead || m.Do == Kill, true
		case m.Do == Act:
			p.gains = append(p.gains, gain{aim: entry(g.aims, fmt.Sprint(m.Action, moves[0].State, len(p.gains))), worth: 2})
		case p.calls > 0: // Nothing is under way, and so nothing overlaps.
			p.gains = append(p.gains, gain{aim: entry(g.aims, callKind(m, past+callKind(moves[1], ""))), worth: weight * worthOf(m.Op) / 2})
			past, weight, p.disturbed = past+string(m.Op)+"; ", weight*0.02, true
		}
		if m.Do == Fail {
			stops = slices.Delete(stops, own, own+1)
		}
		if m.Do == Send || m.Do == Observe {
			if p.calls++; m.keys > 0 {
				stops = append(stops, &stop{Move: m, kind: callKind(m, past)})
				g.locate(p, stops[len(stops)-1])
			}
		}
	}
	return p
}

func (g *guide) locate(p *plan, s *stop) {
	p.spots = append(p.spots, g.spot(s))
	if keys := g.target.keys[s.Op]; strings.TrimPrefix(s.kind, queued) == callKind(s.Move, "") && s.Do == Send && s.keys <= len(keys) {
		s.point = keys[s.keys-1]
		s.deep = slices.ContainsFunc(keys[:s.keys], callsRuntime)
	}
}

func callsRuntime(p points.Point) bool { return p.Kind == points.Runtime || p.Kind == points.Connect }

func meetingOf(victim, m Move) meeting {
	switch {
	case m.Do == Kill:
		return meetsKill
	case m.Do == Fail:
		return meetsFailure
	case m.Do == Act:
		return meetsAction
	case m.Do == Run || !m.Op.Mutates():
		return meetsRead
	case m.Do == Observe:
		return meetsObserver
	case m.Attempt != victim.Attempt:
		return meetsCaller
	case victim.Do == Observe:
		return meetsDispatch
	}
	return meetsRepeat
}

func (g *guide) aimAt(p *plan, victim *stop, met meeting, m Move, past string, weight float64) {
	worth := weight * worthOfMeeting[met] * worthOf(victim.Op)
	what := string(met) + m.Action
	var unless *spot
	switch met {
	case meetsCaller:
		if what += string(m.Op); m.Op == victim.Op || m.Op == providers.OpKill {
			worth *= 2.5
		}
		fallthrough
	case meetsRepeat:
		if !victim.dead {
			unless = g.spot(victim)
		}
	case meetsFailure:
		if victim.point.Kind != points.Runtime {
			worth *= 0.03
		}
	case meetsKill:
		if m.Alone {
			what, worth = "a kill alone", worth*0.12
		}
	}
	if victim.others > 0 {
		what, worth = fmt.Sprint(what, victim.others), worth*0.1
	}
	add := func(worth float64, key ...any) {
		p.gains = append(p.gains, gain{entry(g.aims, past+fmt.Sprint(key...)), worth, unless})
	}
	if victim.dead {
		if met == meetsObserver && m.keys == 0 || met == meetsRead { // Settling does as much.
			worth *= 0.1
		}
		add(worth*3, victim.kind, " dead ", victim.deep, what)
		add(worth/3, victim.kind, " dead ", victim.keys, what)
		return
	}
	// What comes before a lock is unguarded, what was read may be out of date by the first write, and
	// a runtime's call is where a helper spends its time.
	if (victim.point.Kind == points.Lock || victim.point.Acts) && met != meetsKill || callsRuntime(victim.point) {
		worth *= 2
	}
	first := !p.disturbed
	if last := m == p.moves[len(p.moves)-1]; m.keys > 0 && last {
		add(worth/20, victim.kind, " ", victim.keys, what, m.keys) // The two finish in the order in which they began.
		return
	} else if first && !last {
		return // What follows could hide what this meeting does.
	}
	add(worth, victim.kind, " ", victim.keys, what)
	add(worth/3, victim.kind, " ", victim.keys, what, p.moves[0].State)
	if first {
		p.meeting, p.by, p.op, p.keys = met, m, victim.Op, victim.keys
		if victim.others > 0 || m.Alone || victim.Do == Observe && met != meetsDispatch {
			p.keys = 0
		} else if slices.Contains(requiredOps, victim.Op) && slices.Contains(requiredMeetings, met) {
			add(max(worth, weighty), victim.kind, " ", met)
		} else {
			add(worth, victim.kind, " ", met)
		}
		// Operations share code, so a step that none has been disturbed at comes first.
		add(worth/2, cmp.Or(victim.point.Step, fmt.Sprint(victim.Do, victim.keys)), what)
		if prelude := p.moves[1]; prelude.Do == Act { // Its invariant may need just this meeting to break.
			add(worth/2, prelude.Action, victim.kind, " ", victim.keys, what)
		}
		// That one operation has waited for the lock says nothing of another.
		if unless = nil; met == meetsCaller && callsRuntime(victim.point) {
			add(1.5*worthOf(victim.Op), what)
			add(0.5*worthOf(victim.Op), victim.kind, what)
		}
	}
}

// value is what a plan would add.
func (p *plan) value() (sum float64) {
	for _, g := range p.gains {
		worth := g.worth / ((1 + 2*g.tried) * (1 + 2*g.tried))
		if g.unless != nil && g.unless.locked {
			worth *= 0.15
		}
		sum += worth
	}
	if slices.ContainsFunc(p.spots, func(s *spot) bool { return s.beyond }) {
		sum *= 0.05
	}
	return sum
}

// weighty is the worth of an aim that is not left to chance.
const weighty = 0.75

// novel reports whether a plan aims at something of weight that has never been tried.
func (p *plan) novel() bool {
	return slices.ContainsFunc(p.gains, func(g gain) bool { return g.tried == 0 && g.worth >= weighty })
}

// sift keeps the first round, and of each other the shortest beginning that is novel.
func (g *guide) sift(rounds [][]Move) (plans []*plan) {
	for i, round := range rounds {
		for end := 3; end <= len(round); end++ {
			if p := g.plan(round[:end]); i == 0 && end == len(round) || i > 0 && p.novel() {
				p.begin()
				plans = append(plans, p)
				break
			}
		}
	}
	return plans
}

// begin counts a plan's aims as tried, before it runs, so that other workers choose others.
func (p *plan) begin() {
	for _, g := range p.gains {
		g.tried++
	}
}

// learn notes where a plan's calls ended before their points, and where a second caller waited.
func (g *guide) learn(p *plan, missed []Move, waited bool) {
	// How far a later call gets depends on where the earlier ones are, so only the first says much.
	if first := p.moves[1]; first.keys > 0 && slices.Contains(missed, first) {
		p.spots[0].beyond = true
	}
	if kind := callKind(Move{Do: Send, Op: p.op}, ""); waited && p.keys > 0 && (p.meeting == meetsCaller || p.meeting == meetsRepeat) {
		for keys := p.keys; keys < len(g.target.keys[p.op]); keys++ { // The waiter has tried again at each.
			entry(g.spots, spotKey{kind, keys}).locked = true
		}
	}
}
