package client

import (
	"context"
	"fmt"
	"net/url"
	"unicode/utf8"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// Submit returns once the input is accepted.
func (c *Client) Submit(ctx context.Context, id providers.SandboxID, in api.Input) (api.Turn, error) {
	// JSON would silently replace such bytes.
	for _, text := range append([]string{in.Key, in.Path}, in.Argv...) {
		if !utf8.ValidString(text) {
			return api.Turn{}, api.Errorf(api.ErrBadRequest, "%.80q is not UTF-8; send binary data on standard input", text)
		}
	}
	return post[api.Turn](ctx, c, sandboxPath(id)+"/turns", in)
}

// Await waits until a Turn is terminal. A failed Turn is returned without an error.
func (c *Client) Await(ctx context.Context, id providers.SandboxID, turn api.TurnID) (api.Turn, error) {
	return get[api.Turn](ctx, c, sandboxPath(id)+"/turns/"+url.PathEscape(string(turn))+"?wait=true")
}

// Run is Submit and Await. If the Turn failed, the error is its cause.
func (c *Client) Run(ctx context.Context, id providers.SandboxID, in api.Input) (api.Turn, error) {
	accepted, err := c.Submit(ctx, id, in)
	if err != nil {
		return accepted, err
	}
	turn, err := c.Await(ctx, accepted.Sandbox, accepted.ID)
	switch {
	case err != nil:
		return accepted, err
	case turn.Cause != nil:
		return turn, turn.Cause
	}
	return turn, nil
}

// Exec runs each command as a Turn.
func (c *Client) Exec(id providers.SandboxID) providers.Exec {
	return func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
		turn, err := c.Run(ctx, id, api.Input{Argv: cmd.Argv, Data: cmd.Stdin})
		if err != nil {
			return providers.Result{}, err
		}
		return *turn.Result, nil
	}
}

// Files lists a directory of the workspace; "" is its top.
func (c *Client) Files(ctx context.Context, id providers.SandboxID, dir string) ([]api.File, error) {
	turn, err := c.Run(ctx, id, api.Input{Kind: api.KindList, Path: dir})
	return turn.Files, err
}

// History returns a sandbox's commands, oldest first, without waking it.
func (c *Client) History(ctx context.Context, id providers.SandboxID) ([]api.Turn, error) {
	return pages(ctx, c, sandboxPath(id)+"/turns", "0", func(t api.Turn) string { return fmt.Sprint(t.Seq) })
}
