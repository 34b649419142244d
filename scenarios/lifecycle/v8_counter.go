package lifecycle

import (
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	counterRuns = &runner.Check{
		Name: "runs", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Requesting},
		Proves: "A JavaScript counter runs on Node.js in the guest.",
		Hint:   "The guest is too small for Node.js, or the runtime lacks something that V8 needs.",
	}
	counterContinues = &runner.Check{
		Name: "continues", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Suspending, runner.Resuming, runner.Requesting},
		Proves: "After each resume the same process counts on, with the same heap, under a new generation.",
		Hint:   "V8's timers, threads or compiled code did not survive the restore.",
	}
	counterCredential = &runner.Check{
		Name: "new-credential", Owner: runner.Wakeproof,
		Proves: "The resumed guest refuses the previous generation's credential.",
		Hint:   "The handshake did not replace the credential.",
	}
	counterRestarts = &runner.Check{
		Name: "restarts", Owner: runner.Helper, Needs: []target.Capability{target.Workspace},
		About:  []runner.Stage{runner.Requesting},
		Proves: "After stop and start the counter is a new process, started from the script in the workspace.",
		Hint:   "The workspace did not outlive the allocation.",
	}
)

// V8Counter keeps Node.js running through suspensions.
var V8Counter = &runner.Scenario{
	Name: "v8-counter", From: runner.Release, Needs: []target.Capability{target.Suspension},
	Beside: runner.Others, Takes: runner.Seconds{15, 15, 15},
	Summary: "A running JavaScript counter continues under a new generation and new credentials",
	Checks:  []*runner.Check{counterRuns, counterContinues, counterCredential, counterRestarts, sandbox.InvariantsHold},
	Run: func(ctx context.Context, s *runner.Session) error {
		spec, err := s.Install.SpecWith(ctx, "node")
		if err != nil {
			return err
		}
		return sandbox.WithControlPlane(ctx, s, func(c *sandbox.ControlPlane) error {
			c.Server.Settings.Spec = spec
			return runV8Counter(ctx, c)
		})
	},
}

// counterScript keeps every tick on the heap, and answers only a question that it has just been
// asked, so that no file left by a dead process can speak for it.
const counterScript = `
const fs = require('fs');
const id = require('crypto').randomBytes(16).toString('hex'), ticks = [];
let count = 0;
setInterval(() => {
  ticks.push({n: ++count, text: id + count});
  if (!fs.existsSync('/tmp/question')) return;
  fs.unlinkSync('/tmp/question');
  const whole = ticks.length === count && ticks.every((t, i) => t.n === i + 1 && t.text === id + t.n);
  fs.writeFileSync('/tmp/answer.new', [id, process.pid, count, whole].join(' '));
  fs.renameSync('/tmp/answer.new', '/tmp/answer');
}, 20);
`

// askCounter waits for as long as Node.js runs, or has yet to be started.
const askCounter = `rm -f /tmp/answer; : >/tmp/question
until [ -e /tmp/answer ]; do
  [ ! -e /tmp/counter.ended ] || { cat /tmp/counter.ended >&2; exit 1; }
  sleep 0.05
done
cat /tmp/answer`

type counterReading struct {
	id         string
	pid, count int
}

func readCounter(ctx context.Context, sb *controlplane.Sandbox) (counterReading, error) {
	var now counterReading
	var whole bool
	answer, err := sb.Shell(ctx, askCounter)
	if err != nil {
		return now, runner.Expect("the counter to answer", err)
	}
	if _, err := fmt.Sscan(answer, &now.id, &now.pid, &now.count, &whole); err != nil || !whole {
		return now, runner.Failf("a counter whose heap holds every tick", "it answered %.200q", answer)
	}
	return now, nil
}

func runV8Counter(ctx context.Context, c *sandbox.ControlPlane) error {
	t := c.NewSandbox()
	var last counterReading
	return c.Play(ctx,
		sandbox.Step{Check: counterRuns, Body: func(ctx context.Context, _ *runner.Result) (err error) {
			if err := c.Server.Start(ctx); err != nil {
				return err
			}
			err = t.Create(ctx, api.Configuration{
				Init:  []string{"sh", "-c", `printf %s "$0" >counter.js`, counterScript},
				Start: []string{"sh", "-c", `node counter.js >/tmp/counter.log 2>&1; echo "node exited $?" >>/tmp/counter.log; mv /tmp/counter.log /tmp/counter.ended`},
			})
			if err == nil {
				last, err = readCounter(ctx, t.Sandbox)
			}
			return err
		}},
		sandbox.Step{Check: counterContinues, Body: func(ctx context.Context, r *runner.Result) error {
			first := last
			for range 3 {
				if err := runner.Sequence(ctx, t.Write, t.Suspend, t.Resume, t.VerifyRestored); err != nil {
					return err
				}
				now, err := readCounter(ctx, t.Sandbox)
				if err != nil {
					return err
				}
				if now.id != last.id || now.pid != last.pid || now.count <= last.count {
					return runner.Failf(fmt.Sprintf("the counter %+v to have counted on", last), "%+v", now)
				}
				last = now
			}
			r.Detailf("process %d counted from %d to %d, into generation %d", last.pid, first.count, last.count, t.Generation)
			return t.ReadBack(ctx)
		}},
		sandbox.Step{Check: counterCredential, Body: func(ctx context.Context, _ *runner.Result) error {
			if err := t.TryStaleCredential(ctx); err != nil {
				return err
			}
			return c.Server.Judge()
		}},
		sandbox.Step{Check: counterRestarts, Body: func(ctx context.Context, _ *runner.Result) error {
			if err := runner.Sequence(ctx, t.Stop, t.Start, t.ReadBack); err != nil {
				return err
			}
			now, err := readCounter(ctx, t.Sandbox)
			if err == nil && now.id == last.id {
				return runner.Failf("a new counter", "the old one answers: %+v", now)
			}
			return err
		}},
	)
}
