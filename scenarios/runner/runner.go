package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// Options describe a run.
type Options struct {
	// Command is the wakeproof command, for the report.
	Command string
	// Target is zero for a run that needs none.
	Target  target.Target
	Profile Profile
	// Scenarios, if any are named, replace the profile's. Check names one check to run alone.
	Scenarios []string
	Check     string
	// Repeat runs everything that many times with the same seed; a check fails if it ever does.
	Repeat int
	Seed   uint64
	Shard  reports.Shard
	// Jobs is how many scenarios, or parts of one, run side by side; 0 means as many as suit the host.
	Jobs int
	// Out is the report's folder.
	Out     string
	WorkDir string
	// WorkID, if set, is that of the run whose files this one takes over.
	WorkID string
	// Database is the postgres.Options.Source of the control plane's scenarios. It may hold a password.
	Database string
	// Work, if set, is another runner's directory, which this one shares and does not close.
	Work       *workdir.Run
	RequireKVM bool
	// Keep is how long the sandboxes of a failed scenario are preserved.
	Keep time.Duration
	// Progress receives live progress; nil means none.
	Progress io.Writer
	// Verbose gives each check a line there, and not only a failure.
	Verbose bool
	// Whole, if set, is the comparison of which this run is one Side. They show their progress together.
	Whole *Runner
	Side  reports.Side
	// Settings are recorded in the report beside the target's.
	Settings map[string]string
	// MaxSamples is where a latency gate gives up undecided; 0 means gates.LastLook.
	MaxSamples int
}

// Runner is a target that is ready for scenarios, and the report on it.
type Runner struct {
	Options Options
	// Install is nil if the run has no target.
	Install *install.Installation
	Work    *workdir.Run
	Report  *reports.Report
	// Secrets are the values of the target's env. A scenario's context has them too, for secrets.Tail.
	Secrets *secrets.Set

	deal     *deal
	jobs     int
	progress *progress
	stalls   *stallWatch
	stop     context.CancelFunc
	outLock  *flock.Flock
	// self is this program, for the report.
	self reports.Component
	// described is the helper's failure to describe itself.
	described error
	// hung says that a scenario had to give up on a helper that did not answer.
	hung atomic.Bool
	// reportMu guards Report and the ledgers.
	reportMu sync.Mutex
}

// Run is Start, Play and Finish. The error is for a run that could not start: it has an owner unless
// it is bad usage.
func Run(ctx context.Context, opts Options, chosen ...*Scenario) (*reports.Report, error) {
	r, err := Start(ctx, opts, chosen...)
	if err != nil {
		return nil, err
	}
	return r.Finish(ctx, r.Play(ctx, chosen...))
}

// Start records the plan of the scenarios, and prepares the target. From here on the folder holds a
// valid report, inconclusive until Finish.
func Start(ctx context.Context, opts Options, chosen ...*Scenario) (*Runner, error) {
	r := &Runner{Options: opts, Report: newReport(opts), progress: newProgress(opts, chosen), deal: newDeal(opts, chosen)}
	r.Secrets = secrets.Of(opts.Target.Env)
	if r.Report.Plan = slices.Clone(r.deal.plan); opts.Shard.Count > 0 {
		r.Report.Deal = r.deal.digest()
	}
	if err := r.claimOut(); err != nil {
		return nil, fmt.Errorf("cannot write the report to %s: %w", opts.Out, err)
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.stalls, r.stop = watchStalls(watching, opts.Target.Timeout), stop
	if err := r.prepare(ctx); err != nil {
		if ctx.Err() != nil {
			err = providers.Errorf(providers.ErrHost, "%v", context.Cause(ctx))
		}
		_, finishErr := r.Finish(ctx, err)
		return nil, cmp.Or(err, finishErr)
	}
	r.progress.follow(r.Report)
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
	r.progress.phase("preparing " + opts.Target.Name)
	if r.Work = opts.Work; r.Work == nil {
		leftovers, _ := workdir.Clean(ctx, opts.WorkDir, workdir.Cleaning{Databases: []string{opts.Database}}) // Open reports a bad directory.
		for _, left := range leftovers {
			if left.KeptUntil.IsZero() {
				r.progress.line(fmt.Sprintf("clearing what an earlier run left in %s: %v", left.Dir, cmp.Or(left.Err, errors.New("done"))))
			}
		}
		if r.Work, err = workdir.OpenAs(opts.WorkDir, cmp.Or(opts.WorkID, providers.NewID())); err != nil {
			return err
		}
	}
	if err := r.checkHost(r.Work.Dir); err != nil || opts.Target.Provider == "" {
		return err
	}
	resolved, err := prepare.Resolve(ctx, opts.Target)
	if err != nil {
		return err
	}
	r.Install, err = install.Open(ctx, resolved, r.Work, r.InstallOptions())
	if Is[*prepare.DescribeError](err) {
		r.described, err = err, nil
	}
	if err != nil {
		return err
	}
	return r.describeTarget(ctx)
}

// InstallOptions say what this run accepts of the host. Only the quick qualification may fall back to emulation.
func (r *Runner) InstallOptions() prepare.Options {
	return prepare.Options{RequireKVM: r.Options.RequireKVM, MayEmulate: r.Options.Command == "qualify" && r.Options.Profile.Name == Quick}
}

// Finish cleans up and writes the report. stopped is why the run did not reach its end, if it did not.
func (r *Runner) Finish(ctx context.Context, stopped error) (*reports.Report, error) {
	defer r.outLock.Close()
	defer r.stop()
	r.progress.phase("cleaning up")
	var trouble error
	owned := r.Work != nil && r.Options.Work == nil
	if owned && !r.Work.Kept() {
		// While any daemon that the installation started can still be asked.
		trouble = r.Work.KillAllocations(ctx)
	}
	if r.Install != nil {
		trouble = errors.Join(trouble, r.Install.Close())
	}
	if owned {
		trouble = errors.Join(trouble, r.Work.Close(ctx))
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
