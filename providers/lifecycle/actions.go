package lifecycle

import (
	"cmp"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// act applies a user's action, or refuses it. Asking for what holds already changes nothing.
func (d *draft) act(action api.Action, capabilities providers.Capabilities) error {
	switch {
	case (action == api.ActionSuspend || action == api.ActionResume) && !capabilities.Suspension:
		return api.Errorf(api.ErrUnsupported, "this provider does not support suspend and resume")
	case action == api.ActionDelete:
		d.delete()
		return nil
	case d.Doomed:
		return d.conflict(string(action), "it is being deleted")
	case capabilities.Traits.NeedsOperator && d.observeAgain(action):
		return nil
	case action == api.ActionSuspend:
		return d.suspend()
	case action == api.ActionResume:
		return d.resume()
	case action != api.ActionStop && action != api.ActionStart:
		return api.Errorf(api.ErrBadRequest, "unknown action %.40q", action)
	case !capabilities.KeepsWorkspace() && d.HasMemory && d.Phase != api.PhaseError &&
		(action == api.ActionStop || d.Phase == api.PhaseSuspended):
		return api.Errorf(api.ErrUnsupported, "this provider keeps no files outside the compute, so %s would lose them", action)
	case action == api.ActionStop:
		return d.stop()
	default:
		return d.start()
	}
}

// observeAgain takes a sandbox that a stuck attempt has stranded back to that attempt, which an operator
// may have settled since. Unlike a start, that keeps its memory. It reports whether the action asks for it.
func (d *draft) observeAgain(action api.Action) bool {
	if d.Phase != api.PhaseError || d.Attempt == nil || !d.HasMemory || d.Stray != 0 {
		return false
	}
	var phase api.Phase
	switch op := d.Attempt.Op; {
	case action == api.ActionSuspend && op == providers.OpSuspend:
		phase, d.Explicit = api.PhaseSuspending, true
	case action == api.ActionResume && op == providers.OpResume:
		phase, d.Strict = api.PhaseRestoring, true
	case action == api.ActionResume && (op == providers.OpRenew || op == providers.OpDeleteSnapshot):
		phase, d.Explicit = api.PhaseRunning, false
	default:
		return false
	}
	d.Cause = nil
	d.enter(phase)
	return true
}

func (d *draft) conflict(what, advice string) error {
	message := "cannot " + what + " sandbox " + cmp.Or(d.Name, string(d.ID)) + ", which is " + string(view(d.Sandbox).Status)
	if d.Cause != nil {
		message += " (" + d.Cause.Error() + ")"
	}
	return api.Errorf(api.ErrConflict, "%s: %s", message, advice)
}

func (d *draft) suspend() error {
	switch status := d.Phase.Status(); {
	case d.Pending() > 0:
		return api.Errorf(api.ErrBusy, "cannot suspend while work is pending (%d unfinished)", d.Pending())
	case status == api.Ready:
		d.quiesce(true)
	case status != api.Suspending && status != api.Suspended:
		return d.conflict("suspend", "only a Ready sandbox can be suspended")
	case !d.Explicit:
		d.Explicit, d.change.Name = true, "explicit"
	}
	return nil
}

func (d *draft) resume() error {
	switch d.Phase.Status() {
	case api.Ready:
	case api.Suspended:
		d.Strict, d.Cause = true, nil
		d.enter(api.PhaseRestoring)
	case api.Resuming:
		if !d.Strict {
			d.Strict, d.change.Name = true, "strict"
		}
	case api.Suspending:
		return d.conflict("resume", "wait until it is Suspended")
	default:
		return d.conflict("resume", "it has no memory to resume; start boots it afresh")
	}
	return nil
}

func (d *draft) stop() error {
	stopped := d.Phase == api.PhaseStopped || d.Phase == api.PhaseReleasing && d.Then == api.PhaseStopped
	switch {
	case stopped && !d.OnDemand:
	case d.Phase == api.PhaseInitializing && d.InitSent && !d.Initialized:
		return d.conflict("stop", "its init command runs only once; wait for it, or delete the sandbox")
	default:
		d.Cause, d.OnDemand, d.failure = nil, false, api.Errorf(api.CauseStopped, "the sandbox was stopped")
		d.Flush = d.Flush || d.Phase == api.PhaseRunning || d.Phase == api.PhaseQuiescing
		d.release(api.PhaseStopped, d.failure)
	}
	return nil
}

func (d *draft) start() error {
	switch status := view(d.Sandbox).Status; {
	case status == api.Ready || status == api.Provisioning:
	case status == api.Suspending || status == api.Resuming:
		return d.conflict("start", "wait, or stop it first")
	case d.InitSent && !d.Initialized:
		return d.conflict("start", "its init command did not complete and runs only once; delete it and create another")
	default:
		d.Cause = nil
		d.release(api.PhaseAllocating, api.Errorf(api.CauseStopped, "start discards retained memory"))
	}
	return nil
}

func (d *draft) delete() {
	if d.Phase != api.PhaseDeleting {
		d.Doomed, d.Cause, d.OnDemand, d.failure = true, nil, false, api.Errorf(api.CauseDeleted, "the sandbox was deleted")
		d.release("", d.failure)
	}
}

// admit queues an input, or refuses it.
func (d *draft) admit() error {
	ending := d.Phase == api.PhaseStopped || d.Phase == api.PhaseReleasing && d.Then != api.PhaseAllocating
	switch {
	case d.Doomed:
		return d.conflict("give work to", "it is being deleted")
	case d.Phase == api.PhaseError || ending && !d.OnDemand:
		return d.conflict("give work to", "start it first")
	case d.Explicit:
		return api.Errorf(api.ErrSuspended, "sandbox %s was suspended explicitly: resume it first", cmp.Or(d.Name, string(d.ID)))
	case d.Pending() >= api.MaxPending:
		return api.Errorf(api.ErrBusy, "%d inputs are pending, which is the limit", d.Pending())
	case d.Phase == api.PhaseStopped:
		d.enter(api.PhaseAllocating)
	}
	d.Accepted++
	d.change.Name = "accepted"
	return nil
}
