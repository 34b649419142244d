package contract

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/fixtures/guest/echo"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// The checks of provider-contract that are about the end of an allocation.

// kept is what the guest writes to its workspace before it is killed.
func (c *contract) kept() []byte { return []byte("written by " + c.boot) }

// ended leaves the allocation killed.
func (c *contract) ended(ctx context.Context) error {
	if c.killed {
		return nil
	}
	if err := c.running(ctx); err != nil {
		return err
	}
	if declared := c.session.Install.Description.Capabilities; declared.Workspace != providers.WorkspaceNone || declared.Traits.EphemeralWorkspace {
		if _, err := c.echoed(ctx, "a workspace that can be written", echo.Command(echo.Options{Keep: true}, c.kept()), c.kept()); err != nil {
			return err
		}
	}
	if _, err := c.Processes(ctx); err != nil { // The audit must know them while they exist.
		return err
	}
	c.killed = true
	return runner.Expect("kill to succeed", c.Client.Kill(ctx, c.Attempt()))
}

func (c *contract) kill(ctx context.Context, _ *runner.Result) error {
	if err := c.ended(ctx); err != nil {
		return err
	}
	if err := c.ExpectNoCompute(ctx); err != nil {
		return err
	}
	again := c.request(providers.OpKill)
	if _, err := c.Client.Do(ctx, again); err != nil {
		return runner.Expect("a repeated kill to succeed", err)
	}
	if err := c.expectRecorded(ctx, again); err != nil {
		return err
	}
	if err := c.expectRefusal(ctx, "a command after kill", c.request(providers.OpRunCommand), providers.ErrNotFound); err != nil {
		return err
	}
	if err := c.expectRefusal(ctx, "a create after kill", c.request(providers.OpCreate), providers.ErrAttemptClosed); err != nil {
		return err
	}
	info, err := c.Client.GetInfo(ctx, c.Allocation)
	if err == nil && (!info.Ended || len(info.Computes)+len(info.Snapshots) > 0) {
		return runner.Failf("an allocation that has ended, and holds nothing", "get_info says %+v", info)
	}
	return runner.Expect("an account of the allocation", err)
}

func (c *contract) workspaceKept(ctx context.Context, r *runner.Result) error {
	lack := c.session.Lacks(target.Workspace)
	if lack != nil && !c.session.Traits().EphemeralWorkspace {
		return lack
	}
	if err := c.ended(ctx); err != nil {
		return err
	}
	if lack != nil {
		return c.expectNoWorkspace(r)
	}
	const expected = "the workspace to hold what the guest wrote"
	if c.session.Install.Description.Capabilities.Workspace == providers.WorkspaceDisk {
		r.Detailf("its disk is still there; workspace-reused reads it")
		files, err := audit.Files(c.Allocation.WorkspaceDir)
		if err == nil && audit.Disk(files) == 0 {
			return runner.Failf(expected, "the workspace directory is empty")
		}
		return err
	}
	data, err := os.ReadFile(filepath.Join(c.Allocation.WorkspaceDir, echo.KeptFile))
	if err == nil && !bytes.Equal(data, c.kept()) {
		return runner.Failf(expected, "the file holds %.80q", data)
	}
	if errors.Is(err, os.ErrNotExist) {
		return runner.Failf(expected, "the file is gone, and the helper does not declare the trait ephemeral_workspace")
	}
	return runner.Expect(expected, err)
}

func (c *contract) expectNoWorkspace(r *runner.Result) error {
	files, err := audit.Files(c.Allocation.WorkspaceDir)
	if err == nil && len(files) > 0 {
		return runner.Failf("the workspace to end with kill, as the trait ephemeral_workspace declares", "%s is still there", files[0].Path)
	}
	r.Detailf("it ended with kill, as the helper declares")
	return err
}

func (c *contract) workspaceReused(ctx context.Context, _ *runner.Result) error {
	if err := c.ended(ctx); err != nil {
		return err
	}
	next, err := unbornContract(c.session)
	if err != nil {
		return err
	}
	// Each Sandbox removes its own directories, so the workspace moves to the new one.
	from, to := c.Allocation.WorkspaceDir, next.Allocation.WorkspaceDir
	if err := errors.Join(os.Remove(to), os.Rename(from, to), os.Mkdir(from, 0o700)); err != nil {
		return err
	}
	want := c.kept()
	next.Allocation.Sandbox = c.Allocation.Sandbox
	*c = *next
	c.created = c.request(providers.OpCreate)
	if err := c.start(ctx, c.created); err != nil {
		return err
	}
	_, err = c.echoed(ctx, "the workspace of the sandbox's last allocation", echo.Command(echo.Options{Recall: true}, nil), want)
	return err
}

func (c *contract) killSuspended(ctx context.Context, _ *runner.Result) error {
	if err := c.asleep(ctx); err != nil {
		return err
	}
	c.killed, c.isSuspended = true, false
	if err := c.Client.Kill(ctx, c.Attempt()); err != nil {
		return runner.Expect("kill to succeed", err)
	}
	if err := c.expectRefusal(ctx, "a resume after kill", c.request(providers.OpResume), providers.ErrAttemptClosed, providers.ErrCheckpointUnusable); err != nil {
		return err
	}
	return c.ExpectNoCompute(ctx)
}
