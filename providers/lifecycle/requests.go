package lifecycle

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Create stores a new sandbox, whose worker then boots it.
func (c *Controller) Create(ctx context.Context, req api.Create) (api.Sandbox, error) {
	if err := validateCreate(req); err != nil {
		return api.Sandbox{}, err
	}
	id := c.Runtime.NewID(sandboxPrefix)
	sb := store.Sandbox{
		ID: providers.SandboxID(id), Name: req.Name, Key: req.Key, Configuration: req.Configuration,
		Workspace: filepath.Join(c.cfg.Dir, "workspaces", id), CreatedAt: c.Runtime.Now(),
	}
	err := c.update(ctx, &sb, func(d *draft) error {
		d.enter(api.PhaseAllocating)
		d.change.Name = "created"
		return nil
	})
	if !errors.As(err, new(store.Refusal)) {
		c.kick(sb.ID, false) // Even a commit that failed may have landed.
		return view(sb), err
	}
	if req.Key != "" {
		switch first, err := c.Store.SandboxByKey(ctx, req.Key); {
		case err == nil && first.Name == req.Name && sameConfiguration(first.Configuration, req.Configuration):
			return view(first), nil
		case err == nil:
			return api.Sandbox{}, api.Errorf(api.ErrConflict, "the key was used for another request, which made sandbox %s", first.ID)
		case !errors.Is(err, store.ErrNotFound):
			return api.Sandbox{}, err
		}
	}
	switch {
	case errors.Is(err, store.ErrMaintenance):
		err = api.Errorf(api.ErrMaintenance, "no sandbox is created during maintenance")
	case errors.Is(err, store.ErrTaken):
		err = api.Errorf(api.ErrConflict, "a sandbox named %s exists", req.Name)
	}
	return api.Sandbox{}, err
}

func sameConfiguration(a, b api.Configuration) bool {
	return maps.Equal(a.Env, b.Env) && slices.Equal(a.Init, b.Init) && slices.Equal(a.Start, b.Start)
}

func (c *Controller) load(ctx context.Context, id providers.SandboxID) (store.Sandbox, error) {
	if !validName.MatchString(string(id)) {
		return store.Sandbox{}, noSandbox(id, store.ErrNotFound)
	}
	sb, err := c.Store.Sandbox(ctx, id)
	return sb, noSandbox(id, err)
}

func noSandbox(id providers.SandboxID, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return api.Errorf(api.ErrNotFound, "there is no sandbox %.80q", id)
	}
	return err
}

// Get reads a sandbox by its ID or name.
func (c *Controller) Get(ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	sb, err := c.load(ctx, id)
	return view(sb), err
}

// Request stores an action, which the sandbox's worker then carries out.
func (c *Controller) Request(ctx context.Context, id providers.SandboxID, action api.Action) (api.Sandbox, error) {
	sb, err := c.load(ctx, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	id = sb.ID
	err = c.update(ctx, &sb, func(d *draft) error { return d.act(action, c.capabilities) })
	if api.CodeOf(err) == "" {
		c.kick(id, action == api.ActionStop || action == api.ActionDelete)
	}
	return view(sb), noSandbox(id, err)
}

// Submit accepts an input, or returns the Turn that its key names already.
func (c *Controller) Submit(ctx context.Context, id providers.SandboxID, in api.Input) (api.Turn, error) {
	return c.submit(ctx, id, in, nil)
}

// submit takes the stream of an input whose bytes are not stored. The caller closes it.
func (c *Controller) submit(ctx context.Context, id providers.SandboxID, in api.Input, bytesOf *stream) (api.Turn, error) {
	in, err := cleanInput(in, bytesOf != nil)
	if err != nil {
		return api.Turn{}, err
	}
	sb, err := c.load(ctx, id)
	if err != nil {
		return api.Turn{}, err
	}
	id = sb.ID
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %q ", in.Kind, in.Argv, in.Path)
	digest.Write(in.Data)
	turn := store.Turn{Digest: digest.Sum(nil), Data: in.Data, Turn: api.Turn{
		ID: api.TurnID(c.Runtime.NewID("turn")), Sandbox: id, Key: in.Key, Kind: in.Kind, Argv: in.Argv, Path: in.Path, State: api.TurnPending,
		Deadline: in.Deadline.UTC(), Streamed: bytesOf != nil,
	}}
	if turn.Streamed {
		c.attach(turn.ID, bytesOf)
	}
	err = c.update(ctx, &sb, func(d *draft) error {
		err := d.admit()
		turn.Seq, turn.AcceptedAt, d.change.Accept = d.Accepted, d.now, &turn
		if !turn.Deadline.IsZero() {
			d.Deadlines = append(slices.Clip(d.Deadlines), store.Deadline{Seq: turn.Seq, At: turn.Deadline})
		}
		return err
	})
	if refused := api.CodeOf(err) != "" || errors.Is(err, store.ErrTaken); !refused {
		c.kick(id, false)
	} else if in.Key != "" {
		switch first, err := c.Store.TurnByKey(ctx, id, in.Key); {
		case err == nil && bytes.Equal(first.Digest, turn.Digest):
			return first.Turn, nil
		case err == nil:
			return api.Turn{}, api.Errorf(api.ErrConflict, "the key was used for another input, %s", first.ID)
		case !errors.Is(err, store.ErrNotFound):
			return api.Turn{}, err
		}
	}
	if err != nil {
		return api.Turn{}, noSandbox(id, err)
	}
	return turn.Turn, nil
}

// view is what a user may see of a record.
func view(sb store.Sandbox) api.Sandbox {
	v := api.Sandbox{
		ID: sb.ID, Name: sb.Name, Status: sb.Phase.Status(), Phase: sb.Phase, Revision: sb.Revision, Generation: sb.Generation,
		Explicit: sb.Explicit, Initialized: sb.Initialized, Pending: sb.Pending(), Cause: sb.Cause, MemoryLost: sb.MemoryLost,
		Configuration: sb.Configuration, Snapshot: sb.Snapshot, RetainedUntil: sb.RetainedUntil, CreatedAt: sb.CreatedAt,
	}
	if sb.Phase == api.PhaseReleasing && bootFollows(sb) {
		v.Status = api.Provisioning
	}
	if sb.Allocation != nil {
		v.Allocation = &sb.Allocation.Allocation
	}
	if sb.Snapshot == nil && len(sb.Consumed) > 0 {
		v.Snapshot = &sb.Consumed[0]
	}
	return v
}
