package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/lab"
	"github.com/wakeproof/wakeproof/providers/host/daemon"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
)

// labJob is one command for the lab, and the lab that it needs.
type labJob struct {
	options lab.Options
	command lab.Command
	memory  string
	// program says that the command is not wakeproof's.
	program bool
}

func init() {
	var job labJob
	cmd := &cobra.Command{
		Use:   "lab [flags] -- COMMAND...",
		Short: "Run a wakeproof command on an emulated KVM host",
		Long: "Boots an emulated machine that has KVM, copies in what the command needs, runs it there,\n" +
			"and brings back its output, its --out directory and its exit code (3 if the lab dies).",
		Example: "  wakeproof lab -- qualify --target microsandbox",
		RunE:    func(cmd *cobra.Command, args []string) error { return job.run(cmd, args) },
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVar(&job.options.Include, "include", nil, "copy this file or directory into the lab, at the same `path`")
	flags.StringVar(&job.memory, "memory", fmt.Sprintf("%dMiB", lab.DefaultMemoryMiB), "the lab's memory")
	flags.IntVar(&job.options.CPUs, "cpus", lab.DefaultCPUs, "the lab's CPUs")
	flags.StringVar(&job.options.Kernel, "kernel", "", "boot the lab on this kernel `file`, in place of the distribution's")
	flags.StringSliceVar(&job.options.WithoutFeatures, "without", nil, "take these `features`, such as avx2, from the lab's CPU")
	flags.DurationVar(&job.options.ClockAhead, "clock-ahead", 0, "set the lab's clock this far ahead of the host's")
	flags.BoolVar(&job.program, "exec", false, "take COMMAND to be any program of this host")
	flags.StringVar(&job.command.Out, "out", "", "with --exec, bring back this `directory`")

	root.AddCommand(cmd, &cobra.Command{
		Use: "lab-agent PORT", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if !emulation.InLab() {
				return errors.New("lab-agent is the lab's own, and runs only there")
			}
			port, err := os.OpenFile(args[0], os.O_RDWR, 0)
			if err != nil {
				return err
			}
			return lab.Serve(port)
		},
	})
}

func (j *labJob) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	if err := j.check(args); err != nil {
		return err
	}
	j.options.Command = labPrefix(cmd)
	inner, err := j.parse(args)
	if err != nil {
		return err
	}
	claim, err := claimLabOutput(j.command.Out, inner)
	if err != nil {
		return fmt.Errorf("cannot write the report to %s: %w", j.command.Out, err)
	}
	defer claim.Close()
	_, _ = workdir.Clean(ctx, flagValue(inner, "work-dir"), workdir.Cleaning{}) // Open reports a bad directory.
	run, err := workdir.Open(flagValue(inner, "work-dir"))
	if err != nil {
		return err
	}
	defer run.Close(ctx)
	ctx, j.options.Dir = daemon.Marked(ctx, run.Marker()), run.Dir

	fmt.Fprintln(os.Stderr, "lab: packing")
	if err := j.resolve(ctx, inner); ctx.Err() != nil {
		return exitError{code: exitInconclusive, cause: context.Cause(ctx)}
	} else if err != nil {
		return blame(err)
	}
	code, err := j.execute(ctx)
	if err != nil {
		return exitError{code: exitInconclusive, cause: err}
	}
	if !j.program && code > exitInconclusive {
		return exitError{code: exitInconclusive, cause: fmt.Errorf("in the lab, the command ended with status %d; if memory ran out, raise --memory", code)}
	}
	return exitError{code: code}
}

func (j *labJob) check(args []string) error {
	memory, err := units.RAMInBytes(j.memory)
	j.options.MemoryMiB = int(memory >> 20)
	switch {
	case len(args) == 0:
		return errors.New("name a command, as in: wakeproof lab -- qualify --target microsandbox")
	case err != nil || j.options.MemoryMiB < 256:
		return fmt.Errorf("--memory %q is not a size of at least 256MiB", j.memory)
	case j.options.CPUs < 1 || j.options.CPUs > 64:
		return errors.New("--cpus must be from 1 to 64")
	case j.command.Out != "" && !j.program:
		return errors.New("--out belongs to the command, after the --")
	}
	for _, feature := range j.options.WithoutFeatures {
		if !regexp.MustCompile(`^[a-z0-9._-]+$`).MatchString(feature) {
			return fmt.Errorf("--without takes QEMU's names of CPU features, such as avx2, and not %q", feature)
		}
	}
	for _, path := range j.options.Include {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--include: %w", err)
		}
	}
	if _, err := os.Stat(j.options.Kernel); j.options.Kernel != "" && err != nil {
		return fmt.Errorf("--kernel: %w", err)
	}
	return nil
}

// labPrefix is what stands before a command that is to run in a lab like this one.
func labPrefix(cmd *cobra.Command) []string {
	words := []string{"wakeproof", "lab"}
	for _, name := range []string{"include", "without"} {
		for _, value := range flagValues(cmd, name) {
			words = append(words, "--"+name, value)
		}
	}
	for _, name := range []string{"memory", "cpus", "kernel", "clock-ahead"} {
		if cmd.Flags().Changed(name) {
			words = append(words, "--"+name, flagValue(cmd, name))
		}
	}
	return append(words, "--")
}

func (j *labJob) execute(ctx context.Context) (int, error) {
	machine, err := lab.New(ctx, j.options)
	if err != nil {
		return 0, err
	}
	defer machine.Close()
	fmt.Fprintln(os.Stderr, "lab: booting")
	if err := machine.Boot(ctx); err != nil {
		return 0, err
	}
	return machine.Run(ctx, j.command, os.Stdout, os.Stderr)
}
