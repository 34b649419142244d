package helper

import (
	"context"
	"errors"

	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// maxKilled bounds allocationRecord.Killed.
const maxKilled = 16

// noteLeftovers records the processes of a failed attempt that only End will get rid of. The
// runtime first gets its chance to remove a half-made compute, and side processes theirs to exit.
// Those of a helper that died were cut off in the middle of their work, and are nobody's leak.
func (c *call) noteLeftovers(ctx context.Context, a *attemptRecord, cause error) {
	watcher, ok := c.Processes.(Watcher)
	if !ok || errors.Is(cause, errHelperLost) || len(watcher.Lingering(ctx, a.Claim, 0)) == 0 {
		return
	}
	if c.removesTarget(a) {
		ctx, cancel := context.WithTimeout(ctx, cleanupTime/3)
		defer cancel()
		_ = c.Backend.Remove(ctx, c.ref(a.Generation)) // undo does it again, once nothing can interfere.
	}
	for _, name := range watcher.Lingering(ctx, a.Claim, proc.ExitGrace) {
		c.noteKilled(name, "left by a failed "+string(a.Op))
	}
}

func (c *call) noteKilled(name, why string) {
	if len(c.alloc.Killed) < maxKilled {
		c.alloc.Killed = append(c.alloc.Killed, name+", "+why)
	}
}

type callKey struct{}

// EndLeftovers is for a backend whose runtime has just said that a compute is gone. It kills the
// processes with the marker, NAME=value, that do not follow by themselves, and has the reply name them.
func EndLeftovers(ctx context.Context, marker string) error {
	left, err := proc.Lingering(ctx, proc.ExitGrace, marker)
	if c, ok := ctx.Value(callKey{}).(*call); ok && ctx.Err() == nil {
		for _, id := range left {
			c.noteKilled(id.String(), "left when its compute was removed")
		}
	}
	if len(left) == 0 {
		return err
	}
	return proc.KillMarked(ctx, marker)
}
