package lifecycle

import (
	"context"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// check asks whether the guest is fit for work. Unless it is, check has dealt with that.
func (w *worker) check() (sound bool, err error) {
	var status agent.Status
	err = w.ask("check", func(ctx context.Context, c agent.Client) (err error) {
		status, err = c.Check(ctx)
		return err
	})
	if err != nil {
		return false, w.guestFailed(err)
	}
	if cause := w.workspaceFault(w.sb, status); cause != nil {
		return false, w.loseCompute(cause)
	}
	w.troubles, w.suspected = 0, false
	return true, nil
}

// examine is check as a task.
func (w *worker) examine() error {
	_, err := w.check()
	return err
}

// workspaceFault says why a running guest's writes would not last. Only a boot mounts a workspace anew.
func (c *Controller) workspaceFault(sb store.Sandbox, status agent.Status) *api.Error {
	if cause := c.workspaceMissing(sb); cause != nil || status.WorkspaceFault == "" || !c.capabilities.KeepsWorkspace() {
		return cause
	}
	return api.Errorf(api.CauseWorkspaceFailed, "the workspace takes no more writes (%s), as happens when the host's disk has been full", status.WorkspaceFault).Of(providers.OwnerHost)
}

// workspaceMissing is nil for a sandbox that has had no files yet, and for a provider that keeps none.
func (c *Controller) workspaceMissing(sb store.Sandbox) *api.Error {
	if !sb.Initialized || !c.capabilities.KeepsWorkspace() || c.workspaceIntact(sb) {
		return nil
	}
	return api.Errorf(api.CauseWorkspaceMissing, "the workspace %s is missing: put it back and start the sandbox, or delete it", sb.Workspace).Of(providers.OwnerHost)
}

func (c *Controller) workspaceIntact(sb store.Sandbox) bool {
	return !c.capabilities.Traits.EphemeralWorkspace && c.Directories.Intact(sb.Workspace, c.capabilities.Workspace)
}

// Suspect has a running sandbox's worker check its guest.
func (c *Controller) Suspect(id providers.SandboxID) {
	c.mu.Lock()
	c.worker(id).reported = true
	c.mu.Unlock()
	c.kick(id, false)
}
