// Package overlap looks for races and crash faults in a helper, as it is. It overlaps calls, holds
// and kills them at the points that package points finds, and judges the replies and the host against
// a model of the helper contract. It touches the run's directory, and the guests that it starts.
package overlap

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/google/renameio/v2"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/race/internal/schedules"
)

// FormatVersion is the version of a helper's schedule.json. Version 1 is package race's.
const FormatVersion = 2

// Schedule is the life of one sandbox. After its last move it is settled, killed and audited.
type Schedule struct {
	FormatVersion int `json:"format_version"`
	// Note is for the reader.
	Note string `json:"note,omitempty"`
	// Breaks names the rule that the schedule was saved for, if that is known.
	Breaks string `json:"breaks,omitempty"`
	Moves  []Move `json:"moves"`
}

// Verb is what a move does.
type Verb string

// The verbs.
const (
	// Reach takes the sandbox to a State by undisturbed calls.
	Reach Verb = "reach"
	// Send starts a call. For an attempt that was sent or observed before, it is a repeat or a late dispatch.
	Send    Verb = "send"
	Observe Verb = "observe"
	// Run moves a call on, or what a killed one has left.
	Run  Verb = "run"
	Kill Verb = "kill"
	// Fail runs a call to its next call of the runtime, and makes that fail.
	Fail Verb = "fail"
	// Act runs an action of the user's own.
	Act Verb = "act"
	// Settle finishes all calls and attempts, and judges the sandbox. Their names may then be used again.
	Settle Verb = "settle"
)

// State is what a sandbox holds while nothing is under way.
type State string

// The states.
const (
	Nothing   State = "nothing"
	Running   State = "running"
	Suspended State = "suspended"
	// Restored runs, and still has the snapshot that it came from.
	Restored State = "restored"
	// spent has been killed, or has lost its guest.
	spent State = "spent"
)

// Move is one step of a schedule. One that does not apply does nothing, so any part of a schedule is a schedule.
type Move struct {
	Do    Verb  `json:"do"`
	State State `json:"state,omitempty"`
	// Call numbers the call that the move starts or is about.
	Call int          `json:"call,omitempty"`
	Op   providers.Op `json:"op,omitempty"`
	// Attempt names a mutation's operation ID.
	Attempt string `json:"attempt,omitempty"`
	// To is the point at which the call is held. Without it, the call goes as far as it can.
	To string `json:"to,omitempty"`
	// Alone kills only the process that was started, and not the helper's others.
	Alone bool `json:"alone,omitempty"`
	// Action and Seed are those of Act.
	Action string `json:"action,omitempty"`
	Seed   uint64 `json:"seed,omitempty"`

	// A drawn move does not know its point's name. It goes on by so many key points, and then by so many others.
	keys, others int
}

func (m Move) holds() bool { return m.To != "" || m.keys > 0 }

func (m Move) String() string {
	subject := strings.TrimSpace(string(m.Op) + " " + m.Attempt)
	var text string
	switch m.Do {
	case Reach:
		return "the sandbox is brought to the state " + string(m.State)
	case Send:
		text = fmt.Sprintf("call %d sends %s", m.Call, subject)
	case Observe:
		text = fmt.Sprintf("call %d observes %s", m.Call, subject)
	case Run:
		text = fmt.Sprintf("call %d goes on", m.Call)
	case Kill:
		if m.Alone {
			return fmt.Sprintf("the first process of call %d is killed", m.Call)
		}
		return fmt.Sprintf("the helper of call %d is killed", m.Call)
	case Fail:
		return fmt.Sprintf("the runtime fails call %d", m.Call)
	case Act:
		return "your action " + m.Action
	case Settle:
		return "faults stop"
	}
	if m.To != "" {
		text += ", as far as " + m.To
	}
	return text
}

// Length counts the moves that are actions or faults.
func (s Schedule) Length() (n int) {
	for _, m := range s.Moves {
		if m.Do != Settle {
			n++
		}
	}
	return n
}

// Save writes the schedule, a move on each line.
func (s Schedule) Save(path string) error { return renameio.WriteFile(path, s.encode(), 0o644) }

// FileName is a name that differs from that of any other schedule.
func (s Schedule) FileName() string {
	rule := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}, s.Breaks)
	return fmt.Sprintf("%.40s-%.4x.json", rule, sha256.Sum256(s.encode()))
}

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
	if len(s.Moves) == 0 || len(s.Moves) > schedules.MaxMoves {
		return s, fmt.Errorf("a schedule has 1 to %d moves, not %d", schedules.MaxMoves, len(s.Moves))
	}
	for i, m := range s.Moves {
		if err := m.validate(); err != nil {
			return s, fmt.Errorf("move %d: %w", i+1, err)
		}
	}
	return s, nil
}

var (
	verbs  = []Verb{Reach, Send, Observe, Run, Kill, Fail, Act, Settle}
	states = []State{Nothing, Running, Suspended, Restored}
	reads  = []providers.Op{providers.OpGetInfo, providers.OpRunCommand, providers.OpInspectCompute}
)

func (m Move) validate() error {
	starts := m.Do == Send || m.Do == Observe
	switch {
	case !slices.Contains(verbs, m.Do):
		return fmt.Errorf("unknown move %.40q; there are %v", m.Do, verbs)
	case m.Do == Reach && !slices.Contains(states, m.State):
		return fmt.Errorf("unknown state %.40q; there are %v", m.State, states)
	case m.Do == Act && m.Action == "":
		return errors.New("act needs an action")
	case m.Call < 1 && m.Do != Reach && m.Do != Act && m.Do != Settle:
		return fmt.Errorf("%s needs the positive number of a call", m.Do)
	case starts && !m.Op.Mutates() && (m.Do == Observe || !slices.Contains(reads, m.Op)):
		return fmt.Errorf("there is no operation %.40q to %s", m.Op, m.Do)
	case starts && m.Op.Mutates() && m.Attempt == "":
		return fmt.Errorf("%s needs a name for its attempt", m.Op)
	case m.To != "" && !strings.HasPrefix(m.To, "before "):
		return fmt.Errorf(`a point begins with "before ", and %.40q does not`, m.To)
	}
	return nil
}

// Crash is the schedule in which an operation's helper is killed at a point or, without kill, is observed there.
func Crash(from State, op providers.Op, point string, kill bool) Schedule {
	fault := Move{Do: Observe, Call: 2, Op: op, Attempt: "a"}
	if kill {
		fault = Move{Do: Kill, Call: 1}
	}
	return Schedule{Moves: []Move{{Do: Reach, State: from}, {Do: Send, Call: 1, Op: op, Attempt: "a", To: point}, fault}}
}
