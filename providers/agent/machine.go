package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

// Effects is everything that a Machine does to its guest. All but Start, and the Sync that follows
// a Turn, are called with the Machine locked.
type Effects interface {
	// Start runs a Turn and calls finish once, before or after it returns.
	Start(turn Turn, env map[string]string, finish func(providers.Result))
	// Write replaces a file and List reads a directory. Paths are relative to the workspace.
	Write(path string, data []byte) error
	List(path string) ([]Entry, error)
	// Sync makes the workspace durable.
	Sync() error
	// Freeze stops what Turns left running. Thaw undoes it, even after a failure.
	Freeze() error
	Thaw()
	// Repair sets the clock and reseeds the kernel.
	Repair(Repair) error
}

// Machine is the agent's state and decisions. It reads no clock, except to bound a Wait.
type Machine struct {
	effects Effects

	mu sync.Mutex
	identity
	turns turnLog
}

// identity is the part of a Machine's state that is copied by assignment.
type identity struct {
	status     Status
	credential Secret
	env        map[string]string // never changed after enrolment
	// suspension is the last one parked. It outlives activation, so the handshake can be repeated.
	suspension Suspension
}

// NewMachine returns a freshly booted agent.
func NewMachine(boot string, effects Effects) *Machine {
	_, transfers := effects.(fileHost)
	return &Machine{effects: effects, identity: identity{status: Status{Boot: boot, Phase: PhaseNew, Transfers: transfers}}, turns: newTurnLog()}
}

// Clone copies the state, as a snapshot does. Turns that are running never finish in the copy.
func (m *Machine) Clone(effects Effects) *Machine {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Machine{effects: effects, identity: m.identity, turns: m.turns.clone()}
}

// Status returns what a ping would.
func (m *Machine) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

// Exec is a providers.Exec that answers as `wakeproof-guest call` would, for a simulated guest.
func (m *Machine) Exec(ctx context.Context, cmd providers.Command) (providers.Result, error) {
	var out bytes.Buffer
	err := m.serve(ctx, bytes.NewReader(cmd.Stdin), &out)
	return providers.Result{Stdout: out.Bytes()}, err
}

func (m *Machine) serve(ctx context.Context, in io.Reader, out io.Writer) error {
	reply := Reply{WireVersion: WireVersion}
	switch req, rest, err := resident.DecodeWithRest[Request](in, WireVersion); {
	case errors.As(err, new(*resident.VersionError)):
		reply.Error = refuse(ErrWireVersion, "%v", err)
	case err != nil:
		reply.Error = refuse(ErrBadRequest, "%v", err)
	default:
		req.Piece.Data = rest
		reply = m.handle(ctx, req)
	}
	if err := json.NewEncoder(out).Encode(reply); err != nil || len(reply.Piece.Data) == 0 {
		return err
	}
	_, err := out.Write(reply.Piece.Data)
	return err
}

func (m *Machine) handle(ctx context.Context, req Request) Reply {
	reply := Reply{WireVersion: WireVersion}
	if req.Op == OpTurn || req.Op == OpAwait {
		reply.Result, reply.Error = m.turn(ctx, req)
		reply.Status = m.Status()
		return reply
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch req.Op {
	case OpPing:
	case OpEnrol:
		reply.Error = m.enrol(req)
	case OpUpload:
		reply.Error = m.upload(req)
	case OpList:
		reply.Entries, reply.Error = m.list(req)
	case OpStart, OpResident:
		reply.Resident, reply.Error = m.resident(req)
	case OpWrite, OpPublish, OpDiscard, OpRead:
		piece, err := m.transfer(req)
		reply.Piece, reply.Error = piece, fileError(err)
	case OpPark:
		reply.Error = m.park(req)
	case OpProve:
		reply.Proof, reply.Error = m.prove(req)
	case OpActivate:
		reply.Error = m.activate(req)
	default:
		reply.Error = refuse(ErrBadRequest, "unknown operation %.40q", req.Op)
	}
	reply.Status = m.status
	if host, ok := m.effects.(fileHost); ok && req.Check {
		reply.Status.WorkspaceFault = host.fault()
	}
	return reply
}

func (m *Machine) enrolled() *Error {
	if m.status.Phase == PhaseNew {
		return refuse(ErrNotEnrolled, "this guest has not been enrolled since it booted")
	}
	return nil
}

func (m *Machine) authenticate(credential Secret) *Error {
	if err := m.enrolled(); err != nil {
		return err
	}
	if !m.credential.matches(credential) {
		return refuse(ErrCredential, "the credential is not that of generation %d", m.status.Generation)
	}
	return nil
}

// admit guards all work.
func (m *Machine) admit(credential Secret) *Error {
	if err := m.authenticate(credential); err != nil {
		return err
	}
	if m.status.Phase == PhaseParked {
		return refuse(ErrParked, "the guest is parked for suspension %d", m.status.Suspension)
	}
	return nil
}

func (m *Machine) upload(req Request) *Error {
	if err := m.admit(req.Credential); err != nil {
		return err
	}
	path, err := WorkspacePath(req.Path)
	if err != nil {
		return fileError(err)
	}
	id := req.Turn.ID
	switch {
	case len(req.Data) > MaxInput:
		return errInputSize(len(req.Data))
	case len(id) > MaxTurnID:
		return refuse(ErrBadRequest, "an ID has at most %d bytes", MaxTurnID)
	case m.turns.knows(id):
		return nil
	}
	if err := m.effects.Write(path, req.Data); err != nil {
		return fileError(err)
	}
	if err := m.effects.Sync(); err != nil {
		return fileError(err)
	}
	if id != "" {
		m.turns.record(id, outcome{result: new(providers.Result)})
	}
	return nil
}

func (m *Machine) list(req Request) ([]Entry, *Error) {
	if err := m.admit(req.Credential); err != nil {
		return nil, err
	}
	path, err := WorkspacePath(req.Path)
	if err != nil {
		return nil, fileError(err)
	}
	entries, err := m.effects.List(path)
	return entries, fileError(err)
}

// WorkspacePath cleans a path that is relative to the workspace, or absolute and inside it, and
// returns it as a relative one. Any other is refused with ErrBadRequest.
func WorkspacePath(path string) (string, error) {
	clean := filepath.Clean(path)
	if rest, ok := strings.CutPrefix(clean+"/", providers.GuestWorkspace+"/"); ok {
		clean = filepath.Clean(rest)
	}
	if !filepath.IsLocal(clean) || strings.ContainsRune(clean, 0) {
		return "", refuse(ErrBadRequest, "the path %.200q is not inside %s", path, providers.GuestWorkspace)
	}
	return clean, nil
}

func errInputSize(size int) *Error {
	return refuse(ErrBadRequest, "%d bytes of input are over the limit of %d", size, MaxInput)
}

func fileError(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok || err == nil {
		return refusal
	}
	if errors.Is(err, fs.ErrNotExist) {
		return refuse(ErrNotFound, "%v", err)
	}
	return refuse(ErrGuest, "%v", err)
}
