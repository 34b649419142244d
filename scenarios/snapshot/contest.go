package snapshot

import (
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// contest puts a suspicion to an experiment. A host that got busier gives the same figures as a
// sandbox that got worse, so the suspect takes turns with a control, where any load falls on both.
type contest struct {
	// The suspect loses a turn if it needs more than the control by this ratio and margin.
	ratio  float64
	margin time.Duration
	// It is guilty once its losses lead its other turns by convict, and cleared once they trail by acquit.
	convict, acquit int
}

const maxTurns = 48

func (c contest) worse(suspect, control time.Duration) bool {
	return suspect > time.Duration(float64(control)*c.ratio)+c.margin
}

type score struct{ lost, turns int }

func (s score) lead() int      { return 2*s.lost - s.turns }
func (s score) String() string { return fmt.Sprintf("%d of %d turns", s.lost, s.turns) }

// play takes turns until they decide.
func (c contest) play(turn func(n int) (lost bool, err error)) (s score, err error) {
	for s.turns < maxTurns && -c.acquit < s.lead() && s.lead() < c.convict {
		lost, err := turn(s.turns)
		if err != nil {
			return s, err
		}
		if s.turns++; lost {
			s.lost++
		}
	}
	return s, nil
}

func (c contest) judge(r *runner.Result, s score, expected, observed string) error {
	switch {
	case s.lead() >= c.convict:
		return runner.Failf(expected, "%s", observed)
	case s.lead() > -c.acquit:
		return runner.Undecidedf(runner.Host, "%s; the host is too noisy to tell", observed)
	}
	r.Detailf("%s, so suspension is not the cause", observed)
	return nil
}

// inTurn measures both sides, and lets each go first in every other turn.
func inTurn[T any](n int, suspect, control func() (T, error)) (ofSuspect, ofControl T, err error) {
	if n%2 == 1 {
		ofControl, ofSuspect, err = inTurn(0, control, suspect)
	} else if ofSuspect, err = suspect(); err == nil {
		ofControl, err = control()
	}
	return ofSuspect, ofControl, err
}
