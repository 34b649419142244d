package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

func tryGuest(ctx context.Context, run *workdir.Run, t target.Target) (detail string, err error) {
	err = withSandbox(ctx, run, t, func(ctx context.Context, b *sandbox.Sandbox) error {
		d := b.Install.Description
		detail = fmt.Sprintf("a guest booted on %s; virtualization: %s", strings.TrimSpace(d.RuntimeName+" "+d.RuntimeVersion), d.Virtualization)
		if t.Accel == providers.AccelAuto && d.Virtualization == providers.VirtualizationEmulated {
			detail += "; anything but the quick profile needs --set accel=tcg or the lab"
		}
		_, err := b.Create(ctx)
		return err
	})
	return detail, err
}

func tryNode(ctx context.Context, run *workdir.Run, t target.Target) error {
	return withSandbox(ctx, run, t, func(ctx context.Context, b *sandbox.Sandbox) (err error) {
		if b.Spec, err = b.Install.SpecWith(ctx, "node"); err != nil {
			return err
		}
		if _, err := b.Create(ctx); err != nil {
			return err
		}
		result, err := b.Exec(ctx, providers.Command{Argv: []string{"node", "-e", "require('crypto')"}})
		if err == nil && result.ExitCode != 0 {
			return fmt.Errorf("in the guest, it exited with %d: %.300q", result.ExitCode, result.Stderr)
		}
		return err
	})
}

// withSandbox makes body the one check of a quick qualification, which prepares the target and
// cleans up as any other does. The error is the first check that did not pass.
func withSandbox(ctx context.Context, run *workdir.Run, t target.Target, body func(context.Context, *sandbox.Sandbox) error) error {
	check := &runner.Check{Name: "guest"}
	scenario := &runner.Scenario{Name: "doctor", Checks: []*runner.Check{check}, Run: func(ctx context.Context, s *runner.Session) error {
		return s.Check(ctx, check, func(ctx context.Context, _ *runner.Result) error {
			b, err := sandbox.New(s)
			if err != nil {
				return err
			}
			return body(ctx, b)
		})
	}}
	out, err := run.TempDir("report")
	if err != nil {
		return err
	}
	opts := runner.Options{Command: "qualify", Target: t, Profile: runner.Profiles[0], Out: out, Work: run}
	report, err := runner.Run(ctx, opts, runner.TargetScenario, scenario)
	if err != nil {
		return err
	}
	for _, c := range report.Checks() {
		if c.Verdict != reports.Pass {
			return errors.New(c.Detail)
		}
	}
	return nil
}
