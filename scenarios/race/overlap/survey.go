package overlap

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/fixtures/standin"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// surveyed are the operations of the survey, in its order.
var surveyed = []providers.Op{
	providers.OpCreate, providers.OpGetInfo, providers.OpRenew, providers.OpThaw, providers.OpSuspend, providers.OpResume,
	providers.OpDeleteSnapshot, providers.OpKillCompute, providers.OpKill,
}

// leastPatience is far more than any step of a sound helper takes, even on a busy host.
const leastPatience = 10 * time.Second

// Survey takes a sandbox through each operation undisturbed, to learn the helper's points and its pace.
// It comes before anything else, and nothing may follow if its Result has a Violation.
func (t *Target) Survey(ctx context.Context) (Result, error) {
	t.skipLauncher(ctx)
	// A first guest takes steps that no other does, such as loading the image.
	if first, err := t.run(ctx, []Move{{Do: Reach, State: Running}}, manner{}); first.Violation != nil || err != nil {
		return first, err
	}
	s, err := t.newSandbox(manner{detailed: true})
	if err != nil {
		return Result{}, err
	}
	var slowest time.Duration
	for i, op := range surveyed {
		// A kill has the most to do while a guest runs, and so the compute that is removed alone is one that is gone.
		current, start := s.current, time.Now()
		if op == providers.OpKillCompute && s.snapshot.ID != "" {
			s.current = s.snapshot.Generation
		}
		if err == nil && s.possible(op) {
			err = s.survey(ctx, Move{Do: Send, Call: i + 1, Op: op, Attempt: string(rune('a' + i))})
		}
		if slowest = max(slowest, time.Since(start)); op == providers.OpKillCompute {
			s.current = current
		}
	}
	if err == nil {
		err = s.play(ctx, nil)
	}
	t.patience = min(max(20*slowest, leastPatience), t.patience)
	return s.conclude(ctx, err)
}

func (s *Sandbox) survey(ctx context.Context, m Move) error {
	t := s.target
	if !m.Op.Mutates() {
		m.Attempt = ""
	}
	if err := s.apply(ctx, m); err != nil {
		return err
	}
	c := s.call(m.Call)
	if c.reply.Error != nil && c.reply.Error.Code != providers.ErrUnconfirmed {
		return recovers.broken("%s fails, with nothing in its way: %v", m.Op, c.reply.Error)
	}
	t.keys[m.Op] = slices.DeleteFunc(slices.Clone(c.traced.Passed()), func(p points.Point) bool { return !p.Key })
	t.nested = t.nested || slices.ContainsFunc(t.keys[m.Op], func(p points.Point) bool { return p.Nested })
	if err := s.observeAll(ctx); err != nil || m.Op != providers.OpCreate && m.Op != providers.OpResume {
		return err
	}
	switch err := s.expectSameGuest(ctx); {
	case t.standIn && violationIn(err) != nil && s.boot == "":
		t.Mute = true
	case t.standIn && err == nil && !t.Mute && !strings.HasPrefix(s.boot, standin.Mark):
		return providers.OwnerWakeproof.Errorf("the helper starts a real guest: it takes its runtime neither from PATH nor from config.runtime")
	default:
		return err
	}
	return nil
}

// skipLauncher gives a script that begins with #!/usr/bin/env the PATH that its interpreter ends up
// with. A version manager such as pyenv takes several times as long to find that as the helper to run.
func (t *Target) skipLauncher(ctx context.Context) {
	script, err := os.Open(t.Install.Helper)
	if err != nil {
		return
	}
	defer script.Close()
	const shebang = "#!/usr/bin/env "
	start := make([]byte, len(shebang))
	if _, err := script.Read(start); err != nil || string(start) != shebang {
		return
	}
	_, _ = t.Install.Client.Describe(helper.OnStart(t.context(ctx), func(pid int) { // It has answered this before.
		points.AwaitStartup(pid)
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		for entry := range strings.SplitSeq(string(environment), "\x00") {
			if path, ok := strings.CutPrefix(entry, "PATH="); ok && strings.HasSuffix(string(line), "\x00"+t.Install.Helper+"\x00") {
				t.path = path
			}
		}
	}))
}
