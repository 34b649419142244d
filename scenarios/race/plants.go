package race

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Plant is a race that is put in on purpose, to show that exploration finds it. Each wraps a part
// of the system; the code that ships knows nothing of them.
type Plant struct {
	Name, Defect string

	store  func(faultyStore) lifecycle.Store
	helper func(*world, providers.Request, answer) (providers.Reply, error)
	agent  func(*world, *sandbox, *agent.Request)
	// These two need the simulated backend.
	journal   func(*process, *helper.Journal)
	skipsSync bool
}

// NeedsSimulation reports whether the plant lies where a real helper cannot be reached.
func (p Plant) NeedsSimulation() bool { return p.journal != nil || p.skipsSync }

type answer func(providers.Request) (providers.Reply, error)

// FindPlant returns the plant of that name; for "", one that changes nothing.
func FindPlant(name string) (Plant, error) {
	var names []string
	for _, p := range Plants {
		if names = append(names, p.Name); p.Name == name {
			return p, nil
		}
	}
	if name == "" {
		return Plant{}, nil
	}
	return Plant{}, fmt.Errorf("unknown plant %.60q; there are: %s", name, strings.Join(names, ", "))
}

// Plants lists the planted races.
var Plants = []Plant{
	{
		Name: "admission-left-open", Defect: "a resume that fails before dispatch never closes its attempt",
		helper: recode(providers.ErrCheckpointUnusable, providers.ErrUnconfirmed),
	},
	{
		Name: "replay-unknown-restore", Defect: "a resume whose outcome is unknown is sent again, and the journal has forgotten it",
		journal: func(p *process, _ *helper.Journal) {
			if p.req.Op == providers.OpResume && p.req.ObserveOnly {
				p.req.ObserveOnly = false
				maps.DeleteFunc(p.dirs[p.req.Allocation.StateDir], func(name, _ string) bool { return strings.Contains(name, string(p.req.OperationID)+".") })
			}
		},
	},
	{
		Name: "delete-undone-by-resume", Defect: "a wake commits without noticing a delete",
		store: overwrite(func(stored store.Sandbox, c *store.Change) bool {
			return stored.Doomed && (c.Sandbox.Phase == api.PhaseWaking || c.Name == "running" && len(c.Sandbox.Consumed) > 0)
		}),
	},
	{
		Name: "suspend-with-pending-input", Defect: "the capture is committed without a second look at the queue",
		store: overwrite(func(stored store.Sandbox, c *store.Change) bool {
			c.Sandbox.Accepted = stored.Accepted
			return c.Name == "suspending" && stored.Phase == api.PhaseQuiescing
		}),
	},
	{
		Name: "double-resume", Defect: "after a restart, a consumed snapshot that still exists is restored again",
		store: misread(func(s faultyStore, sb *store.Sandbox) {
			if awake := sb.Phase == api.PhaseWaking || sb.Phase == api.PhaseRunning; awake && len(sb.Consumed) > 0 && sb.Epoch != s.w.epoch {
				sb.Phase, sb.Snapshot, sb.Consumed, sb.Attempt = api.PhaseRestoring, &sb.Consumed[0], nil, nil
			}
		}),
		helper: func(_ *world, req providers.Request, next answer) (providers.Reply, error) {
			req.Clone = req.Op == providers.OpResume
			return next(req)
		},
	},
	{
		Name: "unusable-after-dispatch", Defect: "a restore that failed is reported as checkpoint_unusable",
		helper: recode(providers.ErrRestoreFailed, providers.ErrCheckpointUnusable),
	},
	{
		Name: "expire-at-stale-revision", Defect: "retention is ended without a check of the revision",
		store: overwrite(func(_ store.Sandbox, c *store.Change) bool {
			return slices.Contains([]string{"expired", "evicted", "unusable"}, c.Name)
		}),
	},
	{
		Name: "switch-with-live-allocation", Defect: "only running sandboxes block a change of installation",
		store: func(s faultyStore) lifecycle.Store {
			s.hides = func(sb store.Sandbox) bool {
				return s.switching && sb.Phase != api.PhaseRunning && sb.Allocation != nil
			}
			return s
		},
	},
	{
		Name: "stale-credential-accepted", Defect: "a restored guest still takes the credential of the generation before",
		agent: func(_ *world, sb *sandbox, req *agent.Request) {
			if req.Op == agent.OpList && len(sb.record.Consumed) > 0 {
				req.Credential = sb.credential
			}
		},
	},
	{
		Name: "late-attempt-admitted", Defect: "observing an unknown operation ID does not close it durably",
		journal: func(p *process, j *helper.Journal) {
			if p.req.ObserveOnly {
				j.Storage = forgetful{p}
			}
		},
	},
	{
		Name: "turn-sent-twice", Defect: "a Turn that is sent again is not recognized",
		agent: func(w *world, _ *sandbox, req *agent.Request) {
			if req.Op == agent.OpTurn && req.Turn.ID != "init" {
				req.Turn.ID += agent.TurnID(fmt.Sprint("-", w.steps))
			}
		},
	},
	{
		Name: "init-repeated", Defect: "a cold replacement forgets that initialization ran",
		store: misread(func(_ faultyStore, sb *store.Sandbox) {
			if sb.OnDemand && sb.Phase.Status() == api.Provisioning {
				sb.Initialized = false
			}
		}),
	},
	{
		Name: "source-killed-before-receipt", Defect: "a suspend removes its source before it records the receipt",
		journal: func(p *process, j *helper.Journal) {
			hook := j.Hook
			j.Hook = func(ctx context.Context, step helper.Step) {
				if step.Name == helper.StepReceipt && !step.After && !p.keepsMemory() {
					remove := step
					remove.Name = helper.StepRemove
					hook(ctx, remove)
					_ = j.Backend.Remove(ctx, helper.Ref{Allocation: p.req.Allocation, Generation: step.Generation})
				}
				hook(ctx, step)
			}
		},
	},
	{
		Name: "failed-launch-leaks", Defect: "the cleanup after a failed create or resume leaves its compute",
		journal: func(p *process, j *helper.Journal) {
			if p.req.Op == providers.OpCreate || p.req.Op == providers.OpResume {
				j.Backend = leaky{backend{p}}
			}
		},
	},
	{
		Name: "rollback-leaves-parked", Defect: "a cancelled suspension never wakes the agent",
		agent: func(_ *world, sb *sandbox, req *agent.Request) {
			if req.Op == agent.OpActivate && req.Credential == sb.credential {
				req.Op = agent.OpPing
			}
		},
	},
	{Name: "upload-not-synced", Defect: "an upload is acknowledged from the guest's cache", skipsSync: true},
}

// recode has the helper report one outcome of a resume as another.
func recode(from, to providers.Code) func(*world, providers.Request, answer) (providers.Reply, error) {
	return func(_ *world, req providers.Request, next answer) (providers.Reply, error) {
		reply, err := next(req)
		if req.Op == providers.OpResume && reply.Error != nil && reply.Error.Code == from {
			reply.Error = providers.Errorf(to, "%s", reply.Error.Message)
		}
		return reply, err
	}
}

// forgetful is a Storage that says it made a record.
type forgetful struct{ helper.Storage }

func (f forgetful) Create(path string, _ []byte) error {
	if _, err := f.Read(path); err == nil {
		return fs.ErrExist
	}
	return nil
}

// leaky is a Backend that says it removed a compute.
type leaky struct{ backend }

func (leaky) Remove(context.Context, helper.Ref) error { return nil }
