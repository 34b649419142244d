package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/fixtures/lab"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/handover"
)

// parse fills in the lab's command. For one of wakeproof's own, it returns it with its flags read,
// so that bad usage is refused before anything boots.
func (j *labJob) parse(args []string) (inner *cobra.Command, err error) {
	if j.options.Wakeproof, err = os.Executable(); err != nil {
		return nil, err
	}
	if j.command.Dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if j.program {
		j.command.Argv = args
		for _, arg := range args {
			j.options.Scripts = append(j.options.Scripts, lab.Script{Text: arg, Dir: j.command.Dir})
		}
		return nil, nil
	}

	if filepath.Base(args[0]) == root.Name() {
		args = args[1:]
	}
	inner, rest, err := root.Find(args)
	if err != nil {
		return nil, err
	}
	if inner.Name() == "lab" {
		return nil, errors.New("a lab cannot run in a lab")
	}
	if err := inner.ParseFlags(rest); err != nil {
		return nil, fmt.Errorf("%s: %w", inner.Name(), err)
	}
	if err := errors.Join(inner.ValidateArgs(inner.Flags().Args()), inner.ValidateRequiredFlags()); err != nil {
		return nil, err
	}
	if inner.Flags().Changed("keep") {
		return nil, errors.New("--keep cannot be used in the lab, whose sandboxes end with it")
	}
	if database := flagValue(inner, "database"); database != "" && !strings.EqualFold(database, postgres.Private) {
		return nil, errors.New("the lab has no network, so its --database can only be private")
	}
	j.command.Argv, j.command.Live = append([]string{j.options.Wakeproof}, args...), reports.FileName
	if inner.Flags().Lookup("out") != nil {
		j.command.Out = cmp.Or(flagValue(inner, "out"), "wakeproof-out")
	}
	if inner.Name() == "leave" {
		if j.command.Private, err = filepath.Abs(inner.Flags().Arg(0)); err == nil {
			err = handover.Claim(j.command.Private)
		}
	}
	return inner, err
}

// scenarioPrograms are the host's programs that scenarios run, beside PostgreSQL.
var scenarioPrograms = []string{"node", "unshare", "nsenter", "tar"}

// resolve fetches and builds here all that the command will look for there.
func (j *labJob) resolve(ctx context.Context, inner *cobra.Command) error {
	if inner == nil {
		return nil
	}
	for _, name := range scenarioPrograms {
		if path, err := exec.LookPath(name); err == nil {
			j.options.Include = append(j.options.Include, path)
		}
	}
	if inner.Name() == "selftest" || inner.Name() == "doctor" { // They use qemu without naming it.
		if err := j.addTarget(ctx, "qemu", flagValues(inner, "set")); err != nil {
			return err
		}
	}
	for _, path := range append(inner.Flags().Args(), flagValue(inner, "replay")) {
		if _, err := os.Stat(path); err == nil {
			j.options.Include = append(j.options.Include, path)
		}
	}
	for _, flag := range []string{"target", "baseline", "candidate"} {
		for _, name := range flagValues(inner, flag) {
			if err := j.addTarget(ctx, name, slices.Concat(flagValues(inner, "set"), flagValues(inner, "set-"+flag))); err != nil {
				return err
			}
		}
	}
	if err := j.options.AddPostgreSQL(ctx, filepath.Join(j.options.Dir, "postgres")); err != nil {
		return exitError{code: exitInconclusive, cause: err}
	}
	return nil
}

func (j *labJob) addTarget(ctx context.Context, name string, sets []string) error {
	if name == "" {
		return nil
	}
	loaded, err := target.Load(name, sets)
	if err != nil {
		return err
	}
	resolved, err := prepare.Resolve(ctx, loaded)
	if err != nil {
		return err
	}
	return j.options.AddTarget(ctx, resolved)
}

// claimLabOutput does here what the command will do to its folder there: it finds out now that it
// can be written, keeps other runs out of it, and leaves no earlier run's pass for a lab that dies.
func claimLabOutput(dir string, inner *cobra.Command) (io.Closer, error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if dir == "" {
		return lock, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if inner == nil || !inner.Flags().Changed("out") || !slices.Contains([]string{"qualify", "bench", "compare", "race", "leave", "take"}, inner.Name()) {
		return lock, unix.Access(dir, unix.W_OK)
	}
	if free, err := lock.TryLock(); !free {
		return nil, cmp.Or(err, errors.New("another run is writing there"))
	}
	blank := reports.Report{Command: inner.Name(), StartedAt: time.Now(), Stopped: "the lab did not finish; report.json has any checks that did"}
	blank.Environment.Virtualization = reports.KVMOnEmulatedCPU
	return lock, blank.Write(dir)
}

// flagValues returns nothing for a flag that the command does not have.
func flagValues(cmd *cobra.Command, name string) []string {
	if cmd == nil || cmd.Flags().Lookup(name) == nil {
		return nil
	}
	value := cmd.Flags().Lookup(name).Value
	if list, ok := value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{value.String()}
}

func flagValue(cmd *cobra.Command, name string) string { return cmp.Or(flagValues(cmd, name)...) }
