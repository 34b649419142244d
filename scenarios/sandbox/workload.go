package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/fixtures/guest/workload"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

const (
	// pollPause is short enough to keep a control plane from suspending a guest that is starting.
	pollPause = 100 * time.Millisecond
	// A service has settled when so many looks in a row found it asleep, or after settleLimit.
	quietLooks  = 3
	settleLimit = 3 * time.Second

	stillRunning = "the workload's start to keep running"
)

// Workload runs the user's scripts in one guest. The nil Workload has none.
type Workload struct {
	session   *runner.Session
	target    target.Target
	run       providers.Exec
	service   *workload.Service
	turns     int
	port      uint16
	suspended func(context.Context) bool
}

// Guest is what a Workload needs of a sandbox.
type Guest struct {
	Exec providers.Exec
	// Env is what the guest's commands get, and its agent may lack.
	Env map[string]string
	// Port is where the host reaches the workload's port. If it is 0, the client is left out.
	Port uint16
	// Suspended says whether it has ever been suspended. Until then, a script's failure is the script's own.
	Suspended func(context.Context) bool
}

// GuestOf is the Guest of a control plane's sandbox, in which exec runs Turns.
func GuestOf(p *controlplane.Server, id providers.SandboxID, exec providers.Exec) Guest {
	return Guest{Exec: exec, Suspended: func(ctx context.Context) bool {
		sb, err := p.Client.Get(ctx, id)
		return err != nil || sb.Generation > 1
	}}
}

// StartWorkload runs init, start and ready, and then turn and verify. So in every scenario the first
// suspension meets a workload that has proved itself.
func StartWorkload(ctx context.Context, s *runner.Session, t target.Target, guest Guest) (*Workload, error) {
	if t.Workload == (target.Workload{}) {
		return nil, nil
	}
	omitted, err := workload.Prepare(ctx, guest.Exec, t.User)
	if err != nil {
		return nil, runner.Verifying.Expect("a guest that can run the workload", err)
	} else if omitted != "" {
		s.Notef("On this runtime, %s", omitted)
	}
	w := &Workload{session: s, target: t, run: guest.Exec, port: guest.Port, suspended: guest.Suspended}
	if err := w.hook(ctx, "init", t.Workload.Init); err != nil {
		return nil, err
	}
	if t.Workload.Start != "" {
		if w.service, err = workload.Start(ctx, w.run, workload.Script(t.Workload.Start, t.User, 0), guest.Env); err != nil {
			return nil, runner.Verifying.Expect("the agent to run the workload's start", err)
		}
	}
	return w, runner.Sequence(ctx, w.settle, w.awaitReady, w.Turn, w.Verify)
}

// Turn runs the user's turn.
func (w *Workload) Turn(ctx context.Context) error {
	if w == nil {
		return nil
	}
	w.turns++
	return w.hook(ctx, "turn", w.target.Workload.Turn)
}

// Verify runs the user's verify, and then their client.
func (w *Workload) Verify(ctx context.Context) error {
	if w == nil {
		return nil
	}
	if err := w.hook(ctx, "verify", w.target.Workload.Verify); err != nil {
		return err
	}
	return w.client(ctx)
}

// settle gives a start the time to fail by itself, which a later suspension would be blamed for.
func (w *Workload) settle(ctx context.Context) error {
	for began, quiet := time.Now(), 0; w.service != nil && quiet < quietLooks && time.Since(began) < settleLimit; quiet++ {
		if err := runner.Sleep(ctx, pollPause); err != nil {
			return err
		}
		if busy, err := w.service.Watch(ctx, w.run); err != nil {
			return w.failure(ctx, stillRunning, err)
		} else if busy {
			quiet = -1
		}
	}
	return nil
}

func (w *Workload) awaitReady(ctx context.Context) error {
	if w.target.Workload.Ready == "" {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, w.target.Timeout)
	defer cancel()
	expected := fmt.Sprintf("the workload's ready to exit 0 within %s", w.target.Timeout)
	var last error = scriptError{name: "ready", how: "its first try did not end"}
	for {
		err := w.script(patience, "ready", w.target.Workload.Ready)
		if runner.Is[scriptError](err) {
			last = fmt.Errorf("at its last try, %w", err)
		}
		switch {
		case err == nil:
			return w.failure(ctx, stillRunning, w.service.Adopt(ctx, w.run))
		case patience.Err() != nil:
			return w.failure(ctx, expected, last)
		case !runner.Is[scriptError](err):
			return w.failure(ctx, expected, err)
		}
		if err := cmp.Or(w.service.Check(ctx, w.run), runner.Sleep(ctx, pollPause)); err != nil {
			return w.failure(ctx, stillRunning, err)
		}
	}
}

// hook runs a script, and looks for the service afterwards. Its death is the likelier cause of any failure.
func (w *Workload) hook(ctx context.Context, name, script string) error {
	err := w.script(ctx, name, script)
	if err == nil || runner.Is[scriptError](err) {
		if gone := w.service.Check(ctx, w.run); gone != nil && err != nil {
			return w.failure(ctx, stillRunning, fmt.Errorf("%w; then %s failed: %w", gone, name, err))
		} else if gone != nil {
			return w.failure(ctx, stillRunning, gone)
		}
	}
	return w.failure(ctx, fmt.Sprintf("the workload's %s to exit 0", name), err)
}

// scriptError is the failure of a script in a guest that answers.
type scriptError struct {
	name, how string
	output    []byte
}

func (e scriptError) Error() string { return e.how }

func (w *Workload) script(ctx context.Context, name, script string) error {
	if script == "" {
		return nil
	}
	result, err := w.run(ctx, workload.Script(script, w.target.User, w.turns))
	if errors.Is(err, providers.ErrTimeout) && ctx.Err() == nil {
		if _, silent := (agent.Client{Exec: w.run}).Ping(ctx); silent == nil {
			return scriptError{name: name, how: fmt.Sprintf("it did not end within %s", w.target.Timeout)}
		}
	}
	if err != nil || result.ExitCode == 0 {
		return err
	}
	output := slices.Concat(result.Stdout, result.Stderr)
	return scriptError{name, fmt.Sprintf("it exited %d, ending with %q", result.ExitCode, lastWords(ctx, output)), output}
}

func lastWords(ctx context.Context, output []byte) string {
	return secrets.Tail(ctx, bytes.TrimSpace(output), 500)
}

// failure gives an error of the workload's its owner, and puts what the scripts wrote into the evidence.
func (w *Workload) failure(ctx context.Context, expected string, err error) error {
	script, failed := errors.AsType[scriptError](err)
	died := runner.Is[workload.Death](err)
	if !failed && !died {
		return runner.Verifying.Expect(expected, err)
	}
	w.keepLog(script.name, script.output)
	output, _ := w.service.Output(ctx, w.run) // Without an answer, there is only less to show.
	if w.keepLog("start", output); died && len(output) > 0 {
		err = fmt.Errorf("%w; the output of start ends with %q", err, lastWords(ctx, output))
	}
	if !w.suspended(ctx) {
		err = runner.Workload.Own(err)
	}
	return runner.Verifying.Expect(expected, err)
}

func (w *Workload) keepLog(name string, output []byte) {
	if len(output) == 0 {
		return
	}
	dir, err := w.session.Work.TempDir("workload")
	if err == nil {
		w.session.AddLogs(dir)
		err = os.WriteFile(filepath.Join(dir, name+".log"), output, 0o600)
	}
	if err != nil {
		w.session.Notef("The output of the workload's %s could not be kept: %v", name, err)
	}
}
