package agent

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
)

// Limits of residents.
const (
	// MaxResidents bounds how many a guest starts between two boots.
	MaxResidents = 256
	// MaxLog bounds what is kept of a resident's output. The oldest is dropped first.
	MaxLog = 64 << 10
)

// Resident is a process that stays in the guest. It is the agent's child, because a runtime may
// not restore what its exec started. Like all that Turns leave running, it is frozen while the
// guest is parked.
type Resident struct {
	// Name identifies it. The agent starts each name at most once, so a start may be repeated.
	Name    string            `json:"name"`
	Command providers.Command `json:"command,omitzero"`
	// Env is added to the environment that a Turn would have.
	Env map[string]string `json:"env,omitempty"`
	// Dir is where it starts. The default is the workspace.
	Dir string `json:"dir,omitempty"`
}

// ResidentStatus is what has become of a Resident.
type ResidentStatus struct {
	PID    int  `json:"pid"`
	Exited bool `json:"exited,omitempty"`
	// ExitCode is as a shell reports it: 128 and the signal's number, or 127 for a missing program.
	ExitCode int `json:"exit_code,omitempty"`
	// Log is the end of what it and its children wrote to standard output and standard error.
	Log []byte `json:"log,omitempty"`
	// Failed are the latest orphans, of any parent, that have ended badly since it was started. That is
	// where its daemons are found.
	Failed []Exit `json:"failed,omitempty"`
}

// residentHost is the part of Effects that only a real guest has.
type residentHost interface {
	startResident(Resident, map[string]string) *Error
	residentStatus(name string) (ResidentStatus, *Error)
}

// resident asks for no credential. Only the agent's own user reaches its socket, and that user can
// start processes anyway. So it serves a guest that was never enrolled, and a Turn, which holds none.
func (m *Machine) resident(req Request) (ResidentStatus, *Error) {
	host, ok := m.effects.(residentHost)
	if !ok {
		return ResidentStatus{}, refuse(ErrGuest, "this guest runs no processes")
	}
	if r := req.Resident; req.Op == OpStart {
		switch {
		case m.status.Phase == PhaseParked:
			return ResidentStatus{}, refuse(ErrParked, "the guest is parked for suspension %d", m.status.Suspension)
		case r.Name == "" || len(r.Name) > MaxTurnID || len(r.Command.Argv) == 0:
			return ResidentStatus{}, refuse(ErrBadRequest, "a resident needs a command, and a name of 1 to %d bytes", MaxTurnID)
		}
		env := map[string]string{}
		maps.Copy(env, m.env)
		maps.Copy(env, r.Env)
		if err := host.startResident(r, env); err != nil {
			return ResidentStatus{}, err
		}
	}
	return host.residentStatus(req.Resident.Name)
}

// residents are the ones that were started, by name. The Machine's lock guards the map.
type residents struct {
	processes *processes
	started   map[string]*residentProcess
}

type residentProcess struct {
	mu     sync.Mutex
	status ResidentStatus
	// since is how many orphans had failed before it.
	since int
}

func (rs residents) startResident(r Resident, env map[string]string) *Error {
	if rs.started[r.Name] != nil {
		return nil
	}
	if len(rs.started) >= MaxResidents {
		return refuse(ErrBusy, "%d residents were started, which is the limit", MaxResidents)
	}
	output, input, err := os.Pipe()
	if err != nil {
		return refuse(ErrGuest, "%v", err)
	}
	defer input.Close()
	process := new(residentProcess)
	_, process.since = rs.processes.failedOrphans(0)
	rs.started[r.Name] = process
	pid, exited, err := rs.processes.spawn(r.Command, cmp.Or(r.Dir, rs.processes.dir), env, input, input)
	if err != nil {
		output.Close()
		result := NotStarted(r.Command, err)
		process.status = ResidentStatus{Exited: true, ExitCode: result.ExitCode, Log: result.Stderr}
		return nil
	}
	process.status.PID = pid
	go process.watch(output, exited)
	return nil
}

// watch reports the exit only when the log holds the last words.
func (p *residentProcess) watch(output *os.File, exited <-chan syscall.WaitStatus) {
	end := collect(output, p)
	code := exitCode(<-exited)
	end(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status.Exited, p.status.ExitCode = true, code
}

// Write adds to the log. It trims only now and then, so that each byte is moved about once.
func (p *residentProcess) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status.Log = append(p.status.Log, data...); len(p.status.Log) > 2*MaxLog {
		p.status.Log = append(p.status.Log[:0], p.tail()...)
	}
	return len(data), nil
}

func (p *residentProcess) tail() []byte { return p.status.Log[max(0, len(p.status.Log)-MaxLog):] }

func (rs residents) residentStatus(name string) (ResidentStatus, *Error) {
	p := rs.started[name]
	if p == nil {
		return ResidentStatus{}, refuse(ErrNotFound, "no resident %.200q was started since the guest booted", name)
	}
	failed, _ := rs.processes.failedOrphans(p.since)
	p.mu.Lock()
	defer p.mu.Unlock()
	status := p.status
	status.Log, status.Failed = slices.Clone(p.tail()), failed
	return status, nil
}
