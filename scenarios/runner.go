package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Options describe a run.
type Options struct {
	// Command is the wakeproof command, for the report.
	Command string
	Target  target.Target
	Profile Profile
	// Scenarios, if any are named, replace the profile's. Check names one check to run alone.
	Scenarios []string
	Check     string
	// Repeat runs everything that many times with the same seed; a check fails if it ever does.
	Repeat int
	Seed   uint64
	Shard  reports.Shard
	// Out is the report's folder.
	Out     string
	WorkDir string
	// Database is the postgres.Options.Source of the control plane's scenarios. It may hold a password.
	Database string
	// Run, if set, is another runner's directory, which this one shares and does not close.
	Run        *workdir.Run
	RequireKVM bool
	// Keep is how long the sandboxes of a failed scenario are preserved.
	Keep time.Duration
	// Progress receives live progress; nil means none.
	Progress io.Writer
	// MaxSamples is where a latency gate gives up undecided; 0 means gates.LastLook.
	MaxSamples int

	comparison *Comparison
}

// Runner is a target that is ready for scenarios, and the report on it.
type Runner struct {
	Options Options
	Install *install.Installation
	Report  *reports.Report

	progress *progress
	run      *workdir.Run
	outLock  *flock.Flock
	// described is the helper's failure to describe itself.
	described error
	// hung says that a scenario had to give up on a helper that did not answer.
	hung bool
	// reportMu guards Report against sandboxes that record samples concurrently.
	reportMu sync.Mutex
	// recorded finds a check again when it is repeated.
	recorded map[string]bool
}

// Qualify runs what the options select, and writes the report. The error is for a run that could
// not start: it wraps providers.ErrHost if the host is to blame, and is otherwise bad usage.
func Qualify(ctx context.Context, opts Options) (*reports.Report, error) {
	chosen, err := opts.Select()
	if err != nil {
		return nil, err
	}
	r, err := Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	return r.Finish(ctx, r.Play(ctx, chosen...))
}

// Start prepares the target. From here on the folder holds a valid report, inconclusive until Finish.
func Start(ctx context.Context, opts Options) (*Runner, error) {
	for _, waiver := range opts.Target.Waivers {
		if _, _, err := findCheck(waiver.Check); err != nil {
			return nil, fmt.Errorf("waivers: %w", err)
		}
	}
	if _, err := budgetsOf(opts.Target); err != nil {
		return nil, err
	}
	r := &Runner{Options: opts, Report: newReport(opts), progress: newProgress(opts.Progress), recorded: map[string]bool{}}
	if err := r.claimOut(); err != nil {
		return nil, fmt.Errorf("cannot write the report to %s: %w", opts.Out, err)
	}
	if err := r.prepare(ctx); err != nil {
		if ctx.Err() != nil {
			err = providers.Errorf(providers.ErrHost, "%v", context.Cause(ctx))
		}
		_, finishErr := r.Finish(ctx, err)
		return nil, cmp.Or(err, finishErr)
	}
	return r, nil
}

// claimOut replaces every format at once, so that a killed run cannot leave an earlier run's pass behind.
func (r *Runner) claimOut() error {
	if err := os.MkdirAll(r.Options.Out, 0o755); err != nil {
		return err
	}
	r.outLock = flock.New(r.Options.Out, flock.SetFlag(os.O_RDONLY))
	if free, err := r.outLock.TryLock(); !free {
		return cmp.Or(err, errors.New("another run is writing there"))
	}
	if err := r.Report.Write(r.Options.Out); err != nil {
		return errors.Join(err, r.outLock.Close())
	}
	return nil
}

func (r *Runner) prepare(ctx context.Context) (err error) {
	opts := r.Options
	r.progress.begin("preparing " + opts.Target.Name)
	run := opts.Run
	if run == nil {
		leftovers, _ := workdir.Clean(ctx, opts.WorkDir, false) // Open reports a bad directory.
		for _, left := range leftovers {
			if left.KeptUntil.IsZero() {
				r.progress.line(fmt.Sprintf("clearing what an earlier run left in %s: %v", left.Dir, cmp.Or(left.Err, errors.New("done"))))
			}
		}
		if r.run, err = workdir.Open(opts.WorkDir); err != nil {
			return err
		}
		run = r.run
	}
	if err := r.checkHost(run.Dir); err != nil {
		return err
	}
	resolved, err := prepare.Resolve(ctx, opts.Target)
	if err != nil {
		return err
	}
	r.Install, err = install.Open(ctx, resolved, run, r.rigOptions())
	if is[*prepare.DescribeError](err) {
		r.described, err = err, nil
	}
	if err != nil {
		return err
	}
	return r.describeTarget(ctx)
}

func (r *Runner) rigOptions() prepare.Options {
	return prepare.Options{RequireKVM: r.Options.RequireKVM, MayEmulate: r.Options.Command == "qualify" && r.Options.Profile.Name == Quick}
}

// Play runs scenarios. The error says why it stopped before their end.
func (r *Runner) Play(ctx context.Context, chosen ...*Scenario) error {
	if r.described != nil {
		chosen = []*Scenario{targetScenario}
	}
	for range max(r.Options.Repeat, 1) {
		for _, sc := range chosen {
			s := &Session{Runner: r, scenario: sc, made: map[*Check]bool{}, mark: r.Install.Interposer.Mark()}
			_ = s.run(ctx) // It is on record.
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case r.described != nil:
				return errors.New("the helper could not describe itself")
			case r.hung:
				return errors.New("the helper hangs")
			}
		}
	}
	return nil
}

// Finish cleans up and writes the report. stopped is why the run did not reach its end, if it did not.
func (r *Runner) Finish(ctx context.Context, stopped error) (*reports.Report, error) {
	defer r.outLock.Close()
	r.progress.begin("cleaning up")
	var trouble error
	if r.run != nil && !r.run.Kept() {
		// While any daemon that the rig started can still be asked.
		trouble = r.run.KillAllocations(ctx)
	}
	if r.Install != nil {
		trouble = errors.Join(trouble, r.Install.Close())
	}
	if r.run != nil {
		trouble = errors.Join(trouble, r.run.Close(ctx))
	}
	r.progress.close()
	if trouble != nil {
		r.Notef("Cleaning up met trouble: %v", trouble)
	}
	if r.Report.Complete = stopped == nil; stopped != nil {
		r.Report.Stopped = stopped.Error()
	}
	r.Report.DurationMS = reports.MillisOf(time.Since(r.Report.StartedAt))
	if err := r.Report.Write(r.Options.Out); err != nil {
		return nil, providers.Errorf(providers.ErrHost, "writing the report: %v", err)
	}
	return r.Report, nil
}
