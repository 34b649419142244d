package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/faults/plants"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/scenarios/selftest"
)

type selftestFlags struct {
	plants, sets []string
	list         bool
	jobs         int
	seed         uint64
	out, workDir string
}

func init() {
	var f selftestFlags
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Plant known defects in a real backend, and show which check catches each",
		Long: "Plant known defects in a real backend, and show which check catches each.\n\n" +
			"Exit codes: 0 all were caught, 1 one was missed or misdiagnosed, 2 bad usage, 3 one could not be planted or judged.",
		Example: "  wakeproof selftest\n  wakeproof selftest --plant silent-cold-start",
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.plants, "plant", nil, "plant this defect in place of all; may be repeated")
	flags.BoolVar(&f.list, "list", false, "list the defects, and plant none")
	flags.IntVar(&f.jobs, "jobs", min(runtime.NumCPU(), 8), "how many defects to try at once")
	flags.StringArrayVar(&f.sets, "set", nil, "override a setting of the qemu target, as `key=value`")
	flags.Uint64Var(&f.seed, "seed", 0, "seed of all random choices (default: a new one)")
	flags.StringVar(&f.out, "out", "", "`folder` for the reports (default: a new one under wakeproof-out)")
	workDirFlag(cmd, &f.workDir)
	root.AddCommand(cmd, &cobra.Command{Use: selftest.HelperCommand + " PLANT RECORD", Hidden: true, Args: cobra.ExactArgs(2), RunE: servePlant})
}

func servePlant(cmd *cobra.Command, args []string) error {
	plant, err := plants.Find(args[0])
	if err != nil {
		return err
	}
	helper, err := cache.Sibling("wakeproof-helper")
	if err != nil {
		return err
	}
	return plant.Serve(context.WithoutCancel(cmd.Context()), helper, args[1], os.Stdin, os.Stdout)
}

func (f *selftestFlags) run(cmd *cobra.Command, _ []string) error {
	chosen, err := plants.Choose(f.plants)
	if err != nil {
		return err
	}
	if f.list {
		return selftest.List(chosen).Print(os.Stdout)
	}
	opts, err := f.options(cmd)
	if err != nil {
		return err
	}
	outcomes := selftest.Run(cmd.Context(), opts, append([]plants.Plant{plants.Control}, chosen...))
	if err := outcomes.Table().Print(os.Stdout); err != nil {
		return exitError{code: exitInconclusive, cause: err}
	}
	fmt.Printf("\n%s\nReports: %s\n", outcomes.Summary(), opts.Out)
	if code := outcomes.Verdict().ExitCode(); code != 0 {
		return exitError{code: code}
	}
	return nil
}

func (f *selftestFlags) options(cmd *cobra.Command) (selftest.Options, error) {
	opts := selftest.Options{Jobs: f.jobs, Done: func(o selftest.Outcome) {
		fmt.Fprintf(os.Stderr, "%-12s %s (%s)\n", o.Result, o.Plant.Name, o.Took.Round(100*time.Millisecond))
	}}
	// Bad usage is refused once here, and not by every run.
	run := runFlags{jobs: f.jobs, sets: f.sets, seed: f.seed, out: f.out}
	if _, err := run.options(cmd, "qemu", "release"); err != nil {
		return opts, err
	}
	opts.Args = []string{"--seed", fmt.Sprint(run.seed), "--work-dir", f.workDir}
	for _, set := range f.sets {
		opts.Args = append(opts.Args, "--set", set)
	}
	var err error
	if opts.Out, err = filepath.Abs(run.out); err != nil {
		return opts, err
	}
	opts.Wakeproof, err = os.Executable()
	return opts, err
}
