package race

import (
	"iter"
	"slices"
	"time"
)

// task is a coroutine: a worker, a helper, a request or a slow input. Only one runs at a time.
type task struct {
	actor   Actor
	sandbox string
	// server is whose death ends the task; nil for helpers and guests.
	server *server
	// helper is the one that a worker waits for.
	helper *task

	at   Point
	done bool
	// A blocked task goes on once ready holds or the clock reaches until.
	ready func() bool
	until time.Time

	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
}

type timer struct {
	at   time.Time
	wake func()
}

// scheduler holds the tasks and the virtual clock.
type scheduler struct {
	now     time.Time
	tasks   []*task
	timers  []*timer
	current *task
	steps   int
}

// killed unwinds a task, which releases its locks as a process's death would.
type killed struct{}

func (s *scheduler) spawn(actor Actor, sandbox string, owner *server, body func()) *task {
	t := &task{actor: actor, sandbox: sandbox, server: owner}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (killed{}) {
				panic(r)
			}
		}()
		t.yield = yield
		body()
	})
	s.tasks = append(s.tasks, t)
	return t
}

// pause hands control back to the schedule. Outside a task it does nothing.
func (s *scheduler) pause(at Point) { s.block(at, nil, time.Time{}) }

func (s *scheduler) block(at Point, ready func() bool, until time.Time) {
	t := s.current
	if t == nil {
		return
	}
	t.at, t.ready, t.until = at, ready, until
	if !t.yield(struct{}{}) {
		panic(killed{})
	}
}

func (s *scheduler) runnable(t *task) bool {
	return !t.done && (t.ready == nil || t.ready() || !s.now.Before(t.until))
}

// step runs a task to its next point.
func (s *scheduler) step(t *task) Point {
	s.current = t
	s.steps++
	_, alive := t.resume()
	if s.current = nil; !alive {
		s.kill(t)
	}
	return t.at
}

func (s *scheduler) kill(t *task) {
	t.stop()
	t.done = true
	s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == t })
	if t.helper != nil {
		t.helper.actor = Orphan
	}
}

// find returns an actor's task, whether or not it can move.
func (s *scheduler) find(actor Actor, sandbox string, nth int) *task {
	for _, t := range s.tasks {
		if t.actor == actor && t.sandbox == sandbox {
			if nth--; nth < 0 {
				return t
			}
		}
	}
	return nil
}

// mover returns the task that moves when t is told to, or nil.
func (s *scheduler) mover(t *task) *task {
	switch {
	case t == nil || t.actor == awaited:
		return nil
	case s.runnable(t):
		return t
	case t.helper != nil && s.runnable(t.helper):
		return t.helper
	}
	return nil
}

func (s *scheduler) at(t time.Time, wake func()) (cancel func()) {
	entry := &timer{at: t, wake: wake}
	s.timers = append(s.timers, entry)
	return func() { s.timers = slices.DeleteFunc(s.timers, func(other *timer) bool { return other == entry }) }
}

// advance moves the clock, and fires the timers that are due.
func (s *scheduler) advance(d time.Duration) {
	s.now = s.now.Add(d)
	for {
		i := slices.IndexFunc(s.timers, func(t *timer) bool { return !t.at.After(s.now) })
		if i < 0 {
			return
		}
		due := s.timers[i]
		s.timers = slices.Delete(s.timers, i, i+1)
		due.wake()
	}
}

// untilNext is the time to the next timer or timeout, if there is one.
func (s *scheduler) untilNext() (time.Duration, bool) {
	var times []time.Time
	for _, t := range s.timers {
		times = append(times, t.at)
	}
	for _, t := range s.tasks {
		if !s.runnable(t) {
			times = append(times, t.until)
		}
	}
	if len(times) == 0 {
		return 0, false
	}
	return max(0, slices.MinFunc(times, time.Time.Compare).Sub(s.now)), true
}
