package race

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

var (
	origin = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	// policy is part of the schedule format: a saved wait means something only beside these times.
	policy = lifecycle.Policy{
		IdleAfter: 5 * time.Minute, Retention: 30 * time.Minute,
		Timeout: 2 * time.Minute, StartupTimeout: time.Minute, TurnTimeout: 10 * time.Minute,
		Attempts: 3, Backoff: time.Second,
	}
)

// host is what lies beyond the control plane: simulated, or a real target.
type host interface {
	lifecycle.Directories
	// configure fills in the provider, the guest and the directory.
	configure(cfg *lifecycle.Config)
	capabilities() providers.Capabilities
	// call is the body of a helper's task.
	call(req providers.Request) (providers.Reply, error)
	// exec runs a command in a guest at once, unseen by the schedule.
	exec(alloc providers.Allocation, gen providers.Generation) providers.Exec
	// inject applies a fault that lies within the host, and reports whether it could.
	inject(m Move) bool
	// finished is told of each completed command.
	finished(sb *sandbox, turn api.Turn)
	// audit fills in what exists.
	audit(a *history.Audit)
}

// world is one run of one schedule.
type world struct {
	scheduler
	ctx      context.Context
	db       *store.Store
	host     host
	plant    Plant
	capacity int

	// server holds the lease, and deposed is the last one to have lost it.
	server, deposed *server
	installation    int
	maintenance     bool
	// epoch is kept for the plants that wrap the store.
	epoch       store.Epoch
	sandboxes   []*sandbox
	ids         map[string]int
	lastRequest map[providers.OperationID]providers.Request

	rec history.Recorder
	// changed says that the next audit could differ from the last.
	changed  bool
	coverage Coverage
	// trouble is the harness's own.
	trouble error
}

// sandbox is what the model knows of one.
type sandbox struct {
	name string
	id   providers.SandboxID
	// record is the last one committed; its Revision is 0 before the first.
	record            store.Sandbox
	creating, deleted bool
	inputs            int
	lastInput         *api.Input
	// stored holds the keys of the inputs that were committed.
	stored map[string]bool
	// armed lists the calls that will fail.
	armed []Call
	// harmed: something was done that could excuse a failure. crashed: the guest is gone unnoticed.
	harmed, damaged, crashed bool
	// atCrash is the record at the last crash of a running guest.
	atCrash store.Sandbox
	// loss is recorded once its compute is gone, because a late Turn may still run there.
	loss *api.Error
	// credential is the last that a guest took.
	credential agent.Secret
	completed  int
}

func (sb *sandbox) exists() bool { return sb.record.Revision > 0 && !sb.deleted }

// fails uses up one armed failure.
func (sb *sandbox) fails(call Call) bool {
	i := slices.Index(sb.armed, call)
	if i >= 0 {
		sb.armed = slices.Delete(sb.armed, i, i+1)
	}
	return i >= 0
}

func newWorld(ctx context.Context, db *store.Store, s Schedule) *world {
	w := &world{ctx: ctx, db: db, capacity: s.Capacity, ids: map[string]int{}, coverage: Coverage{}}
	w.lastRequest = map[providers.OperationID]providers.Request{}
	w.now, w.rec.Now = origin, w.Now
	w.plant, _ = FindPlant(s.Plant)
	for _, name := range sandboxNames {
		w.sandboxes = append(w.sandboxes, &sandbox{name: name, id: providers.SandboxID("sb-" + name), stored: map[string]bool{}})
	}
	return w
}

// sandbox finds one by its name or ID.
func (w *world) sandbox(name providers.SandboxID) *sandbox {
	return w.sandboxes[slices.Index(sandboxNames, strings.TrimPrefix(string(name), "sb-"))]
}

// Now is the virtual clock.
func (w *world) Now() time.Time { return w.now }

func (w *world) note(sb providers.SandboxID, format string, args ...any) {
	w.rec.Record(sb, history.Note{Text: fmt.Sprintf(format, args...)})
}

// server is one life of the control plane, and its lifecycle.Runtime.
type server struct {
	*world
	controller *lifecycle.Controller
	end        context.CancelFunc
}

func (s *server) NewID(prefix string) string {
	if prefix == "sb" {
		return "sb-" + s.current.sandbox
	}
	s.ids[prefix]++
	return fmt.Sprintf("%s-%d", prefix, s.ids[prefix])
}

func (s *server) Go(id providers.SandboxID, work func()) {
	actor := Worker
	if s == s.deposed {
		actor = OldWorker
	}
	s.spawn(actor, s.sandbox(id).name, s, func() {
		work()
		s.current.at = Point{Step: "resting"}
	})
}

func (s *server) At(t time.Time, wake func()) func() { return s.at(t, wake) }

// open starts a server, in one move. It reports whether the configuration was accepted.
func (w *world) open(installation int, maintenance lifecycle.Maintenance) bool {
	ctx, end := context.WithCancel(context.WithoutCancel(w.ctx))
	s := &server{world: w, end: end}
	cfg := lifecycle.Config{
		Caller: providers.CallerFunc(w.call), Maintenance: maintenance, Policy: policy,
		Hook: func(_ context.Context, step lifecycle.Step) { w.pause(Point{Step: step.Name, After: step.After}) },
	}
	w.host.configure(&cfg)
	cfg.Policy.Capacity = w.capacity
	cfg.Provider.Installation += providers.InstallationID(fmt.Sprint("-", installation))
	var db lifecycle.Store = tap{Store: w.db, w: w}
	if w.plant.store != nil {
		db = w.plant.store(faultyStore{Store: db, w: w, switching: installation != w.installation})
	}
	var err error
	if s.controller, err = lifecycle.Open(ctx, cfg, lifecycle.Parts{Store: db, Runtime: s, Directories: w.host}); err != nil {
		if end(); !errors.As(err, new(*lifecycle.SwitchError)) || installation == w.installation {
			w.trouble = errors.Join(w.trouble, fmt.Errorf("starting the control plane: %w", err))
		}
		return false
	}
	deployment, err := w.db.Deployment(ctx)
	w.server, w.installation, w.trouble = s, installation, errors.Join(w.trouble, err)
	w.rec.Record("", history.Started{Provider: deployment.Provider, Installation: deployment.Installation, Maintenance: deployment.Maintenance})
	return true
}

// bury ends a server as SIGKILL would. Its helpers live on.
func (w *world) bury(s *server) {
	if s == nil {
		return
	}
	s.end()
	for _, t := range slices.Clone(w.tasks) {
		if t.server == s {
			w.kill(t)
		}
	}
}

func (w *world) close() {
	w.bury(w.server)
	w.bury(w.deposed)
	for len(w.tasks) > 0 {
		w.kill(w.tasks[0])
	}
}
