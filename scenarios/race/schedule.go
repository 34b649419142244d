// Package race looks for races in the lifecycle, and reduces each to a short schedule that fails
// the same way every time. It drives the real control plane, store, attempt journal and agent on a
// virtual clock, one step at a time. Package overlap explores a target's helper instead. It touches the
// databases that it makes and, to replay a schedule on a Target, that target's guests.
package race

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/wakeproof/wakeproof/scenarios/race/internal/schedules"
)

// FormatVersion is the version of schedule.json.
const FormatVersion = 1

// maxWait bounds a move that lets time pass.
const maxWait = 1000 * time.Hour

// Schedule is a run of the model, spelt out. After its last move, faults stop and the ending begins.
type Schedule struct {
	FormatVersion int `json:"format_version"`
	// Note is for the reader.
	Note string `json:"note,omitempty"`
	// Plant is the planted race, if any.
	Plant string `json:"plant,omitempty"`
	// Breaks is the number of the invariant that the schedule was saved for, if that is known.
	Breaks int `json:"breaks,omitempty"`
	// Real says that it was found on a real backend, so the simulation cannot clear it.
	Real bool `json:"real,omitempty"`
	// Backend is what is simulated. A Target takes its place.
	Backend Backend `json:"backend,omitempty"`
	// Capacity bounds the allocations; 0 means no bound.
	Capacity int    `json:"capacity,omitempty"`
	Moves    []Move `json:"moves"`
}

// Move is a user's action, a fault, the passing of time, or a turn for one actor. One that does not
// apply when its time comes does nothing, so any part of a schedule is a schedule.
type Move struct {
	Do      Verb   `json:"do"`
	Sandbox string `json:"sandbox,omitempty"`

	// Hold stops a user's request before its commit, until a client is run.
	Hold bool `json:"hold,omitempty"`
	// Slow keeps an input running in the guest, until the guest is run.
	Slow bool `json:"slow,omitempty"`
	// Call is what Fail makes fail.
	Call Call `json:"call,omitempty"`
	// For is how long Wait is.
	For Duration `json:"for,omitempty"`

	// Run moves the Nth such Actor of the sandbox until it has passed To Skip times and is there
	// again or, without To, until it can go no further.
	Actor Actor `json:"actor,omitempty"`
	Nth   int   `json:"nth,omitempty"`
	To    Point `json:"to,omitzero"`
	Skip  int   `json:"skip,omitempty"`
}

// Point is where an actor can be stopped: at a step of the control plane, such as commit:waking,
// of a helper, such as helper:resume:dispatch, or at either end of a helper, such as helper:resume.
type Point struct {
	Step  string `json:"step"`
	After bool   `json:"after,omitempty"`
}

func (p Point) String() string {
	if p.After {
		return "after " + p.Step
	}
	return "before " + p.Step
}

// Duration is a time.Duration that is saved as text.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Length counts the user actions, faults and waits: all but the turns of actors.
func (s Schedule) Length() (n int) {
	for _, m := range s.Moves {
		if m.Do != Run && m.Do != Settle {
			n++
		}
	}
	return n
}

// Save writes the schedule, a move on each line.
func (s Schedule) Save(path string) error { return renameio.WriteFile(path, s.encode(), 0o644) }

func (s Schedule) encode() []byte {
	moves := s.Moves
	s.FormatVersion, s.Moves = FormatVersion, []Move{}
	return schedules.Encode(s, moves)
}

// Load reads a schedule file.
func Load(path string) (Schedule, error) { return schedules.Load(path, parse) }

func parse(data []byte) (Schedule, error) {
	s, err := schedules.Decode[Schedule](data, FormatVersion)
	if err != nil {
		return s, err
	}
	return s, s.validate()
}

func (s Schedule) validate() error {
	switch _, err := FindPlant(s.Plant); {
	case err != nil:
		return err
	case s.Backend != "" && !slices.Contains(backends, s.Backend):
		return fmt.Errorf("unknown backend %.40q; there are %v", s.Backend, backends)
	case s.Capacity < 0 || s.Breaks < 0:
		return errors.New("capacity and breaks cannot be negative")
	case len(s.Moves) == 0 || len(s.Moves) > schedules.MaxMoves:
		return fmt.Errorf("a schedule has 1 to %d moves, not %d", schedules.MaxMoves, len(s.Moves))
	}
	for i, m := range s.Moves {
		if err := m.validate(); err != nil {
			return fmt.Errorf("move %d: %w", i+1, err)
		}
	}
	return nil
}

func (m Move) validate() error {
	switch verb, known := verbs[m.Do]; {
	case !known:
		return fmt.Errorf("unknown move %.40q", m.Do)
	case !verb.global && !slices.Contains(sandboxNames, m.Sandbox):
		return fmt.Errorf("%s needs one of the sandboxes %v, not %.40q", m.Do, sandboxNames, m.Sandbox)
	case m.Do == Run && !slices.Contains(actors, m.Actor):
		return fmt.Errorf("unknown actor %.40q; there are %v", m.Actor, actors)
	case m.Do == Fail && !slices.Contains(calls, m.Call):
		return fmt.Errorf("unknown call %.40q; there are %v", m.Call, calls)
	case m.Do == Wait && (m.For <= 0 || time.Duration(m.For) > maxWait):
		return fmt.Errorf("a wait is positive and at most %s", maxWait)
	case m.Nth < 0 || m.Skip < 0:
		return errors.New("nth and skip cannot be negative")
	}
	return nil
}
