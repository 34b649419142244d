package overlap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/fixtures/standin"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
)

// Target is a helper that is ready to be explored.
type Target struct {
	Install *install.Installation
	// Own is set before the exploration.
	Own Own

	// Mute says that the stand-in's guests do not understand how the helper runs a command, and are not asked.
	Mute bool

	client  providers.Client
	standIn bool
	// path, if set, is the helper's PATH.
	path  string
	model model
	scope points.Scope
	// patience is each request's time to its deadline.
	patience time.Duration
	// keys are the key points of each operation, and nested says that some are in a child of the helper.
	keys   map[providers.Op][]points.Point
	nested bool
}

// On returns the Target of an installation that is open already.
func On(in *install.Installation) *Target {
	client := in.Client
	client.Caller = in.Direct()
	return &Target{
		Install: in, client: client, model: model{in.Description.Capabilities}, scope: points.ScopeOf(in.Client.Config, in.Description),
		patience: in.Target.Timeout, keys: map[providers.Op][]points.Point{},
	}
}

// Open makes an installation of its own, which the caller closes. With standIn, the helper finds
// package standin in the place of its runtime: first on its PATH, and as the configuration's runtime.
func Open(ctx context.Context, t target.Target, run *workdir.Run, standIn bool) (*Target, error) {
	resolved, err := prepare.Resolve(ctx, t)
	if err != nil {
		return nil, err
	}
	env := &Target{}
	if standIn {
		if env.path, err = placeStandIn(run, &resolved.Config); err != nil {
			return nil, err
		}
	}
	in, err := install.Open(env.context(ctx), resolved, run, prepare.Options{StandIn: standIn})
	if err != nil {
		if in != nil {
			err = errors.Join(err, in.Close())
		}
		return nil, err
	}
	opened := On(in)
	opened.path, opened.standIn = env.path, standIn
	return opened, nil
}

// placeStandIn returns a PATH that leads to it.
func placeStandIn(run *workdir.Run, config *providers.Config) (string, error) {
	name := filepath.Base(config.Runtime)
	if config.Runtime != "" && !slices.Contains(standin.Names, name) {
		return "", fmt.Errorf("there is no stand-in for %s, only for %s", name, strings.Join(standin.Names, " and "))
	}
	guest, err := cache.Sibling("wakeproof-guest")
	if err != nil {
		return "", providers.OwnerHost.Own(err)
	}
	program, err := os.ReadFile(guest)
	dir, dirErr := run.TempDir("stand-in")
	if err := errors.Join(err, dirErr); err != nil {
		return "", providers.OwnerHost.Own(err)
	}
	for _, name := range standin.Names { // Copies, because it goes by its name, and a helper may resolve a link.
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), program, 0o700))
	}
	if config.Runtime != "" {
		config.Runtime = filepath.Join(dir, name)
	}
	return dir + string(os.PathListSeparator) + os.Getenv("PATH"), providers.OwnerHost.Own(err)
}

// context is for each call of the helper.
func (t *Target) context(ctx context.Context) context.Context {
	if t.path == "" {
		return ctx
	}
	return helper.Via(ctx, []string{"env", "PATH=" + t.path})
}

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
