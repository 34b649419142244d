package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/providers"
)

// recorder is Effects that only keep a log.
type recorder struct {
	log                []string
	frozen             bool
	output             []byte
	freezeErr, syncErr error
	// finish is that of the last Turn, if hold kept it running.
	hold   bool
	finish func(providers.Result)
}

func (r *recorder) Start(turn Turn, _ map[string]string, finish func(providers.Result)) {
	if r.log, r.finish = append(r.log, "run "+string(turn.ID)), finish; !r.hold {
		finish(providers.Result{Stdout: r.output})
	}
}
func (r *recorder) Write(string, []byte) error   { r.log = append(r.log, "write"); return nil }
func (r *recorder) List(string) ([]Entry, error) { return nil, nil }
func (r *recorder) Sync() error                  { r.log = append(r.log, "sync"); return r.syncErr }
func (r *recorder) Repair(Repair) error          { r.log = append(r.log, "repair"); return nil }
func (r *recorder) Thaw()                        { r.log, r.frozen = append(r.log, "thaw"), false }
func (r *recorder) Freeze() error {
	r.log, r.frozen = append(r.log, "freeze"), true
	return r.freezeErr
}

func enrolled(t rapid.TB) (*Machine, *recorder, Client) {
	effects := new(recorder)
	m := NewMachine("boot", effects)
	c := Client{Exec: m.Exec, Credential: "one"}
	want(t, c.Enrol(context.Background(), 1, nil), nil)
	return m, effects, c
}

func want(t rapid.TB, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Fatalf("got %v, want %v", got, wanted)
	}
}

func run(c Client, id TurnID) error {
	_, err := c.Turn(context.Background(), Turn{ID: id, Command: providers.Command{Argv: []string{"true"}}}, 0)
	return err
}

func TestHandshake(t *testing.T) {
	m, effects, old := enrolled(t)
	ctx, s := t.Context(), Suspension{Number: 4, Secret: "secret"}
	want(t, old.Enrol(ctx, 1, nil), nil)
	want(t, Client{Exec: m.Exec, Credential: "other"}.Enrol(ctx, 1, nil), ErrCredential)
	want(t, old.UploadOnce(ctx, "upload", "f", nil), nil)
	want(t, old.UploadOnce(ctx, "upload", "f", nil), nil)
	want(t, run(old, "a"), nil)
	want(t, old.Park(ctx, s), nil)
	want(t, old.Park(ctx, s), nil)
	want(t, run(old, "b"), ErrParked)

	fresh := Client{Exec: m.Clone(effects).Exec, Credential: "two"}
	old.Exec = fresh.Exec
	wrong := Suspension{Number: 4, Secret: "guess"}
	want(t, fresh.Prove(ctx, wrong), ErrProof)
	want(t, fresh.Activate(ctx, wrong, 2), ErrProof)
	want(t, run(fresh, "b"), ErrCredential)
	for range 2 {
		want(t, fresh.Prove(ctx, s), nil)
		want(t, fresh.Activate(ctx, s, 2), nil)
	}
	want(t, run(old, "b"), ErrCredential)
	want(t, old.Activate(ctx, s, 1), ErrCredential)
	want(t, Client{Exec: fresh.Exec, Credential: "three"}.Activate(ctx, s, 3), ErrCredential)
	want(t, run(fresh, "a"), nil)
	want(t, run(fresh, "b"), nil)
	if got := strings.Join(effects.log, ", "); got != "write, sync, run a, sync, freeze, sync, repair, thaw, run b, sync" {
		t.Errorf("effects: %s", got)
	}
	if got := m.Status(); got.Phase != PhaseParked || got.Generation != 1 {
		t.Errorf("waking the copy changed the original: %+v", got)
	}
	want(t, Client{Exec: NewMachine("again", effects).Exec}.Prove(ctx, s), ErrNotEnrolled)
}

func TestReplayedProofIsRefused(t *testing.T) {
	m, _, c := enrolled(t)
	s := Suspension{Number: 1, Secret: "secret"}
	want(t, c.Park(t.Context(), s), nil)
	var first *providers.Result
	c.Exec = func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
		if bytes.Contains(cmd.Stdin, []byte(s.Secret)) {
			t.Error("the proof carries the secret")
		}
		if first == nil {
			result, _ := m.Exec(ctx, cmd)
			first = &result
		}
		return *first, nil
	}
	want(t, c.Prove(t.Context(), s), nil)
	want(t, c.Prove(t.Context(), s), ErrProof)
}

func TestParkThatCannotFinishChangesNothing(t *testing.T) {
	m, effects, c := enrolled(t)
	s := Suspension{Number: 1, Secret: "secret"}
	effects.hold = true
	want(t, run(c, "a"), nil)
	want(t, c.Park(t.Context(), s), ErrBusy)
	effects.finish(providers.Result{})
	effects.freezeErr = errors.New("stuck")
	want(t, c.Park(t.Context(), s), ErrBusy)
	effects.freezeErr, effects.syncErr, effects.hold = nil, errors.New("I/O error"), false
	want(t, c.Park(t.Context(), s), ErrGuest)
	if effects.frozen || m.Status().Phase != PhaseActive {
		t.Errorf("frozen: %v, %+v", effects.frozen, m.Status())
	}
	want(t, run(c, "unsynced"), ErrOutcomeLost)
	want(t, c.Upload(t.Context(), "f", nil), ErrGuest)
}

// A request may arrive again, or for the first time, at any later moment.
func TestLateRequestsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, effects, c := enrolled(t)
		ctx, gen, lose := context.Background(), providers.Generation(1), false
		var sent []providers.Command
		c.Exec = func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
			if sent = append(sent, cmd); lose {
				return providers.Result{}, errors.New("lost")
			}
			return m.Exec(ctx, cmd)
		}
		deliverLate := func() {
			before := m.Status()
			for _, cmd := range rapid.SliceOfN(rapid.SampledFrom(sent), 0, 4).Draw(t, "late") {
				_, _ = m.Exec(ctx, cmd)
			}
			if m.Status() != before || effects.frozen != (before.Phase == PhaseParked) {
				t.Fatalf("%+v became %+v, frozen: %v", before, m.Status(), effects.frozen)
			}
		}
		for number := range int64(5) {
			s := Suspension{Number: number + 1, Secret: NewSecret()}
			lose = rapid.Bool().Draw(t, "park is delayed")
			parked := c.Park(ctx, s) == nil
			if lose = false; parked {
				deliverLate()
			}
			if parked && rapid.Bool().Draw(t, "restored") {
				gen, c.Credential = gen+1, NewSecret()
				want(t, c.Prove(ctx, s), nil)
			}
			want(t, c.Activate(ctx, s, gen), nil)
			deliverLate()
			want(t, run(c, TurnID(fmt.Sprint(number))), nil)
		}
	})
}

func TestMemoryOfTurnsIsBounded(t *testing.T) {
	m, effects, c := enrolled(t)
	effects.output = make([]byte, MaxOutput)
	for n := range keptIDs + 10 {
		if n == 10 {
			if m.turns.bytes > keptResultBytes {
				t.Errorf("%d bytes of output are kept", m.turns.bytes)
			}
			want(t, run(c, "0"), ErrOutcomeLost)
			if len(effects.log) != 20 {
				t.Error("a Turn whose result was dropped ran again")
			}
			effects.output = nil
		}
		m.handle(t.Context(), Request{Op: OpTurn, Credential: c.Credential, Turn: Turn{ID: TurnID(fmt.Sprint(n)), Command: providers.Command{Argv: []string{"true"}}}})
	}
	if len(m.turns.outcomes) != keptIDs || m.turns.kept != keptResults || m.turns.bytes != 0 {
		t.Errorf("%d IDs, %d results, %d bytes", len(m.turns.outcomes), m.turns.kept, m.turns.bytes)
	}
}

func TestOtherWireVersionIsRefusedByName(t *testing.T) {
	m, _, _ := enrolled(t)
	result, _ := m.Exec(t.Context(), providers.Command{Stdin: []byte(`{"wire_version":9,"op":{"new":"shape"}}`)})
	if !bytes.Contains(result.Stdout, []byte(ErrWireVersion)) || !bytes.Contains(result.Stdout, []byte("version 9")) {
		t.Errorf("the agent said %s", result.Stdout)
	}
	_, err := Client{Exec: func(context.Context, providers.Command) (providers.Result, error) {
		return providers.Result{Stdout: []byte(`{"wire_version":9}`)}, nil
	}}.Ping(t.Context())
	want(t, err, ErrWireVersion)
}

func TestSecretsDoNotPrint(t *testing.T) {
	s := Suspension{Secret: "hunter2"}
	if got := fmt.Sprintf("%v %+v %#v %q", s, s, s, s.Secret); strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}

func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		``, `[]`, `{"wire_version":1}`, `{"wire_version":1,"op":"activate","generation":2,"credential":"x"}`,
		`{"wire_version":1,"op":"turn","credential":"one","turn":{"id":"a"}}`, `{"wire_version":1,"op":"upload","credential":"one","path":"../x"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _, _ := enrolled(t)
		result, err := m.Exec(t.Context(), providers.Command{Stdin: data})
		if err != nil || !json.Valid(result.Stdout) || m.Status().Generation != 1 {
			t.Fatalf("%v, %s", err, result.Stdout)
		}
	})
}
