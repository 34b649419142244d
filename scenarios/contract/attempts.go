package contract

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// The checks of provider-contract that are about attempts: lost replies, late requests and outcomes.

// expectClosed observes an ID that was never sent, and then sends it.
func (c *contract) expectClosed(ctx context.Context, op providers.Op) error {
	req := c.request(op)
	if err := c.expectRefusal(ctx, fmt.Sprintf("observing a %s that was never sent", op), observing(req), providers.ErrAttemptClosed); err != nil {
		return err
	}
	return c.expectRefusal(ctx, fmt.Sprintf("a late %s, whose ID was closed,", op), req, providers.ErrAttemptClosed)
}

// expectRecorded does what a caller does after a lost reply, and what a duplicated message does.
func (c *contract) expectRecorded(ctx context.Context, req providers.Request) error {
	for _, again := range []providers.Request{observing(req), req} {
		expected := fmt.Sprintf("the recorded outcome from repeating a %s that succeeded", req.Op)
		if again.ObserveOnly {
			expected = fmt.Sprintf("the recorded outcome from observing a %s that succeeded", req.Op)
		}
		reply, err := c.Client.Do(ctx, again)
		if err != nil {
			return runner.Expect(expected, err)
		}
		if req.Op == providers.OpSuspend && !reflect.DeepEqual(*reply.Snapshot, c.Snapshot) {
			return runner.Failf(expected, "the receipt is %+v, and was %+v", *reply.Snapshot, c.Snapshot)
		}
	}
	return nil
}

func (c *contract) lateCreate(ctx context.Context, _ *runner.Result) error {
	c, err := unbornContract(c.session)
	if err != nil {
		return err
	}
	if err := c.expectClosed(ctx, providers.OpCreate); err != nil {
		return err
	}
	expired := c.request(providers.OpCreate)
	expired.Deadline = time.Now().Add(-time.Minute)
	if err := c.expectRefusal(ctx, "a create past its deadline", expired, providers.ErrAttemptClosed); err != nil {
		return err
	}
	if err := c.Client.Kill(ctx, c.Attempt()); err != nil {
		return runner.Expect("kill to succeed when nothing was created", err)
	}
	if err := c.expectRefusal(ctx, "a create after kill", c.request(providers.OpCreate), providers.ErrAttemptClosed); err != nil {
		return err
	}
	return c.ExpectNoProcesses(ctx)
}

func (c *contract) create(ctx context.Context, _ *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	_, err := c.Client.Do(ctx, observing(c.created))
	return runner.Expect("the recorded outcome from observing a create that succeeded", err)
}

func (c *contract) duplicateCreate(ctx context.Context, _ *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	if err := c.expectRecorded(ctx, c.created); err != nil {
		return err
	}
	if err := c.expectRefusal(ctx, "a second create", c.request(providers.OpCreate), providers.ErrAttemptClosed); err != nil {
		return err
	}
	return c.expectSameGuest(ctx)
}

func (c *contract) lateSuspend(ctx context.Context, _ *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	if err := c.expectClosed(ctx, providers.OpSuspend); err != nil {
		return err
	}
	return c.expectSameGuest(ctx)
}

func (c *contract) lostSuspendReply(ctx context.Context, _ *runner.Result) error {
	if err := c.asleep(ctx); err != nil {
		return err
	}
	if err := c.expectRecorded(ctx, c.suspended); err != nil {
		return err
	}
	return c.expectAsleep(ctx)
}

// expectAsleep requires the one snapshot, and no compute but a source whose memory is retained.
func (c *contract) expectAsleep(ctx context.Context) error {
	info, err := c.Client.GetInfo(ctx, c.Allocation)
	if err != nil {
		return runner.Expect("an account of the allocation", err)
	}
	if len(info.Snapshots) != 1 || info.Snapshots[0].ID != c.Snapshot.ID {
		return runner.Failf(fmt.Sprintf("the snapshot %s alone", c.Snapshot.ID), "get_info lists %+v", info.Snapshots)
	}
	for _, compute := range info.Computes {
		if c.session.RetainsMemory() == nil || compute.Generation != c.Snapshot.Generation || compute.State != providers.StatePaused {
			return runner.Failf("a suspended sandbox", "get_info lists generation %d as %s", compute.Generation, compute.State)
		}
	}
	if len(info.Computes) > 0 {
		return nil
	}
	return c.ExpectNoProcesses(ctx)
}

func (c *contract) lateResume(ctx context.Context, _ *runner.Result) error {
	if err := c.asleep(ctx); err != nil {
		return err
	}
	if err := c.expectClosed(ctx, providers.OpResume); err != nil {
		return err
	}
	return c.expectAsleep(ctx)
}

func (c *contract) unusableCheckpoint(ctx context.Context, _ *runner.Result) error {
	if err := c.asleep(ctx); err != nil {
		return err
	}
	for _, test := range []struct {
		what   string
		change func(*providers.Request)
		// hidden are moved away for the first request only: its outcome must not change when they return.
		hidden []string
	}{
		{"a resume from missing files", nil, c.Snapshot.Paths},
		{"a resume from an unknown snapshot", func(req *providers.Request) { req.Snapshot = providers.Snapshot{ID: "unknown", Generation: 1} }, nil},
		{"a resume with more memory", func(req *providers.Request) { req.Spec.MemoryMiB += 64 }, nil},
		{"a resume with another image", func(req *providers.Request) { req.Spec.Image.Digest = fmt.Sprintf("%064d", 0) }, nil},
	} {
		req := c.request(providers.OpResume)
		if test.change != nil {
			test.change(&req)
		} else if len(test.hidden) == 0 {
			continue
		}
		err := whileHidden(test.hidden, func() error { return c.expectRefusal(ctx, test.what, req, providers.ErrCheckpointUnusable) })
		if err != nil {
			return err
		}
		if err := c.expectRefusal(ctx, "observing "+test.what, observing(req), providers.ErrCheckpointUnusable); err != nil {
			return err
		}
		if err := c.expectRefusal(ctx, "repeating "+test.what, req, providers.ErrCheckpointUnusable); err != nil {
			return err
		}
	}
	return c.expectAsleep(ctx)
}

// whileHidden renames paths for the length of do. Sorted, a directory comes before what it holds.
func whileHidden(paths []string, do func() error) (err error) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if err := os.Rename(path, path+".hidden"); errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.Rename(path+".hidden", path)) }()
	}
	return do()
}

func (c *contract) lostResumeReply(ctx context.Context, _ *runner.Result) error {
	if err := c.restored(ctx); err != nil {
		return err
	}
	if err := c.expectRecorded(ctx, c.resumed); err != nil {
		return err
	}
	if err := c.expectRefusal(ctx, "a second resume beside the first", c.request(providers.OpResume), providers.ErrAttemptClosed); err != nil {
		return err
	}
	return c.expectSameGuest(ctx)
}
