package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// maxSeed keeps a seed exact in every reader of JSON.
const maxSeed = 1<<53 - 1

// runFlags are those of every command that runs guests.
type runFlags struct {
	sets        []string
	seed        uint64
	out         string
	workDir     string
	database    string
	requireKVM  bool
	verbose     bool
	maxDuration time.Duration
	jobs        int
}

func (f *runFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.sets, "set", nil, "override a setting of the target, as `key=value`")
	flags.Uint64Var(&f.seed, "seed", 0, "seed of all random choices (default: a new one)")
	flags.StringVar(&f.out, "out", "", "`folder` for the report (default: a new one under wakeproof-out)")
	flags.BoolVar(&f.requireKVM, "require-kvm", false, "accept hardware KVM alone")
	flags.DurationVar(&f.maxDuration, "max-duration", 0, "stop after this long, with an inconclusive report")
	flags.StringVar(&f.database, "database", "", "PostgreSQL `server` for the control plane: private, container or a URL (default: $"+postgres.SourceVariable+", or private)")
	workDirFlag(cmd, &f.workDir)
	verboseFlag(cmd, &f.verbose)
}

func verboseFlag(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVarP(into, "verbose", "v", false, "print every check, every figure and all that was qualified")
}

// show prints a report for a terminal.
func show(report *reports.Report, verbose bool) error {
	write := report.WriteSummary
	if verbose {
		write = report.WriteInFull
	}
	if err := write(os.Stdout); !errors.Is(err, syscall.EPIPE) { // Under `| head`, the verdict stands.
		return err
	}
	return nil
}

// jobsFlag is for the commands that run several scenarios.
func (f *runFlags) jobsFlag(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.jobs, "jobs", 0, "how many untimed scenarios and cases run side by side (default: by the host's cores, memory and disk)")
}

func workDirFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "work-dir", "", "`folder` on the disk that is to hold snapshots (default: /var/tmp/wakeproof-UID)")
}

// targetFlag adds a required flag that names a target.
func targetFlag(cmd *cobra.Command, name string, into *string) {
	cmd.Flags().StringVar(into, name, "", fmt.Sprintf("a target `file`, or one of %v", target.Bundled()))
	_ = cmd.MarkFlagRequired(name)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(target.Bundled(), cobra.ShellCompDirectiveDefault))
}

// settle checks the flags, and chooses the seed and folder that were not given.
func (f *runFlags) settle(cmd *cobra.Command) error {
	switch {
	case f.seed > maxSeed:
		return fmt.Errorf("--seed must be at most %d", maxSeed)
	case f.jobs > runner.MaxJobs || f.jobs < 1 && cmd.Flags().Changed("jobs"):
		return fmt.Errorf("--jobs must be from 1 to %d", runner.MaxJobs)
	case f.maxDuration < 0:
		return errors.New("--max-duration cannot be negative")
	case f.seed == 0 && !cmd.Flags().Changed("seed"):
		f.seed = 1 + rand.Uint64N(999_999_999)
	}
	if f.out == "" {
		f.out = filepath.Join("wakeproof-out", time.Now().Format("20060102-150405-")+providers.NewID()[:4])
	}
	return nil
}

// options loads the target, with more overrides after those of --set, and settles seed and folder
// so that later calls agree.
func (f *runFlags) options(cmd *cobra.Command, targetName, profile string, more ...string) (runner.Options, error) {
	if err := f.settle(cmd); err != nil {
		return runner.Options{}, err
	}
	opts := runner.Options{
		Command: cmd.Name(), Seed: f.seed, Out: f.out, WorkDir: f.workDir, RequireKVM: f.requireKVM, Progress: os.Stderr, Verbose: f.verbose, Jobs: f.jobs,
		Database: cmp.Or(f.database, postgres.SourceFromEnv()),
	}
	if err := postgres.CheckSource(opts.Database); err != nil {
		return opts, err
	}
	var err error
	if opts.Profile, err = runner.FindProfile(profile); err != nil || targetName == "" && cmd.Name() == "race" {
		return opts, err
	}
	opts.Target, err = target.Load(targetName, slices.Concat(f.sets, more))
	return opts, err
}

// context ends at --max-duration.
func (f *runFlags) context(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	if f.maxDuration == 0 {
		return context.WithCancel(cmd.Context())
	}
	return context.WithTimeoutCause(cmd.Context(), f.maxDuration, fmt.Errorf("--max-duration %s has passed", f.maxDuration))
}

// conclude prints a run's report, and turns its verdict, or the reason that there is none, into the exit code.
func (f *runFlags) conclude(report *reports.Report, err error) error {
	if err != nil {
		return blame(err)
	}
	if err := show(report, f.verbose); err != nil {
		return exitError{code: exitInconclusive, cause: err}
	}
	fmt.Println("Report:", f.out)
	if code := report.Verdict.ExitCode(); code != 0 {
		return exitError{code: code}
	}
	return nil
}

// blame makes an error that is the host's or our own inconclusive. Any other stays bad usage.
func blame(err error) error {
	if owner := providers.OwnerOf(err); owner == "" || owner.IsTarget() {
		return err
	}
	message := err.Error()
	if refusal, ok := errors.AsType[*providers.Error](err); ok {
		message = refusal.Message
	}
	return exitError{code: exitInconclusive, cause: errors.New(reports.Safe(message))}
}
