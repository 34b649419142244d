package race

import (
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// maxSteps bounds one move, so that a livelock is a finding and not a hang.
const maxSteps = 20_000

// apply makes one move, and reports whether it applied and came to its point.
func (w *world) apply(m Move) bool {
	w.note("", "%s%s", movePrefix, m)
	applied := w.do(m)
	if m.Do != Run && m.Do != Settle {
		w.steps++
	}
	if applied {
		w.coverage.move(m)
	}
	w.watch()
	return applied
}

func (w *world) do(m Move) bool {
	switch m.Do {
	case Run:
		return w.run(m)
	case Settle:
		w.settle()
	case Wait:
		for _, t := range w.tasks { // For these, waiting is a stall.
			w.sandbox(providers.SandboxID(t.sandbox)).harmed = true
		}
		w.advance(time.Duration(m.For))
	case Restart:
		w.bury(w.server)
		w.open(w.installation, lifecycle.MaintenanceAsStored)
	case LoseLease:
		w.bury(w.deposed)
		w.deposed = w.server
		for _, t := range w.tasks {
			if t.actor == Worker {
				t.actor = OldWorker
			}
		}
		w.open(w.installation, lifecycle.MaintenanceAsStored)
	case Switch:
		w.bury(w.server)
		if w.open(w.installation+1, lifecycle.MaintenanceOn) {
			w.coverage.add(Outcomes, "switch:accepted")
		} else {
			w.coverage.add(Outcomes, "switch:refused")
			w.note("", "the switch is refused, and the server starts as it was")
			w.open(w.installation, lifecycle.MaintenanceAsStored)
		}
	case MaintenanceOn, MaintenanceOff:
		controller := w.server.controller
		w.request(Move{Sandbox: sandboxNames[0]}, func() error { return controller.SetMaintenance(w.ctx, m.Do == MaintenanceOn) })
	default:
		sb := w.sandbox(providers.SandboxID(m.Sandbox))
		if verbs[m.Do].fault {
			return w.injure(sb, m)
		}
		return w.ask(sb, m)
	}
	return true
}

func (w *world) run(m Move) bool {
	// A real helper has no inner points: it is stopped at its start, where a kill falls at a seeded moment.
	if _, simulated := w.host.(*simulation); !simulated && strings.Count(m.To.Step, ":") == 2 {
		m.To, m.Skip = Point{Step: m.To.Step[:strings.LastIndex(m.To.Step, ":")]}, 0
	}
	skip := m.Skip
	for range maxSteps {
		t := w.mover(w.find(m.Actor, m.Sandbox, m.Nth))
		if t == nil {
			return m.To.Step == ""
		}
		if at := w.move(t); at == m.To {
			if skip--; skip < 0 {
				break
			}
		}
	}
	return true
}

// move is one step of one task.
func (w *world) move(t *task) Point {
	at := w.step(t)
	w.watch()
	if _, simulated := w.host.(*simulation); simulated && t.done && t.actor == Worker {
		w.probe(w.sandbox(providers.SandboxID(t.sandbox)))
	}
	return at
}

// watch audits a simulation after every change. A real host is audited at the end.
func (w *world) watch() {
	if _, simulated := w.host.(*simulation); simulated && w.changed {
		w.audit()
	}
}

// settle runs the tasks in turn until none can move, and reports whether that came to pass.
func (w *world) settle() bool {
	for limit := w.steps + maxSteps; w.steps < limit && w.ctx.Err() == nil; {
		start := w.steps
		for _, t := range slices.Clone(w.tasks) {
			if t := w.mover(t); t != nil {
				w.move(t)
			}
		}
		if w.steps == start {
			return true
		}
	}
	return false
}

func (w *world) injure(sb *sandbox, m Move) bool {
	var helper *task
	if worker := w.find(Worker, sb.name, 0); worker != nil && worker.helper != nil && worker.helper.actor == awaited {
		helper = worker.helper
	}
	switch {
	case !sb.exists():
		return false
	case m.Do == DropReply:
		if helper == nil {
			return false
		}
		helper.actor = Orphan
	case m.Do == EndHelper:
		if helper == nil || helper.done {
			helper = w.find(Orphan, sb.name, 0)
		}
		if helper == nil {
			return false
		}
		if w.host.inject(m) { // A real helper has to be started before it can be killed.
			w.move(helper)
		}
		w.kill(helper)
	case m.Do == Fail && (m.Call == CallCommit || m.Call == CallCommitReply):
		sb.armed = append(sb.armed, m.Call)
		sb.harmed = sb.harmed || m.Call == CallCommitReply // An attempt that is stored and not sent costs a try.
		return true
	case !w.host.inject(m):
		return false
	}
	if sb.harmed = true; m.Do == CrashGuest && sb.record.Phase == api.PhaseRunning {
		sb.atCrash = sb.record
	}
	return true
}
