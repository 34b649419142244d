package lifecycle_test

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
)

// instant is a provider whose calls take no time, with the real agent in each guest. Faults and
// interleavings are the race model's; these tests are about the server around it.
type instant struct {
	mu     sync.Mutex
	guests map[providers.AllocationID]*agent.Machine
	// replies answers observations.
	replies map[providers.OperationID]providers.Reply
	ran     []string
	// pids are given as those of every compute.
	pids []int
	// The command "block" closes blocked, and ends with release.
	blocked, release chan struct{}
	// refuse, if set, can fail a call in its place.
	refuse       func(providers.Request) *providers.Error
	capabilities providers.Capabilities
}

func (p *instant) Call(ctx context.Context, req providers.Request) (providers.Reply, error) {
	reply := providers.Reply{WireVersion: providers.WireVersion}
	p.mu.Lock()
	guest := p.guests[req.Allocation.ID]
	if p.refuse != nil {
		reply.Error = p.refuse(req)
	}
	if guest == nil && reply.Error == nil && (req.Op == providers.OpRunCommand || req.Op == providers.OpGetInfo) {
		reply.Error = providers.Errorf(providers.ErrNotFound, "the guest is gone")
	}
	if req.Op == providers.OpRunCommand && reply.Error == nil {
		p.mu.Unlock()
		result, err := guest.Exec(ctx, req.Command)
		reply.Result = &result
		return reply, err
	}
	defer p.mu.Unlock()
	if known, ok := p.replies[req.OperationID]; ok && req.Op.Mutates() {
		return known, nil
	}
	compute := providers.Compute{Generation: req.Generation, State: providers.StateRunning}
	switch {
	case reply.Error != nil:
	case req.ObserveOnly:
		reply.Error = providers.Errorf(providers.ErrAttemptClosed, "never admitted")
	case req.Op == providers.OpDescribe:
		reply.Description = &providers.Description{Capabilities: p.capabilities}
	case req.Op == providers.OpCreate:
		p.guests[req.Allocation.ID], reply.Compute = agent.NewMachine(string(req.OperationID), effects{p}), &compute
	case req.Op == providers.OpResume:
		reply.Compute = &compute
	case req.Op == providers.OpSuspend:
		reply.Snapshot = &providers.Snapshot{ID: providers.SnapshotID(req.OperationID), Generation: req.Generation}
	case req.Op == providers.OpGetInfo:
		reply.Info = &providers.Info{}
		for gen := range providers.Generation(10) {
			reply.Info.Computes = append(reply.Info.Computes, providers.Compute{Generation: gen, State: providers.StateRunning, PIDs: p.pids})
		}
	}
	p.replies[req.OperationID] = reply
	return reply, nil
}

func (p *instant) set(refuse func(providers.Request) *providers.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuse = refuse
}

func (p *instant) crash(id providers.AllocationID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.guests, id)
}

func (p *instant) runs(program string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range p.ran {
		if name == program {
			n++
		}
	}
	return n
}

// effects knows the commands "block" and "false", and has no files. Any other echoes its input.
type effects struct{ *instant }

func (e effects) Start(turn agent.Turn, _ map[string]string, finish func(providers.Result)) {
	program := turn.Command.Argv[0]
	e.mu.Lock()
	e.ran = append(e.ran, program)
	e.mu.Unlock()
	switch {
	case strings.HasPrefix(program, "/"):
		finish(agent.NotStarted(turn.Command, fs.ErrNotExist))
	case program == "block":
		close(e.blocked)
		go func() { <-e.release; finish(providers.Result{}) }()
	case program == "false":
		finish(providers.Result{ExitCode: 1, Stderr: []byte("it said no")})
	default:
		finish(providers.Result{Stdout: turn.Command.Stdin})
	}
}

func (effects) Write(string, []byte) error         { return nil }
func (effects) List(string) ([]agent.Entry, error) { return nil, fs.ErrNotExist }
func (effects) Sync() error                        { return nil }
func (effects) Freeze() error                      { return nil }
func (effects) Thaw()                              {}
func (effects) Repair(agent.Repair) error          { return nil }

// deployment is a configuration that a test may change before it serves.
type deployment struct {
	lifecycle.Config
	*client.Client
	provider *instant
}

func newDeployment(t testing.TB, database string) *deployment {
	if database == "" {
		database = pgtest.URL(t)
	}
	dir := t.TempDir()
	d := &deployment{provider: &instant{
		guests: map[providers.AllocationID]*agent.Machine{}, replies: map[providers.OperationID]providers.Reply{},
		blocked: make(chan struct{}), release: make(chan struct{}),
		capabilities: providers.Capabilities{Suspension: true, Retention: providers.RetainSnapshot, Workspace: providers.WorkspaceDirectory},
	}}
	d.Config = lifecycle.Config{
		Caller: d.provider, Provider: providers.Config{Provider: "instant", Installation: "one"},
		Dir: dir, Database: database, Socket: filepath.Join(dir, "api.sock"), Policy: lifecycle.DefaultPolicy(),
	}
	d.Policy.Backoff = time.Millisecond
	d.Client = client.New(d.Socket)
	return d
}

// try starts a server, and returns a function that stops it or the reason why it did not start.
func (d *deployment) try(t testing.TB) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	cfg, ready, ended := d.Config, make(chan struct{}), make(chan error, 1)
	cfg.Ready = func() { close(ready) }
	go func() { ended <- lifecycle.Serve(ctx, cfg) }()
	select {
	case err := <-ended:
		cancel()
		return nil, err
	case <-ready:
	}
	stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { _ = stop() })
	return stop, nil
}

func (d *deployment) serve(t testing.TB) (stop func() error) {
	t.Helper()
	return must(d.try(t))(t)
}

func (d *deployment) create(t testing.TB) providers.SandboxID {
	t.Helper()
	return must(d.Create(t.Context(), api.Create{}))(t).ID
}

func (d *deployment) until(t testing.TB, id providers.SandboxID, status api.Status) api.Sandbox {
	t.Helper()
	return must(d.Watch(t.Context(), id, func(sb api.Sandbox) bool { return sb.Status == status }))(t)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// failed checks the error of a call that also returns a value.
func failed[T any](_ T, err error) func(testing.TB, error) {
	return func(t testing.TB, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func command(program string) api.Input { return api.Input{Argv: []string{program}} }
