// Package client is the Go client of the control plane. It talks only to the Unix socket that it is given.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/wakeproof/wakeproof/providers/internal/socket"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// Client is safe for concurrent use, and outlives a restart of the server. A refusal is an
// *api.Error; a server that cannot be reached is api.ErrUnavailable. It never repeats a request.
type Client struct{ http *http.Client }

// New returns a client of the server whose socket is at path.
func New(path string) *Client {
	// A kept connection would fail the first request after a restart, and a new one costs microseconds.
	return &Client{http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return socket.Dial(ctx, path) },
	}}}
}

func get[Out any](ctx context.Context, c *Client, path string) (Out, error) {
	return call[Out](ctx, c, http.MethodGet, path, nil)
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	if len(body) > api.MaxRequest {
		return out, api.Errorf(api.ErrTooLarge, "the request has %d bytes; the limit is %d", len(body), api.MaxRequest)
	}
	return call[Out](ctx, c, http.MethodPost, path, bytes.NewReader(body))
}

func call[Out any](ctx context.Context, c *Client, method, path string, body io.Reader) (out Out, err error) {
	resp, err := c.send(ctx, method, path, body)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&out); err != nil {
		return out, unavailable(ctx, err)
	}
	return out, nil
}

// send returns a reply that is no refusal.
func (c *Client) send(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://wakeproof/v1"+path, body)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer resp.Body.Close()
	refusal := new(api.Error)
	if err := json.NewDecoder(resp.Body).Decode(refusal); err != nil || refusal.Code == "" {
		return nil, unavailable(ctx, fmt.Errorf("unexpected reply %s", resp.Status))
	}
	return nil, refusal
}

func unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return api.Errorf(api.ErrUnavailable, "no answer from the control plane (is `wakeproof serve` running?): %v", err)
}

// pages fetches a list whose next page starts after the cursor of the last entry.
func pages[T any](ctx context.Context, c *Client, path, after string, cursor func(T) string) ([]T, error) {
	all := []T{}
	for {
		page, err := get[[]T](ctx, c, path+"?after="+after)
		if err != nil || len(page) == 0 {
			return all, err
		}
		all, after = append(all, page...), cursor(page[len(page)-1])
	}
}
