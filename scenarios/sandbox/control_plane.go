package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/controlplane/history"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// InvariantsHold ends each scenario that runs through the control plane.
var InvariantsHold = &runner.Check{
	Name: "invariants", Owner: runner.Helper, Always: true, About: []runner.Stage{runner.Deleting},
	Proves: "The whole history keeps the lifecycle's invariants, and deleting the sandboxes leaves nothing on the host.",
	Hint:   "history.jsonl in the evidence holds every client call, helper exchange and audit that led there.",
}

// ControlPlane is a session that drives its guests through a control-plane process.
type ControlPlane struct {
	*runner.Session
	Server  *controlplane.Server
	unwatch func()
}

// WithControlPlane runs body with a control plane that is not yet started, and then removes it with its guests.
func WithControlPlane(ctx context.Context, s *runner.Session, body func(*ControlPlane) error) error {
	return s.WithDatabase(ctx, func(server *postgres.Server) error {
		c, err := NewControlPlane(ctx, s, controlplane.Options{Server: server})
		if err != nil {
			return err
		}
		defer c.Close(ctx)
		return body(c)
	})
}

// NewControlPlane prepares a control plane, which its caller starts and closes.
func NewControlPlane(ctx context.Context, s *runner.Session, opts controlplane.Options) (*ControlPlane, error) {
	opts.Install = s.Install
	p, err := controlplane.New(ctx, opts)
	if err != nil {
		return nil, runner.Host.Own(err)
	}
	s.AddLogs(p.Logs()...)
	return &ControlPlane{Session: s, Server: p, unwatch: s.DependOn(p.Err)}, nil
}

// Close removes the control plane with its guests, unless they are to be kept.
func (c *ControlPlane) Close(ctx context.Context) {
	c.unwatch()
	dir, end := filepath.Dir(c.Server.Logs()[0]), c.Server.Close
	if c.Keeps(dir) || ctx.Err() != nil { // After Ctrl-C, the run's directory is swept next.
		end = c.Server.Abandon
	}
	if err := end(ctx); err != nil {
		c.Notef("Cleaning up the control plane %s met trouble: %v", filepath.Base(dir), err)
	}
}

// Step is a check, or a case of a family, in a story that starts again after a failure.
type Step struct {
	Check *runner.Check
	Case  string
	Body  runner.CheckFunc
}

// Play makes the checks in order, and then InvariantsHold.
func (c *ControlPlane) Play(ctx context.Context, steps ...Step) error {
	for _, step := range steps {
		if step.Case != "" {
			c.Cases(step.Check, step.Case)
		}
	}
	for _, step := range append(steps, Step{Check: InvariantsHold, Body: c.finish}) {
		err := c.Case(ctx, step.Check, step.Case, func(ctx context.Context, r *runner.Result) error { return c.Explain(r, step.Body(ctx, r)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *ControlPlane) finish(ctx context.Context, r *runner.Result) error {
	if err := c.Server.Settle(ctx); err != nil {
		return err
	}
	for _, sb := range c.Server.Sandboxes() {
		if err := sb.Delete(ctx); err != nil {
			return runner.Deleting.Expect("the sandbox to be deleted", err)
		}
	}
	r.Detailf("%d events keep all %d invariants", len(c.Server.History.History()), len(history.Invariants))
	return runner.Expect("nothing left on the host", c.Server.Settle(ctx))
}

// Explain blames the target for a check's error, and adds the history to the evidence.
func (c *ControlPlane) Explain(r *runner.Result, err error) error {
	if err = runner.AllFired(c.Server.Interposer, err); err == nil || runner.Is[runner.NotApplicable](err) {
		return err
	}
	events := c.Server.History.History()
	for _, e := range events {
		if _, isStep := e.Fact.(history.Step); !isStep && r.AtMS(e.At) >= 0 {
			r.Events = append(r.Events, reports.Event{AtMS: r.AtMS(e.At), Name: e.String()})
		}
	}
	var saved strings.Builder
	dir, dirErr := c.EvidenceDir(r)
	if dirErr == nil {
		dirErr = errors.Join(events.WriteJSONL(&saved), os.WriteFile(filepath.Join(dir, "history.jsonl"), []byte(saved.String()), 0o644))
	}
	if dirErr != nil {
		c.Notef("The history of %s could not be saved: %v", r.Name, dirErr)
	}
	if violation, ok := errors.AsType[history.Violation](err); ok {
		// Only the last check is about the invariants.
		stage := runner.Verifying
		if strings.HasSuffix(r.Name, "/"+InvariantsHold.Name) {
			stage = ""
		}
		return stage.Expect(violation.Invariant.Guarantee, runner.Helper.Own(violation))
	}
	return runner.Requesting.Expect("each request to succeed", err)
}

// IdleOut restarts the control plane with next to no idle time, and waits until the sandbox is
// Suspended. It then restarts it as it was, so that nothing else is suspended by surprise.
func (c *ControlPlane) IdleOut(ctx context.Context, sb *controlplane.Sandbox) error {
	usual := c.Server.Settings.Policy.IdleAfter
	c.Server.Settings.Policy.IdleAfter = time.Millisecond
	if err := c.Server.Restart(ctx); err != nil {
		return err
	}
	if err := AwaitIdleSuspension(ctx, sb); err != nil {
		return err
	}
	c.Server.Settings.Policy.IdleAfter = usual
	return c.Server.Restart(ctx)
}

// AwaitIdleSuspension does not wait for the next try after a capture that failed.
func AwaitIdleSuspension(ctx context.Context, sb *controlplane.Sandbox) error {
	err := sb.Await(ctx, func(now api.Sandbox) bool {
		return now.Status.Settled() && now.Status != api.Ready || now.Cause != nil && now.Cause.Code == api.CauseCaptureFailed
	})
	if err != nil {
		return runner.Suspending.Expect("an idle sandbox to be suspended", err)
	}
	return ExpectStatus(ctx, sb, api.Suspended, "")
}

// ExpectStatus also checks the cause that is shown, unless cause is empty.
func ExpectStatus(ctx context.Context, sb *controlplane.Sandbox, status api.Status, cause api.Code) error {
	if err := sb.Refresh(ctx); err != nil {
		return err
	}
	if sb.Status == status && (cause == "" || sb.Cause != nil && sb.Cause.Code == cause) {
		return nil
	}
	return runner.Failf(strings.TrimSuffix(fmt.Sprintf("the sandbox to be %s, with the cause %s", status, cause), ", with the cause "),
		"it is %s, with the cause %v", sb.Status, sb.Cause)
}

// ExpectRefusal checks that a request failed with one of the codes.
func ExpectRefusal(what string, err error, codes ...api.Code) error {
	expected := fmt.Sprintf("%s to fail with %s", what, codes[0])
	switch {
	case err == nil:
		return runner.Failf(expected, "it succeeded")
	case !slices.Contains(codes, api.CodeOf(err)):
		return &runner.Failure{Expected: expected, Observed: err}
	}
	return nil
}
