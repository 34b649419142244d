package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Errors that end a server.
var (
	ErrLeaseHeld       = store.ErrLeaseHeld
	ErrLeaseLost error = store.ErrFenced
)

// Controller is a running control plane, without its HTTP API.
type Controller struct {
	Parts
	cfg          Config
	provider     providers.Client
	capabilities providers.Capabilities
	epoch        store.Epoch
	// life ends when the controller must do nothing more.
	life context.Context
	end  context.CancelCauseFunc

	mu       sync.Mutex
	workers  map[providers.SandboxID]*worker
	watchers map[providers.SandboxID]map[chan struct{}]bool
	tracked  map[providers.SandboxID]*tracked
	streams  map[api.TurnID]*stream

	monitor monitor
}

// Open takes over from any earlier server, adopts the configured provider, and takes up all
// unfinished work. The controller works until ctx ends or a later one takes over.
func Open(ctx context.Context, cfg Config, parts Parts) (_ *Controller, err error) {
	if err := cmp.Or(cfg.Policy.Validate(), cfg.Maintenance.Validate()); err != nil {
		return nil, err
	}
	if cfg.Provider.Provider == "" || cfg.Provider.Installation == "" {
		return nil, errors.New("the configuration must select one provider and one installation")
	}
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	c := &Controller{
		Parts: parts, cfg: cfg,
		provider: providers.Client{Caller: cfg.Caller, Config: cfg.Provider, Timeout: cfg.Policy.Timeout, Now: parts.Runtime.Now},
		workers:  map[providers.SandboxID]*worker{}, watchers: map[providers.SandboxID]map[chan struct{}]bool{},
		tracked: map[providers.SandboxID]*tracked{}, streams: map[api.TurnID]*stream{}, monitor: newMonitor(),
	}
	if c.epoch, err = c.Store.Fence(ctx); err == nil && cfg.Fenced != nil {
		err = cfg.Fenced(c.epoch)
	}
	if err != nil {
		return nil, err
	}
	sandboxes, err := c.all(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.adopt(ctx, sandboxes); err != nil {
		return nil, err
	}
	if err := c.revise(ctx, sandboxes); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancelCause(ctx)
	for _, sb := range sandboxes {
		c.track(sb)
	}
	c.retain()
	c.takeUp(sandboxes)
	return c, nil
}

func (c *Controller) all(ctx context.Context) ([]store.Sandbox, error) {
	var all []store.Sandbox
	for after := providers.SandboxID(""); ; after = all[len(all)-1].ID {
		page, err := c.Store.Sandboxes(ctx, after)
		if all = append(all, page...); err != nil || len(page) < api.PageSize {
			return all, err
		}
	}
}

// SwitchError refuses a configuration that would take the deployment from its provider.
type SwitchError struct {
	From, To store.Deployment
	Blockers []string
}

func (e *SwitchError) Error() string {
	return fmt.Sprintf("provider %s, installation %s cannot take over from provider %s, installation %s:\n  - %s",
		e.To.Provider, e.To.Installation, cmp.Or(e.From.Provider, "(none)"), cmp.Or(e.From.Installation, "(none)"),
		strings.Join(e.Blockers, "\n  - "))
}

func (c *Controller) adopt(ctx context.Context, sandboxes []store.Sandbox) error {
	stored, err := c.Store.Deployment(ctx)
	if err != nil {
		return err
	}
	incoming := store.Deployment{
		Provider: c.cfg.Provider.Provider, Installation: c.cfg.Provider.Installation,
		Maintenance: c.cfg.Maintenance == MaintenanceOn,
	}
	if blockers := adoptionBlockers(stored, incoming, sandboxes); len(blockers) > 0 {
		return &SwitchError{From: stored, To: incoming, Blockers: blockers}
	}
	if c.cfg.Maintenance == MaintenanceAsStored {
		incoming.Maintenance = stored.Maintenance
	}
	description, err := c.provider.Describe(ctx)
	if err != nil {
		return err
	}
	c.capabilities = description.Capabilities
	if incoming == stored {
		return nil
	}
	return c.step(ctx, "commit:deployment", "", func() error { return c.Store.SetDeployment(ctx, c.epoch, incoming) })
}

// Deployment describes the provider, and what would block a change of it.
func (c *Controller) Deployment(ctx context.Context) (api.Deployment, error) {
	d, err := c.Store.Deployment(ctx)
	if err != nil {
		return api.Deployment{}, err
	}
	sandboxes, err := c.all(ctx)
	return api.Deployment{
		Provider: d.Provider, Installation: d.Installation, Capabilities: c.capabilities,
		Maintenance: d.Maintenance, Blockers: departureBlockers(d, sandboxes),
	}, err
}

// SetMaintenance stores the maintenance flag.
func (c *Controller) SetMaintenance(ctx context.Context, on bool) error {
	d := store.Deployment{Provider: c.cfg.Provider.Provider, Installation: c.cfg.Provider.Installation, Maintenance: on}
	return c.step(ctx, "commit:maintenance", "", func() error { return c.Store.SetDeployment(ctx, c.epoch, d) })
}

// step runs one durable write or provider call between its two hooks.
func (c *Controller) step(ctx context.Context, name string, sandbox providers.SandboxID, do func() error) error {
	if c.cfg.Hook != nil {
		c.cfg.Hook(ctx, Step{Name: name, Sandbox: sandbox})
	}
	err := do()
	if errors.Is(err, store.ErrFenced) && c.end != nil {
		c.end(ErrLeaseLost)
	}
	if c.cfg.Hook != nil {
		c.cfg.Hook(ctx, Step{Name: name, After: true, Sandbox: sandbox})
	}
	return err
}
