// Package bridge hides from callers the two traits of a helper that cost them nothing: where its
// generations start, and how much a command may print. It touches nothing but the helper.
package bridge

import (
	"context"
	"errors"
	"sync"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/pages"
)

// Bridge is a providers.Caller. It learns a helper's traits from the description that passes through it.
type Bridge struct {
	next providers.Caller

	mu     sync.Mutex
	traits map[providers.Kind]providers.Traits
}

// To returns a bridge to a helper.
func To(next providers.Caller) *Bridge {
	return &Bridge{next: next, traits: map[providers.Kind]providers.Traits{}}
}

// Call implements providers.Caller.
func (b *Bridge) Call(ctx context.Context, req providers.Request) (providers.Reply, error) {
	b.mu.Lock()
	traits, next := b.traits[req.Config.Provider], b.next
	b.mu.Unlock()
	if traits.GenerationsFromZero {
		next = fromZero(next)
	}
	if traits.OutputLimit > 0 && req.Op == providers.OpRunCommand {
		next = paged(next, traits.OutputLimit)
	}
	reply, err := next.Call(ctx, req)
	if d := reply.Description; req.Op == providers.OpDescribe && d != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.traits[req.Config.Provider] = d.Capabilities.Traits
	}
	return reply, err
}

// fromZero counts an allocation's generations from its first.
func fromZero(next providers.Caller) providers.Caller {
	return providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		first := max(req.Allocation.FirstGeneration, 1)
		if req.Op == providers.OpCreate {
			first = req.Generation
		}
		req.Allocation.FirstGeneration = 0
		req.Generation, req.Snapshot.Generation = max(req.Generation-first, 0), max(req.Snapshot.Generation-first, 0)

		reply, err := next.Call(ctx, req)
		if reply.Compute != nil {
			reply.Compute.Generation += first
		}
		if reply.Snapshot != nil {
			reply.Snapshot.Generation += first
		}
		if info := reply.Info; info != nil {
			for i := range info.Computes {
				info.Computes[i].Generation += first
			}
			for i := range info.Snapshots {
				info.Snapshots[i].Generation += first
			}
		}
		return reply, err
	})
}

// errNoResult ends a paged command whose latest reply says the rest.
var errNoResult = errors.New("the reply has no result")

func paged(next providers.Caller, limit int) providers.Caller {
	return providers.CallerFunc(func(ctx context.Context, req providers.Request) (reply providers.Reply, err error) {
		result, err := pages.Run(req.Command, limit, func(cmd providers.Command) (providers.Result, error) {
			req.Command = cmd
			if reply, err = next.Call(ctx, req); err != nil {
				return providers.Result{}, err
			} else if reply.Error != nil || reply.Result == nil {
				return providers.Result{}, errNoResult
			}
			return *reply.Result, nil
		})
		if errors.Is(err, errNoResult) {
			return reply, nil
		} else if err == nil {
			reply.Result = &result
		}
		return reply, err
	})
}
