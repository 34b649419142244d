package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// ObserveSettled asks about an attempt whose helper has died until the answer is definite.
func (b *Sandbox) ObserveSettled(ctx context.Context, req providers.Request) (providers.Reply, error) {
	req.ObserveOnly = true
	for limit := time.Now().Add(b.Client.Timeout); ; {
		reply, err := b.Client.Do(ctx, req)
		if !errors.Is(err, providers.ErrUnconfirmed) || runner.Is[*providers.NoReplyError](err) {
			return reply, err
		}
		if time.Now().After(limit) {
			return reply, runner.Failf(fmt.Sprintf("the %s of a dead helper to be settled", req.Op), "the admission was left open: %w", err)
		}
		if err := runner.Sleep(ctx, 50*time.Millisecond); err != nil {
			return reply, err
		}
	}
}

// Refused reports whether the error of a resume is a definite refusal, after which no guest runs.
func Refused(err error) bool {
	codes := []providers.Code{providers.ErrCheckpointUnusable, providers.ErrRestoreFailed, providers.ErrAttemptClosed}
	return slices.Contains(codes, providers.CodeOf(err)) && !runner.Is[*SilentGuestError](err)
}
