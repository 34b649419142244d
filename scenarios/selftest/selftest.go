// Package selftest shows that the checks can fail. For each plant it runs an ordinary
// `wakeproof qualify`, as a process of its own that is told only the path of a helper. It writes
// one folder for each plant.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/fixtures/faults/plants"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/reports"
)

// HelperCommand is the hidden wakeproof command that serves a plant: HelperCommand PLANT RECORD.
const HelperCommand = "planted-helper"

// Options describe a self-test.
type Options struct {
	// Wakeproof is the path of the executable, and Out that of the folder; both are absolute.
	Wakeproof, Out string
	// Args are added to every qualify command.
	Args []string
	// Jobs is how many plants are tried at once.
	Jobs int
	// Done is told of each outcome as it comes, from any goroutine.
	Done func(Outcome)
}

// Run tries each plant, and returns the outcomes in the same order.
func Run(ctx context.Context, opts Options, chosen []plants.Plant) Outcomes {
	outcomes := make(Outcomes, len(chosen))
	var group errgroup.Group
	group.SetLimit(opts.Jobs)
	for i, plant := range chosen {
		group.Go(func() error {
			start := time.Now()
			report, firings, err := opts.try(ctx, plant)
			outcomes[i] = Outcome{Plant: plant, Result: Undecided, Diagnosis: fmt.Sprint(err)}
			if err == nil {
				outcomes[i] = Judge(plant, report, firings)
			}
			outcomes[i].Took = time.Since(start)
			opts.Done(outcomes[i])
			return nil
		})
	}
	_ = group.Wait() // Trouble is in the outcomes.
	return outcomes
}

func (o Options) try(ctx context.Context, plant plants.Plant) (*reports.Report, []plants.Firing, error) {
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	dir := filepath.Join(o.Out, plant.Name)
	helper, record := filepath.Join(dir, "helper"), filepath.Join(dir, "firings.jsonl")
	script := "#!/bin/sh\nexec " + shellescape.QuoteCommand([]string{o.Wakeproof, HelperCommand, plant.Name, record}) + "\n"
	if err := errors.Join(os.MkdirAll(dir, 0o755), remove.Tree(record), os.WriteFile(helper, []byte(script), 0o755)); err != nil {
		return nil, nil, err
	}
	// Plants that edit a CPU's or a timer's state know the emulator's format, on any host.
	args := []string{
		"qualify", "--jobs", "1", "--target", "qemu", "--set", "accel=tcg", "--set", "challenge=16MiB", "--set", "helper=" + helper,
		"--profile", "release", "--check", plant.Check, "--out", dir,
	}
	cmd := exec.CommandContext(ctx, o.Wakeproof, slices.Concat(args, plant.Args, o.Args)...)
	// It cleans up after itself when it is asked to stop.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	said, err := cmd.CombinedOutput()
	report, loadErr := reports.Load(dir)
	if code := cmd.ProcessState.ExitCode(); loadErr != nil || code != report.Verdict.ExitCode() {
		return nil, nil, fmt.Errorf("qualify gave no verdict (%w): %s", errors.Join(err, loadErr), said[max(len(said)-300, 0):])
	}
	firings, err := plants.Firings(record)
	return report, firings, err
}
