package scenarios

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
)

// invariantsHold ends each scenario that runs through the control plane.
var invariantsHold = &Check{
	Name: "invariants", Judges: reports.JudgedHelper, Always: true,
	Proves: "The whole history keeps the lifecycle's invariants, and deleting the sandboxes leaves nothing on the host.",
	Hint:   "history.jsonl in the evidence holds every client call, helper exchange and audit that led there.",
}

// Control is a session that drives its guests through a control-plane process.
type Control struct {
	*Session
	Plane *controlplane.Server
}

// WithDatabase runs body with the PostgreSQL server that the run's options choose.
func (s *Session) WithDatabase(ctx context.Context, body func(*postgres.Server) error) error {
	dir, err := s.Install.Run.TempDir("postgres")
	if err != nil {
		return err
	}
	server, err := postgres.Start(ctx, postgres.Options{Source: s.Options.Database, Dir: dir})
	if err != nil {
		return Undecided{err}
	}
	defer func() {
		if err := server.Close(); err != nil {
			s.Notef("Stopping PostgreSQL met trouble: %v", err)
		}
	}()
	return body(server)
}

// WithControl runs body with a control plane that is not yet started, and then removes it with its guests.
func (s *Session) WithControl(ctx context.Context, body func(*Control) error) error {
	return s.WithDatabase(ctx, func(server *postgres.Server) error {
		c, err := s.newControl(ctx, controlplane.Options{Server: server})
		if err != nil {
			return err
		}
		defer c.close(ctx)
		return body(c)
	})
}

func (s *Session) newControl(ctx context.Context, opts controlplane.Options) (*Control, error) {
	opts.Install = s.Install
	p, err := controlplane.New(ctx, opts)
	if err != nil {
		return nil, Undecided{err}
	}
	s.EvidenceDirs = p.Logs()
	return &Control{Session: s, Plane: p}, nil
}

func (c *Control) close(ctx context.Context) {
	end := c.Plane.Close
	if c.failed && c.Options.Keep > 0 {
		c.keep()
		c.Notef("The sandboxes of %s are kept in %s; `wakeproof clean --kept` removes them.", c.scenario.Name, filepath.Dir(c.Plane.Logs()[0]))
		end = c.Plane.Abandon
	} else if ctx.Err() != nil {
		end = c.Plane.Abandon // The run's directory is swept next.
	}
	if err := end(ctx); err != nil {
		c.Notef("Cleaning up after %s met trouble: %v", c.scenario.Name, err)
	}
}

// controlStep is a check, or a named case, in a story that cannot go on after a failure.
type controlStep struct {
	check *Check
	name  string
	body  CheckFunc
}

// play makes the checks in order, and then invariantsHold.
func (c *Control) play(ctx context.Context, steps ...controlStep) error {
	steps = append(steps, controlStep{check: invariantsHold, body: c.finish})
	for _, step := range steps {
		err := c.Case(ctx, step.check, step.name, func(ctx context.Context, r *Result) error { return c.explain(r, step.body(ctx, r)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Control) finish(ctx context.Context, r *Result) error {
	if err := c.Plane.Settle(ctx); err != nil {
		return err
	}
	for _, sb := range c.Plane.Sandboxes() {
		if err := sb.Delete(ctx); err != nil {
			return Expect("the sandbox to be deleted", err)
		}
	}
	r.Detailf("%d events keep all %d invariants", len(c.Plane.History.History()), len(history.Invariants))
	return Expect("nothing left on the host", c.Plane.Settle(ctx))
}

// explain blames the target for a check's error, and adds the history to the evidence.
func (c *Control) explain(r *Result, err error) error {
	if err == nil || is[NotApplicable](err) {
		return err
	}
	events := c.Plane.History.History()
	for _, e := range events {
		if _, isStep := e.Fact.(history.Step); !isStep && !e.At.Before(r.started) {
			r.Events = append(r.Events, reports.Event{AtMS: reports.MillisOf(e.At.Sub(r.started)), Name: e.String()})
		}
	}
	var saved strings.Builder
	dir, dirErr := c.EvidenceDir(r)
	if dirErr == nil {
		dirErr = errors.Join(events.WriteJSONL(&saved), os.WriteFile(filepath.Join(dir, "history.jsonl"), []byte(c.redact(saved.String())), 0o644))
	}
	if dirErr != nil {
		c.Notef("The history of %s could not be saved: %v", r.Name, dirErr)
	}
	if violation, ok := errors.AsType[history.Violation](err); ok {
		return &Failure{Expected: violation.Invariant.Guarantee, Observed: violation}
	}
	return Expect("each request to succeed", err)
}

// idleOut restarts the control plane with next to no idle time, and waits until the sandbox is
// Suspended. It then restarts it as it was, so that nothing else is suspended by surprise.
func (c *Control) idleOut(ctx context.Context, sb *controlplane.Sandbox) error {
	usual := c.Plane.Settings.Policy.IdleAfter
	c.Plane.Settings.Policy.IdleAfter = time.Millisecond
	if err := c.Plane.Restart(ctx); err != nil {
		return err
	}
	if err := awaitIdleSuspension(ctx, sb); err != nil {
		return err
	}
	c.Plane.Settings.Policy.IdleAfter = usual
	return c.Plane.Restart(ctx)
}

// awaitIdleSuspension does not wait for the next try after a capture that failed.
func awaitIdleSuspension(ctx context.Context, sb *controlplane.Sandbox) error {
	err := sb.Await(ctx, func(now api.Sandbox) bool {
		return now.Status.Settled() && now.Status != api.Ready || now.Cause != nil && now.Cause.Code == api.CauseCaptureFailed
	})
	if err != nil {
		return Expect("an idle sandbox to be suspended", err)
	}
	return expectStatus(ctx, sb, api.Suspended, "")
}

// expectStatus also checks the cause that is shown, unless cause is empty.
func expectStatus(ctx context.Context, sb *controlplane.Sandbox, status api.Status, cause api.Code) error {
	if err := sb.Refresh(ctx); err != nil {
		return err
	}
	if sb.Status == status && (cause == "" || sb.Cause != nil && sb.Cause.Code == cause) {
		return nil
	}
	return Failf(strings.TrimSuffix(fmt.Sprintf("the sandbox to be %s, with the cause %s", status, cause), ", with the cause "),
		"it is %s, with the cause %v", sb.Status, sb.Cause)
}

// expectRefusal checks that a request failed with one of the codes.
func expectRefusal(what string, err error, codes ...api.Code) error {
	expected := fmt.Sprintf("%s to fail with %s", what, codes[0])
	switch {
	case err == nil:
		return Failf(expected, "it succeeded")
	case !slices.Contains(codes, api.CodeOf(err)):
		return &Failure{Expected: expected, Observed: err}
	}
	return nil
}
