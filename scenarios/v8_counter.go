package scenarios

import (
	"context"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

var (
	counterRuns = &Check{
		Name: "runs", Judges: reports.JudgedRuntime, Always: true,
		Proves: "A JavaScript counter runs on Node.js in the guest.",
		Hint:   "The guest is too small for Node.js, or the runtime lacks something that V8 needs.",
	}
	counterContinues = &Check{
		Name: "continues", Judges: reports.JudgedRuntime, Always: true,
		Proves: "After each resume the same process counts on, with the same heap, under a new generation.",
		Hint:   "V8's timers, threads or compiled code did not survive the restore.",
	}
	counterCredential = &Check{
		Name: "new-credential", Judges: reports.JudgedBundled,
		Proves: "The resumed guest refuses the previous generation's credential.",
		Hint:   "The handshake did not replace the credential.",
	}
	counterRestarts = &Check{
		Name: "restarts", Judges: reports.JudgedHelper, Needs: []target.Capability{target.Workspace},
		Proves: "After stop and start the counter is a new process, started from the script in the workspace.",
		Hint:   "The workspace did not outlive the allocation.",
	}
)

var v8Counter = &Scenario{
	Name: "v8-counter", From: Release, Needs: []target.Capability{target.Suspension},
	Summary: "A running JavaScript counter continues under a new generation and new credentials",
	Checks:  []*Check{counterRuns, counterContinues, counterCredential, counterRestarts, invariantsHold},
	Run: func(ctx context.Context, s *Session) error {
		spec, err := s.Install.SpecWith(ctx, "node")
		if err != nil {
			return err
		}
		return s.WithControl(ctx, func(c *Control) error {
			c.Plane.Settings.Spec = spec
			return runV8Counter(ctx, c)
		})
	},
}

// counterScript keeps every tick on the heap, and answers only a question that it has just been
// asked, so that no file left by a dead process can speak for it.
const counterScript = `
const fs = require('fs');
const id = require('crypto').randomUUID(), ticks = [];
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
		return now, Expect("the counter to answer", err)
	}
	if _, err := fmt.Sscan(answer, &now.id, &now.pid, &now.count, &whole); err != nil || !whole {
		return now, Failf("a counter whose heap holds every tick", "it answered %.200q", answer)
	}
	return now, nil
}

func runV8Counter(ctx context.Context, c *Control) error {
	t := c.newTenant()
	var last counterReading
	return c.play(ctx,
		controlStep{check: counterRuns, body: func(ctx context.Context, _ *Result) (err error) {
			if err := c.Plane.Start(ctx); err != nil {
				return err
			}
			err = t.create(ctx, api.Configuration{
				Init:  []string{"sh", "-c", `printf %s "$0" >counter.js`, counterScript},
				Start: []string{"sh", "-c", `node counter.js >/tmp/counter.log 2>&1; echo "node exited $?" >>/tmp/counter.log; mv /tmp/counter.log /tmp/counter.ended`},
			})
			if err == nil {
				last, err = readCounter(ctx, t.Sandbox)
			}
			return err
		}},
		controlStep{check: counterContinues, body: func(ctx context.Context, r *Result) error {
			first := last
			for range 3 {
				if err := inTurn(ctx, t.write, t.Suspend, t.Resume, t.verifyRestored); err != nil {
					return err
				}
				now, err := readCounter(ctx, t.Sandbox)
				if err != nil {
					return err
				}
				if now.id != last.id || now.pid != last.pid || now.count <= last.count {
					return Failf(fmt.Sprintf("the counter %+v to have counted on", last), "%+v", now)
				}
				last = now
			}
			r.Detailf("process %d counted from %d to %d, into generation %d", last.pid, first.count, last.count, t.Generation)
			return t.ReadBack(ctx)
		}},
		controlStep{check: counterCredential, body: func(ctx context.Context, _ *Result) error {
			if err := t.TryStaleCredential(ctx); err != nil {
				return err
			}
			return c.Plane.Judge()
		}},
		controlStep{check: counterRestarts, body: func(ctx context.Context, _ *Result) error {
			if err := inTurn(ctx, t.Stop, t.Start, t.ReadBack); err != nil {
				return err
			}
			now, err := readCounter(ctx, t.Sandbox)
			if err == nil && now.id == last.id {
				return Failf("a new counter", "the old one answers: %+v", now)
			}
			return err
		}},
	)
}
