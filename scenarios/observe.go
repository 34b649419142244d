package scenarios

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// observeSettled asks about an attempt whose helper has died until the answer is definite.
func (b *Sandbox) observeSettled(ctx context.Context, req providers.Request) (providers.Reply, error) {
	req.ObserveOnly = true
	for limit := time.Now().Add(b.Client.Timeout); ; {
		reply, err := b.Client.Do(ctx, req)
		if !errors.Is(err, providers.ErrUnconfirmed) || is[*providers.NoReplyError](err) {
			return reply, err
		}
		if time.Now().After(limit) {
			return reply, Failf(fmt.Sprintf("the %s of a dead helper to be settled", req.Op), "the admission was left open: %w", err)
		}
		if err := Sleep(ctx, 50*time.Millisecond); err != nil {
			return reply, err
		}
	}
}
