package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// A sandbox's name serves wherever a method takes its ID.
func sandboxPath(id providers.SandboxID) string { return "/sandboxes/" + url.PathEscape(string(id)) }

// Provision asks for a sandbox and returns once the request is stored.
func (c *Client) Provision(ctx context.Context, req api.Create) (api.Sandbox, error) {
	return post[api.Sandbox](ctx, c, "/sandboxes", req)
}

// Create is Provision, and waits until the sandbox is Ready.
func (c *Client) Create(ctx context.Context, req api.Create) (api.Sandbox, error) {
	sb, err := c.Provision(ctx, req)
	if err != nil {
		return sb, err
	}
	return c.reach(ctx, sb, api.Ready)
}

// Get reads a sandbox without waking it.
func (c *Client) Get(ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	return get[api.Sandbox](ctx, c, sandboxPath(id))
}

// List returns every sandbox, ordered by ID.
func (c *Client) List(ctx context.Context) ([]api.Sandbox, error) {
	return pages(ctx, c, "/sandboxes", "", func(sb api.Sandbox) string { return string(sb.ID) })
}

// Events returns a sandbox's log, oldest first.
func (c *Client) Events(ctx context.Context, id providers.SandboxID) ([]api.Event, error) {
	return c.eventsAfter(ctx, id, 0)
}

func (c *Client) eventsAfter(ctx context.Context, id providers.SandboxID, revision int64) ([]api.Event, error) {
	return pages(ctx, c, sandboxPath(id)+"/events", fmt.Sprint(revision), func(e api.Event) string { return fmt.Sprint(e.Revision) })
}

// Watch waits, without polling, until done accepts the sandbox. It may miss a state that passes
// quickly; Events misses none. On an error it returns the last state that it saw.
func (c *Client) Watch(ctx context.Context, id providers.SandboxID, done func(api.Sandbox) bool) (sb api.Sandbox, err error) {
	for {
		next, err := get[api.Sandbox](ctx, c, fmt.Sprintf("%s?after=%d", sandboxPath(id), sb.Revision))
		if err != nil {
			return sb, err
		}
		if sb, id = next, next.ID; done(sb) {
			return sb, nil
		}
	}
}

// Request asks for an action and returns once it is stored. Asking for what holds already, or is
// under way, succeeds.
func (c *Client) Request(ctx context.Context, id providers.SandboxID, action api.Action) (api.Sandbox, error) {
	return post[api.Sandbox](ctx, c, sandboxPath(id)+"/"+string(action), struct{}{})
}

// Suspend waits until the sandbox is Suspended. If it settles elsewhere, the error is the cause.
func (c *Client) Suspend(ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	return c.act(ctx, id, api.ActionSuspend, api.Suspended)
}

// Resume waits until the sandbox is Ready with its memory. Otherwise the error is the cause.
func (c *Client) Resume(ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	return c.act(ctx, id, api.ActionResume, api.Ready)
}

// Stop discards the sandbox's memory and waits until it is Stopped.
func (c *Client) Stop(ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	return c.act(ctx, id, api.ActionStop, api.Stopped)
}

// Start boots the sandbox afresh, discarding retained memory, and waits until it is Ready.
func (c *Client) Start(ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	return c.act(ctx, id, api.ActionStart, api.Ready)
}

// Delete waits until the sandbox, its files and its history are gone.
func (c *Client) Delete(ctx context.Context, id providers.SandboxID) error {
	sb, err := c.Request(ctx, id, api.ActionDelete)
	if err != nil {
		return err
	}
	if _, err := c.reach(ctx, sb, api.Deleting); !errors.Is(err, api.ErrNotFound) {
		return err
	}
	return nil
}

func (c *Client) act(ctx context.Context, id providers.SandboxID, action api.Action, want api.Status) (api.Sandbox, error) {
	sb, err := c.Request(ctx, id, action)
	if err != nil {
		return sb, err
	}
	return c.reach(ctx, sb, want)
}

// reach judges a request by where the sandbox first came to rest after it, even if it has moved on since.
func (c *Client) reach(ctx context.Context, asked api.Sandbox, want api.Status) (api.Sandbox, error) {
	sb, status, cause := asked, asked.Status, asked.Cause
	if !status.Settled() {
		var err error
		if sb, err = c.Watch(ctx, asked.ID, func(sb api.Sandbox) bool { return sb.Status.Settled() }); err != nil {
			return sb, err
		}
		events, err := c.eventsAfter(ctx, sb.ID, asked.Revision)
		if err != nil {
			return sb, err
		}
		if i := slices.IndexFunc(events, func(e api.Event) bool { return e.Phase.Status().Settled() }); i >= 0 {
			status, cause = events[i].Phase.Status(), events[i].Cause
		}
	}
	switch {
	case status == want:
		return sb, nil
	case cause != nil:
		return sb, cause
	default:
		return sb, api.Errorf(api.ErrConflict, "sandbox %s became %s, not %s: another request came between", sb.ID, status, want)
	}
}

// Deployment returns the provider, whether maintenance is on, and what blocks a change of provider.
func (c *Client) Deployment(ctx context.Context) (api.Deployment, error) {
	return get[api.Deployment](ctx, c, "/deployment")
}

// SetMaintenance stores the maintenance flag.
func (c *Client) SetMaintenance(ctx context.Context, on bool) (api.Deployment, error) {
	path := "/maintenance/off"
	if on {
		path = "/maintenance/on"
	}
	return post[api.Deployment](ctx, c, path, struct{}{})
}
