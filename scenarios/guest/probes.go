package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/probes"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// probed is a sandbox with probes in it.
type probed struct {
	*sandbox.Sandbox
	probes.Set
}

// perCPU are the probes that gain from several vCPUs.
var perCPU = []probes.Name{probes.Registers, probes.Sleepers, probes.EpollServer}

// bootForProbes starts a guest whose challenge is small: here it only has to show up a cold boot.
func bootForProbes(ctx context.Context, s *runner.Session, names ...probes.Name) (*probed, probes.Options, error) {
	b, err := sandbox.New(s)
	if err != nil {
		return nil, probes.Options{}, err
	}
	b.ChallengeBytes = min(b.ChallengeBytes, int64(4*target.MiB))
	if slices.ContainsFunc(names, func(name probes.Name) bool { return slices.Contains(perCPU, name) }) {
		wanted := map[runner.ProfileName]int{runner.Release: 2, runner.Nightly: 4}[s.Options.Profile.Name]
		b.Spec.CPUs = max(b.Spec.CPUs, min(wanted, runtime.NumCPU()))
	}
	if slices.Contains(names, probes.Random) || slices.Contains(names, probes.DiskOwner) { // These are for clones.
		b.OmitWorkload()
	}
	if err := b.Start(ctx); err != nil {
		return nil, probes.Options{}, err
	}
	return &probed{Sandbox: b}, probes.Options{CPUs: b.Spec.CPUs, Mounts: b.Challenge.Mounts(), Patience: b.Client.Timeout / 6}, nil
}

func (p *probed) start(ctx context.Context, opts probes.Options, names ...probes.Name) (err error) {
	p.Set, err = probes.Start(ctx, p.Exec, opts, names...)
	return runner.Booting.Expect("the probes to start", err)
}

// startProbe boots a guest for one probe.
func startProbe(ctx context.Context, s *runner.Session, name probes.Name) (*probed, error) {
	p, opts, err := bootForProbes(ctx, s, name)
	if err != nil {
		return nil, err
	}
	return p, cmp.Or(p.start(ctx, opts, name), p.usable(name))
}

// usable keeps a fault that was there before any suspension from being blamed on one.
func (p *probed) usable(name probes.Name) error {
	switch first := p.First[name]; {
	case name == probes.KernelLog && first.Instance != "" && !first.OwnKernel():
		return runner.NotApplicable("the guest has no Linux kernel of its own")
	case p.Session.Traits().OrdinaryUser && (strings.Contains(first.Fault, syscall.EPERM.Error()) || strings.Contains(first.Fault, syscall.EACCES.Error())):
		return runner.NotApplicable("the helper declares the trait ordinary_user, and the probe needs root here: " + first.Fault)
	case first.Fault != "":
		return runner.Undecidedf(runner.Wakeproof, "the probe does not work in this guest, even before a suspension: %s", first.Fault)
	}
	return nil
}

const stateIntact = "the state that the probe left before the suspension"

func (p *probed) read(ctx context.Context, run providers.Exec, name probes.Name) (probes.Reading, error) {
	readings, err := p.Read(ctx, run, name)
	if fault := readings[name].Fault; fault != "" {
		err = errors.New(fault)
	}
	return readings[name], runner.Expect(stateIntact, err)
}

// restore resumes without a word to the guest, since any traffic can mask a fault.
func (p *probed) restore(ctx context.Context, attempt providers.Attempt) error {
	p.Generation++
	_, err := p.Client.Resume(ctx, attempt, p.Snapshot, p.Generation, p.Spec)
	return runner.Resuming.Expect("a guest that resumes", err)
}

// sleepFor suspends the guest for a while, and returns when its restore was acknowledged.
func (p *probed) sleepFor(ctx context.Context, pause time.Duration) (resumed time.Time, err error) {
	if _, err := p.Suspend(ctx); err != nil {
		return resumed, err
	}
	if err := runner.Sleep(ctx, pause); err != nil {
		return resumed, err
	}
	if err := p.restore(ctx, p.Attempt()); err != nil {
		return resumed, err
	}
	return time.Now(), p.Consume(ctx)
}

// wake has the agent do what it does for the control plane, and returns how long the request that
// carried the time took. It parks only now, so that the probes were busy during the capture.
func (p *probed) wake(ctx context.Context) (time.Duration, error) {
	const expected = "the agent to wake the guest"
	client := agent.Client{Exec: p.Exec, Credential: "guest-state"}
	status, err := client.Ping(ctx)
	if err == nil && status.Phase == agent.PhaseNew {
		status.Generation, err = 1, client.Enrol(ctx, 1, nil)
	}
	suspension := agent.Suspension{Number: status.Suspension + 1, Secret: agent.NewSecret()}
	if err == nil {
		err = client.Park(ctx, suspension)
	}
	if err != nil {
		return 0, runner.Expect(expected, err)
	}
	start := time.Now()
	err = client.Activate(ctx, suspension, status.Generation+1)
	return time.Since(start), runner.Expect(expected, err)
}

// finish ends a guest that did what it should. One that did not is left for its logs.
func (p *probed) finish(ctx context.Context) error { return runner.Sequence(ctx, p.Verify, p.Close) }

// probeRun is what became of a group of probes.
type probeRun struct {
	observed map[probes.Name]string
	faults   map[probes.Name]error
	// err is what ended the run early.
	err error
}

// checkProbes keeps the checks' probes live in one guest through some cycles, the first of which
// has a pause. The first check does the work for all.
func checkProbes(ctx context.Context, s *runner.Session, checks []*runner.Check, cycles int, pause time.Duration) {
	var names []probes.Name
	checks = s.Take(checks...)
	for _, check := range checks {
		names = append(names, probes.Name(check.Name))
	}
	var run *probeRun
	for _, check := range checks {
		_ = s.Check(ctx, check, func(ctx context.Context, r *runner.Result) error {
			if run == nil {
				run = &probeRun{observed: map[probes.Name]string{}, faults: map[probes.Name]error{}}
				run.err = run.play(ctx, s, names, cycles, pause)
			}
			name := probes.Name(check.Name)
			r.Detailf("%d cycles: %s", cycles, run.observed[name])
			if fault := run.faults[name]; fault != nil && runner.VerdictOf(fault) != reports.Fail {
				return fault
			}
			return errors.Join(run.faults[name], run.err)
		})
	}
}

func (run *probeRun) play(ctx context.Context, s *runner.Session, names []probes.Name, cycles int, pause time.Duration) error {
	started := slices.Clone(names)
	// The kernel log has nothing to say of an idle guest.
	if slices.Contains(names, probes.KernelLog) && !slices.Contains(names, probes.Registers) {
		started = append(started, probes.Registers)
	}
	p, opts, err := bootForProbes(ctx, s, started...)
	if err != nil {
		return err
	}
	if err := p.start(ctx, opts, started...); err != nil {
		return err
	}
	for _, name := range names {
		run.faults[name] = p.usable(name)
	}
	faulty := func(name probes.Name) bool { return run.faults[name] != nil }
	for cycle := 1; cycle <= cycles; cycle, pause = cycle+1, 0 {
		if names = slices.DeleteFunc(names, faulty); len(names) == 0 {
			break
		}
		s.Reached("cycle", cycle, cycles)
		if _, err := p.sleepFor(ctx, pause); err != nil {
			return fmt.Errorf("cycle %d, with the probes %v live: %w", cycle, names, err)
		}
		readings, err := p.Read(ctx, p.Exec, names...)
		if err != nil {
			return runner.Resuming.Failf("a guest that answers", "after cycle %d: %w", cycle, err)
		}
		for name, reading := range readings {
			if run.observed[name] = reading.Observed; reading.Fault != "" {
				run.faults[name] = runner.Failf(stateIntact, "after cycle %d: %s", cycle, reading.Fault)
			}
		}
	}
	for _, fault := range run.faults {
		if runner.Is[*runner.Failure](fault) {
			return p.Verify(ctx)
		}
	}
	return p.finish(ctx)
}
