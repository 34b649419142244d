package helper

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// attemptVariable marks the children of an attempt, orphaned or not.
const attemptVariable = "WAKEPROOF_ATTEMPT"

// HostProcesses are the Processes of a real helper, which serves one request.
type HostProcesses struct{}

// Claim implements Processes.
func (HostProcesses) Claim(_ context.Context, attempt string) (Claim, error) {
	self, ok := proc.Identify(os.Getpid())
	if !ok {
		return Claim{}, errors.New("/proc does not show this process")
	}
	marker := fmt.Sprintf("%.16x", sha256.Sum256([]byte(attempt)))
	return Claim{Marker: marker, PID: self.PID, Start: self.Start}, os.Setenv(attemptVariable, marker)
}

// EndHelper implements Processes.
func (HostProcesses) EndHelper(ctx context.Context, claim Claim) error {
	if claim.PID == os.Getpid() {
		return nil
	}
	return proc.ID{PID: claim.PID, Start: claim.Start}.Kill(ctx)
}

// Lingering implements Watcher.
func (HostProcesses) Lingering(ctx context.Context, claim Claim, grace time.Duration) (names []string) {
	left, _ := proc.Lingering(ctx, grace, attemptVariable+"="+claim.Marker) // End meets the same trouble, and reports it.
	for _, id := range left {
		names = append(names, id.String())
	}
	return names
}

// End implements Processes.
func (p HostProcesses) End(ctx context.Context, claim Claim) error {
	if err := p.EndHelper(ctx, claim); err != nil {
		return err
	}
	return proc.KillMarked(ctx, attemptVariable+"="+claim.Marker)
}
