package helper

import (
	"context"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Journal answers requests for one backend. With its parts replaced, it runs in-process.
type Journal struct {
	Backend   Backend
	Storage   Storage
	Locks     Locks
	Processes Processes
	Now       func() time.Time
	// Hook, if set, is called before and after each step. It may block, or end the process or goroutine.
	Hook func(ctx context.Context, step Step)
}

// Storage keeps the journal's records. A write is atomic, and durable when it returns.
type Storage interface {
	// Read returns fs.ErrNotExist for a record that was never written.
	Read(path string) ([]byte, error)
	Write(path string, data []byte) error
	// Create is Write, but returns fs.ErrExist if the record exists.
	Create(path string, data []byte) error
	// Sync makes files, and directories with all that they hold, durable.
	Sync(paths []string) error
	// Evict drops such files from the host's page cache.
	Evict(paths []string) error
	RemoveAll(path string) error
}

// Locks are exclusive, and released by the holder's death.
type Locks interface {
	// Lock waits for the lock until ctx ends. Both methods return fs.ErrNotExist if the
	// directory is gone.
	Lock(ctx context.Context, path string) (unlock func(), err error)
	// TryLock returns a nil unlock if the lock is held.
	TryLock(ctx context.Context, path string) (unlock func(), err error)
}

// Processes ties host processes to the attempt that started them.
type Processes interface {
	// Claim marks this helper, and all that it starts from now on, as the attempt's.
	Claim(ctx context.Context, attempt string) (Claim, error)
	// EndHelper kills the claim's helper alone, which frees its lock, and confirms its exit.
	EndHelper(ctx context.Context, claim Claim) error
	// End kills the claim's processes, the calling one excepted, and confirms their exit.
	End(ctx context.Context, claim Claim) error
}

// Watcher is Processes that can tell what End would have to kill.
type Watcher interface {
	// Lingering names the claim's processes, the calling one excepted, that do not exit within grace.
	Lingering(ctx context.Context, claim Claim, grace time.Duration) []string
}

// Claim is the stored identity of an attempt's processes.
type Claim struct {
	Marker string `json:"marker"`
	PID    int    `json:"pid"`
	// Start tells the helper from a later process with its PID, on this boot or another.
	Start string `json:"start"`
}

// StepName names a durable write or a backend call.
type StepName string

// The steps.
const (
	StepLock           StepName = "lock"
	StepOpen           StepName = "open"     // the allocation's record names the attempt
	StepAdmit          StepName = "admit"    // the attempt's record exists
	StepClose          StepName = "close"    // an observed ID that was never admitted is closed
	StepLookup         StepName = "lookup"   // Backend.Inspect
	StepVerify         StepName = "verify"   // Checkpointer.Verify or Check
	StepDispatch       StepName = "dispatch" // the attempt is marked dispatched
	StepBoot           StepName = "boot"
	StepAdopt          StepName = "adopt"
	StepCapture        StepName = "capture"
	StepSync           StepName = "sync"
	StepReceipt        StepName = "receipt"
	StepRestore        StepName = "restore"
	StepThaw           StepName = "thaw"
	StepRemove         StepName = "remove"
	StepDeleteSnapshot StepName = "delete-snapshot"
	StepEndProcesses   StepName = "end-processes"
	StepReclaim        StepName = "reclaim" // a later helper takes the attempt over
	StepEvict          StepName = "evict"
	StepSettle         StepName = "settle" // the outcome is recorded
	StepExec           StepName = "exec"
)

// Step is a point just before or after a step.
type Step struct {
	Name  StepName `json:"name"`
	After bool     `json:"after,omitempty"`
	// Failed is set after a step that returned an error.
	Failed bool `json:"failed,omitempty"`
	// Op and OperationID are those of the attempt that the step serves, which during recovery is
	// not the request's.
	Op          providers.Op           `json:"op"`
	OperationID providers.OperationID  `json:"operation_id,omitempty"`
	Allocation  providers.AllocationID `json:"allocation"`
	Generation  providers.Generation   `json:"generation,omitempty"`
	// Recovery is set while an attempt that failed or lost its helper is being settled.
	Recovery bool `json:"recovery,omitempty"`
}
