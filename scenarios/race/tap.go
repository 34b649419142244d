package race

import (
	"context"
	"errors"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// tap records what really reaches the database, and injects its faults.
type tap struct {
	lifecycle.Store
	w *world
}

var errDatabase = errors.New("the connection to the database broke")

func (t tap) SetDeployment(ctx context.Context, epoch store.Epoch, d store.Deployment) error {
	err := t.Store.SetDeployment(ctx, epoch, d)
	if err == nil {
		t.w.maintenance = d.Maintenance
	}
	if err == nil && t.w.current != nil { // A starting server's is part of history.Started.
		t.w.rec.Record("", history.Maintenance{On: d.Maintenance})
	}
	return err
}

func (t tap) Commit(ctx context.Context, epoch store.Epoch, c store.Change) error {
	sb := t.w.sandbox(c.Sandbox.ID)
	if sb.fails(CallCommit) {
		return errDatabase
	}
	if err := t.Store.Commit(ctx, epoch, c); err != nil {
		if !errors.As(err, new(store.Refusal)) {
			t.w.trouble = errors.Join(t.w.trouble, err)
		}
		return err
	}
	t.w.committed(sb, c)
	if sb.fails(CallCommitReply) {
		return errDatabase
	}
	return nil
}

func (w *world) committed(sb *sandbox, c store.Change) {
	before, after := sb.record, c.Sandbox
	record := func(fact history.Fact) { w.rec.Record(sb.id, fact) }
	sb.record, sb.deleted = after, c.Remove
	if before.Revision == 0 {
		record(history.Created{})
	}
	if c.Accept != nil {
		sb.stored[c.Accept.Key] = true
		record(history.Accepted{Input: c.Accept.Key})
	}
	for _, turn := range c.Update {
		if turn.State.Terminal() {
			w.turnEnded(sb, turn)
		}
	}
	if after.Doomed && !before.Doomed {
		record(history.DeleteAccepted{})
	}
	if after.Phase == api.PhaseSuspending && before.Phase != api.PhaseSuspending {
		record(history.CaptureCommitted{})
	}
	if status := after.Phase.Status(); status != before.Phase.Status() {
		record(history.Status{State: history.State(status)})
	}
	for _, e := range c.Events {
		w.coverage.event(e)
		if e.Kind == api.EventMemoryLost {
			sb.loss = e.Cause
			w.note(sb.id, "memory is given up: %v", e.Cause)
		}
	}
	if before.Allocation != nil && (after.Allocation == nil || c.Remove) {
		if sb.loss != nil {
			record(history.MemoryLost{Cause: w.grounded(sb, sb.loss)})
		}
		sb.loss, sb.crashed, w.changed = nil, false, true
	}
	if c.Remove {
		record(history.Deleted{})
		w.changed = true
	}
}

func (w *world) turnEnded(sb *sandbox, turn api.Turn) {
	finished := history.Finished{Input: turn.Key, Failed: turn.Cause != nil}
	if finished.Failed {
		w.coverage.add(Causes, string(turn.Cause.Code))
		if finished.Cause = string(turn.Cause.Code); sb.record.Phase != api.PhaseReleasing && !sb.record.Doomed {
			finished.Cause = w.grounded(sb, turn.Cause)
		}
		if turn.Generation != 0 && turn.Generation == sb.atCrash.Generation && turn.Seq > sb.atCrash.Accepted {
			w.note(sb.id, "the input was dispatched to a guest that had crashed before it came")
			finished.Cause = ""
		}
	}
	w.rec.Record(sb.id, finished)
	switch {
	case turn.Kind == api.KindCommand && !finished.Failed:
		sb.completed++
		w.host.finished(sb, turn)
		if w.host.capabilities().KeepsWorkspace() {
			content, _, _ := strings.Cut(string(turn.Result.Stdout), "\n")
			w.rec.Record(sb.id, history.Read{Path: uploadPath, Digest: content})
		}
	case turn.Kind == api.KindUpload && !turn.StartedAt.IsZero():
		w.rec.Record(sb.id, history.Wrote{Path: uploadPath, Digest: turn.Key, Unacknowledged: finished.Failed})
	}
}

// grounded returns a cause's code, or "" if nothing was done that could have led to it. Otherwise a
// control plane could keep every invariant by giving up with an excuse. A restart is never an excuse.
func (w *world) grounded(sb *sandbox, cause *api.Error) string {
	grounds := sb.harmed
	switch cause.Code {
	case api.CauseStopped, api.CauseDeleted, api.CauseExpired:
		grounds = true
	case api.CauseCapacity:
		grounds = w.capacity > 0
	case api.CauseCheckpointUnusable:
		grounds = sb.damaged || sb.harmed && w.host.capabilities().Retention == providers.RetainMemory
	case api.CauseRefused:
		grounds = false
	}
	if !grounds {
		w.note(sb.id, "no fault accounts for this cause: %v", cause)
		return ""
	}
	return string(cause.Code)
}
