package race

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// dice are rapid's choices. Its integers lean towards small values, so these are made of bits.
type dice struct{ t *rapid.T }

var bit = rapid.Bool()

func (d dice) below(n int) (value int) {
	const bits = 12
	for range bits {
		if value *= 2; bit.Draw(d.t, "") {
			value++
		}
	}
	return value * n >> bits
}

func (d dice) percent(p int) bool { return d.below(100) < p }

func pick[T any](d dice, from ...T) T { return from[d.below(len(from))] }

// generator chooses each move from the state that the last one left. It knows nothing of any plant.
type generator struct {
	dice
	w *world
	Schedule
	sandboxes []*sandbox
	// Each schedule has its own few kinds of disturbance, so that one kind can strike often.
	disturbances []Verb
	// unrest is the chance of a disturbance at a step, in percent.
	unrest int
	// last is the move that ran an actor last.
	last Move
	// passed counts the points that it has come to since.
	passed map[Point]int
}

// disturbances repeats each verb by how much of the code it can reach.
var disturbances = []Verb{
	Input, Input, Input, Upload, Upload, List, RepeatInput, Suspend, Resume, Stop, Start, Delete, Delete, Wait, Wait,
	Restart, Restart, Restart, LoseLease, LoseLease, EndHelper, EndHelper, DropReply, DropReply, Damage, Damage, CrashGuest, Fail, Fail, Fail,
	Switch, MaintenanceOn,
}

func (d dice) setup(plant string) Schedule {
	return Schedule{
		FormatVersion: FormatVersion, Plant: plant, Capacity: pick(d, 0, 0, 0, 1, 2),
		Backend: pick(d, slices.Concat(backends, []Backend{Directory, Directory, Disk, Disk, Disk})...),
	}
}

// play makes up the moves of a schedule as it runs them.
func (d dice) play(w *world, s Schedule) Schedule {
	g := &generator{dice: d, w: w, Schedule: s, unrest: pick(d, 1, 2, 4, 8)}
	g.sandboxes = w.sandboxes[:max(pick(d, 1, 1, 1, 2, 3), s.Capacity+min(s.Capacity, 1))]
	for range 1 + d.below(5) {
		g.disturbances = append(g.disturbances, pick(d, disturbances...))
	}
	for actions := 8 + d.below(20); actions > 0 && w.steps < maxSteps && w.ctx.Err() == nil && w.trouble == nil; {
		var m Move
		switch movable := g.movable(); {
		case len(movable) == 0:
			m = g.stimulus()
		case g.percent(g.unrest * g.exposure()):
			m = g.disturbance()
		default:
			g.step(movable)
			continue
		}
		if actions--; w.apply(m) {
			g.Moves = append(g.Moves, m)
		}
	}
	return g.Schedule
}

func (g *generator) movable() (moves []Move) {
	seen := map[Move]int{}
	for _, t := range g.w.tasks {
		kind := Move{Do: Run, Sandbox: t.sandbox, Actor: t.actor}
		m := kind
		if m.Nth = seen[kind]; g.w.mover(t) != nil {
			moves = append(moves, m)
		}
		seen[kind]++
	}
	return moves
}

// step moves one actor by one step. Mostly it is the one that moved last, so that others fall far behind.
func (g *generator) step(movable []Move) {
	m := g.last
	if !slices.Contains(movable, m) || g.percent(8) {
		if m = pick(g.dice, movable...); m.Actor != Worker { // What has been left behind tends to stay there.
			m = pick(g.dice, movable...)
		}
	}
	at := g.w.move(g.w.mover(g.w.find(m.Actor, m.Sandbox, m.Nth)))
	if n := len(g.Moves); m != g.last || n == 0 || g.Moves[n-1].Do != Run {
		g.Moves, g.passed = append(g.Moves, m), map[Point]int{}
	}
	run := &g.Moves[len(g.Moves)-1]
	run.To, run.Skip, g.last = at, g.passed[at], m
	g.passed[at]++
}

// exposure weighs the present point: a decision is most at risk just before it is committed.
func (g *generator) exposure() int {
	if len(g.Moves) == 0 {
		return 1
	}
	switch at := g.Moves[len(g.Moves)-1].To; {
	case g.sandbox().record.Generation == 0:
		return g.below(2) // Every schedule boots; few get far.
	case !at.After && strings.HasPrefix(at.Step, "commit:"):
		return 4
	default:
		return 1
	}
}

// sandbox is the one that moved last.
func (g *generator) sandbox() *sandbox {
	return g.w.sandbox(providers.SandboxID(cmp.Or(g.last.Sandbox, sandboxNames[0])))
}

func (g *generator) disturbance() Move {
	sb := g.sandbox()
	if g.percent(15) {
		sb = pick(g.dice, g.sandboxes...)
	}
	return g.move(pick(g.dice, g.disturbances...), sb)
}

// stimulus is for when nothing can move: mostly what takes a sandbox further through its life.
func (g *generator) stimulus() Move {
	sb := pick(g.dice, g.sandboxes...)
	if sb.deleted && len(g.sandboxes) < len(g.w.sandboxes) {
		g.sandboxes = g.w.sandboxes[:len(g.sandboxes)+1]
		sb = g.sandboxes[len(g.sandboxes)-1]
	}
	next, _ := g.w.untilNext()
	switch record := sb.record; {
	case !sb.exists() && g.percent(80):
		return g.move(Create, sb)
	case !sb.exists():
		return g.move(pick(g.dice, MaintenanceOff, MaintenanceOn, Switch), sb)
	case g.percent(20):
		return g.move(pick(g.dice, g.disturbances...), sb)
	case !record.Phase.Status().Settled() || record.Pending() > 0:
		return Move{Do: Wait, For: Duration(max(next, policy.Backoff))}
	case record.Phase == api.PhaseRunning && record.Finished == 0:
		return g.move(pick(g.dice, Input, Input, Upload, Suspend), sb)
	case record.Phase == api.PhaseRunning && g.percent(45):
		return Move{Do: Wait, For: Duration(policy.IdleAfter)}
	case record.Phase == api.PhaseRunning:
		return g.move(pick(g.dice, Input, Upload, Suspend, Suspend), sb)
	case record.Phase == api.PhaseSuspended && g.percent(20):
		return Move{Do: Wait, For: Duration(policy.Retention)}
	case record.Explicit:
		return g.move(Resume, sb)
	case record.Phase == api.PhaseSuspended:
		return g.move(pick(g.dice, Input, Input, Upload, List, Resume), sb)
	case record.OnDemand:
		return g.move(Input, sb)
	default:
		return g.move(Start, sb)
	}
}

func (g *generator) move(verb Verb, sb *sandbox) Move {
	m := Move{Do: verb}
	if !verbs[verb].global {
		m.Sandbox = sb.name
	}
	switch {
	case verb == Wait:
		m.For = Duration(pick(g.dice, policy.Backoff, policy.StartupTimeout, policy.Timeout, policy.IdleAfter, policy.Retention, 2*time.Hour))
	case verb == Fail:
		m.Call = pick(g.dice, calls...)
	case verb == Switch && !g.w.maintenance && g.percent(70): // As an operator would.
		m.Do = MaintenanceOn
	case !verbs[verb].fault && !verbs[verb].global:
		m.Hold, m.Slow = g.percent(12), verb == Input && g.percent(20)
	}
	return m
}
