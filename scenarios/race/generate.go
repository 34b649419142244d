package race

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/scenarios/race/internal/schedules"
)

// dice are rapid's choices.
type dice struct{ t *rapid.T }

func (d dice) below(n int) int { return schedules.Below(d.t, n) }

func (d dice) percent(p int) bool { return d.below(100) < p }

func pick[T any](d dice, from ...T) T { return from[d.below(len(from))] }

// generator chooses each move from the state that the last one left. It knows nothing of any plant.
type generator struct {
	dice
	w *world
	Schedule
	// A spare takes the place of a sandbox that was deleted.
	sandboxes, spare []*sandbox
	// Each schedule has its own few kinds of disturbance, so that one kind can strike often.
	disturbances []Verb
	// unrest is the chance of a disturbance at a step, in percent.
	unrest int
	hot    map[Point]bool
	// neglect is the chance that a suspended sandbox is left to expire.
	neglect int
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
	g := &generator{dice: d, w: w, Schedule: s, unrest: pick(d, 0, 1, 2, 5), neglect: pick(d, 10, 10, 50), hot: map[Point]bool{}}
	n := max(pick(d, 1, 1, 1, 2, 3), s.Capacity+1)
	g.sandboxes, g.spare = slices.Clone(w.sandboxes[:n]), w.sandboxes[n:]
	for range 1 + d.below(5) {
		g.disturbances = append(g.disturbances, pick(d, disturbances...))
	}
	for actions := 10 + d.below(30); actions > 0 && w.steps < maxSteps && w.ctx.Err() == nil && w.trouble == nil; {
		var m Move
		if movable := g.movable(); len(movable) == 0 {
			m = g.stimulus()
		} else if strike, atCommit := g.strikes(); strike {
			m = g.disturbance(atCommit)
		} else {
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

// strikes decides whether to disturb at the present point. Each schedule has its own few hot points,
// so that a point which is seldom reached is still often struck. A decision is most at risk just
// before it is committed.
func (g *generator) strikes() (strike, atCommit bool) {
	var at Point
	if len(g.Moves) > 0 {
		at = g.Moves[len(g.Moves)-1].To
	}
	atCommit = !at.After && strings.HasPrefix(at.Step, "commit:")
	if _, known := g.hot[at]; !known {
		g.hot[at] = at.Step != "" && (g.percent(2) || atCommit && g.percent(20))
	}
	if g.sandbox().record.Generation == 0 && g.percent(70) { // Every schedule boots; few get far.
		return false, false
	}
	return g.percent(g.unrest) || g.hot[at] && g.percent(50), atCommit
}

// sandbox is the one that moved last.
func (g *generator) sandbox() *sandbox {
	return g.w.sandbox(providers.SandboxID(cmp.Or(g.last.Sandbox, sandboxNames[0])))
}

func (g *generator) disturbance(atCommit bool) Move {
	sb := g.sandbox()
	if g.percent(15) {
		sb = pick(g.dice, g.sandboxes...)
	}
	if atCommit && g.percent(50) { // What a commit races with is another commit.
		return g.move(pick(g.dice, Input, Input, Input, Upload, Suspend, Resume, Stop, Start, Delete, Delete), sb)
	}
	return g.move(pick(g.dice, g.disturbances...), sb)
}

// stimulus is for when nothing can move: mostly what takes a sandbox further through its life.
func (g *generator) stimulus() Move {
	i := g.below(len(g.sandboxes))
	if g.sandboxes[i].deleted && len(g.spare) > 0 {
		g.sandboxes[i], g.spare = g.spare[0], g.spare[1:]
	}
	sb := g.sandboxes[i]
	next, _ := g.w.untilNext()
	switch record := sb.record; {
	case !sb.exists() && g.w.maintenance:
		return g.move(pick(g.dice, MaintenanceOff, MaintenanceOff, MaintenanceOff, Create, Switch), sb)
	case !sb.exists():
		return g.move(Create, sb)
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
	case record.Phase == api.PhaseSuspended && g.percent(g.neglect):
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
