package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// What is remembered of finished Turns. It is guest memory, and so part of every snapshot.
const (
	keptResults     = 1024
	keptResultBytes = 4 * MaxOutput
	keptIDs         = 50_000
)

// outcome is how a Turn ended: one of the two is set.
type outcome struct {
	result *providers.Result
	err    *Error
}

func (o outcome) failed() bool { return o.err != nil || o.result != nil && o.result.ExitCode != 0 }

func (o outcome) size() int {
	if o.result == nil {
		return 0
	}
	return len(o.result.Stdout) + len(o.result.Stderr)
}

var dropped = outcome{err: refuse(ErrOutcomeLost, "the Turn ran, but its result was dropped to make room for later ones")}

type turnLog struct {
	running  map[TurnID]chan struct{}
	outcomes map[TurnID]outcome
	// order lists finished Turns, oldest first. The last kept of them still have their results.
	order       []TurnID
	kept, bytes int
}

func newTurnLog() turnLog {
	return turnLog{running: map[TurnID]chan struct{}{}, outcomes: map[TurnID]outcome{}}
}

func (l turnLog) clone() turnLog {
	l.running, l.outcomes, l.order = maps.Clone(l.running), maps.Clone(l.outcomes), slices.Clone(l.order)
	for id := range l.running {
		l.running[id] = make(chan struct{})
	}
	return l
}

func (l turnLog) knows(id TurnID) bool {
	_, finished := l.outcomes[id]
	return finished || l.running[id] != nil
}

func (l *turnLog) record(id TurnID, o outcome) {
	l.outcomes[id], l.order = o, append(l.order, id)
	l.kept, l.bytes = l.kept+1, l.bytes+o.size()
	for l.kept > keptResults || l.bytes > keptResultBytes {
		oldest := l.order[len(l.order)-l.kept]
		l.kept, l.bytes = l.kept-1, l.bytes-l.outcomes[oldest].size()
		l.outcomes[oldest] = dropped
	}
	if len(l.order) > keptIDs {
		delete(l.outcomes, l.order[0])
		l.order = l.order[1:]
	}
}

// turn starts the Turn if it is new, and waits up to req.Wait for its result.
func (m *Machine) turn(ctx context.Context, req Request) (*providers.Result, *Error) {
	id := req.Turn.ID
	m.mu.Lock()
	isNew, err := m.admitTurn(req)
	done, env := m.turns.running[id], m.env
	m.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if isNew {
		m.effects.Start(req.Turn, env, func(result providers.Result) { m.finish(id, result) })
	}
	if done != nil && req.Wait > 0 {
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(req.Wait):
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.turns.outcomes[id].result, m.turns.outcomes[id].err
}

func (m *Machine) admitTurn(req Request) (isNew bool, err *Error) {
	if err := m.admit(req.Credential); err != nil {
		return false, err
	}
	turn := req.Turn
	switch {
	case turn.ID == "" || len(turn.ID) > MaxTurnID:
		return false, refuse(ErrBadRequest, "a Turn needs an ID of 1 to %d bytes", MaxTurnID)
	case m.turns.knows(turn.ID):
		return false, nil
	case req.Op == OpAwait:
		return false, refuse(ErrUnknownTurn, "Turn %q was never admitted", turn.ID)
	case len(turn.Command.Argv) == 0:
		return false, refuse(ErrBadRequest, "a Turn needs a command")
	case len(turn.Command.Stdin) > MaxInput:
		return false, errInputSize(len(turn.Command.Stdin))
	case m.status.Running >= MaxRunning:
		return false, refuse(ErrBusy, "%d Turns are running, which is the limit", m.status.Running)
	}
	m.turns.running[turn.ID] = make(chan struct{})
	m.status.Running++
	return true, nil
}

func (m *Machine) finish(id TurnID, result providers.Result) {
	o := outcome{result: &result}
	if err := m.effects.Sync(); err != nil {
		o = outcome{err: refuse(ErrOutcomeLost, "the Turn exited %d, but the workspace could not be synced: %v", result.ExitCode, err)}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turns.record(id, o)
	close(m.turns.running[id])
	delete(m.turns.running, id)
	m.status.Running--
}
