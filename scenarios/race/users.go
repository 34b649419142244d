package race

import (
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// What guests run. The simulated guest knows the two scripts, and does what they do.
const (
	uploadPath  = "uploaded"
	initScript  = `echo init >> ran`
	inputScript = `echo "$1" >> ran; cat ` + uploadPath + ` 2>/dev/null; echo; cat ran`
	slowMark    = "slow"
)

func (w *world) ask(sb *sandbox, m Move) bool {
	controller := w.server.controller
	if m.Do == Create {
		if sb.creating || sb.deleted {
			return false
		}
		sb.creating = true
		w.request(m, func() error {
			defer func() { sb.creating = false }()
			_, err := controller.Create(w.ctx, api.Create{Key: sb.name, Configuration: api.Configuration{Init: []string{"sh", "-c", initScript}}})
			return err
		})
		return true
	}
	if !sb.exists() || m.Do == RepeatInput && sb.lastInput == nil {
		return false
	}
	var in api.Input
	switch key := fmt.Sprintf("%s-%d", m.Do, sb.inputs+1); m.Do {
	case Input:
		in = api.Input{Key: key, Argv: []string{"sh", "-c", inputScript, "sh", key}}
		if m.Slow {
			in.Argv = append(in.Argv, slowMark)
		}
	case Upload:
		in = api.Input{Key: key, Kind: api.KindUpload, Path: uploadPath, Data: []byte(key)}
	case List:
		in = api.Input{Key: key, Kind: api.KindList}
	case RepeatInput:
		in = *sb.lastInput
	default:
		w.request(m, func() error {
			_, err := controller.Request(w.ctx, sb.id, api.Action(m.Do))
			return err
		})
		return true
	}
	sb.inputs, sb.lastInput = sb.inputs+1, &in
	w.request(m, func() error {
		_, err := controller.Submit(w.ctx, sb.id, in)
		if err == nil && !sb.stored[in.Key] { // The tap has recorded those that were stored.
			w.rec.Record(sb.id, history.Accepted{Input: in.Key})
		}
		return err
	})
	return true
}

// request runs a user's request: to its end or, if it is held, to its first commit.
func (w *world) request(m Move, send func() error) {
	id := w.sandbox(providers.SandboxID(m.Sandbox)).id
	t := w.spawn(Client, m.Sandbox, w.server, func() {
		if refusal, ok := errors.AsType[*api.Error](send()); ok {
			w.note(id, "the request is refused: %v", refusal)
			w.coverage.add(Outcomes, "request:"+string(refusal.Code))
		}
		w.current.at = Point{Step: "answered"}
	})
	for w.move(t); !m.Hold && !t.done; {
		w.move(t)
	}
}
