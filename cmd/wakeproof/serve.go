package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/deployment"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

type serveFlags struct {
	dataDir                             dataDirFlag
	targets, sets, programs             []string
	database, installation, maintenance string
	policy                              lifecycle.Policy
}

func init() {
	f := &serveFlags{policy: lifecycle.DefaultPolicy()}
	cmd := &cobra.Command{
		Use: "serve --target T", Short: "Run the control plane for `wakeproof sandbox`", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A signal is how a server is stopped, even one that is still starting.
			if err := f.serve(cmd.Context()); !errors.Is(err, context.Canceled) {
				return blame(err)
			}
			return nil
		},
	}
	f.dataDir.register(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.targets, "target", nil, "target `file`, or the name of a bundled one")
	flags.StringArrayVar(&f.sets, "set", nil, "override a setting of the target: `key=value`")
	flags.StringArrayVar(&f.programs, "program", nil, "host `program` to add to the guest image, such as node")
	flags.StringVar(&f.database, "database", "", "`server`: private, container or a URL (default $"+postgres.SourceVariable+", or as last time, or private)")
	flags.StringVar(&f.installation, "installation", "", "`name` that marks the provider's resources (default: as last time)")
	flags.StringVar(&f.maintenance, "maintenance", "", "`on` or off (default: as stored)")
	flags.DurationVar(&f.policy.IdleAfter, "idle", f.policy.IdleAfter, "suspend a sandbox after this much inactivity; 0 for never")
	flags.DurationVar(&f.policy.Retention, "retention", f.policy.Retention, "how long a snapshot is kept")
	flags.IntVar(&f.policy.Capacity, "capacity", f.policy.Capacity, "most sandboxes that may hold a compute or snapshot; 0 for no bound")
	flags.DurationVar(&f.policy.StartupTimeout, "startup-timeout", f.policy.StartupTimeout, "bound on the handshake with a guest")
	flags.DurationVar(&f.policy.TurnTimeout, "turn-timeout", f.policy.TurnTimeout, "bound on one Turn")
	root.AddCommand(cmd)
}

func (f *serveFlags) check() error {
	f.maintenance = strings.ToLower(strings.TrimSpace(f.maintenance))
	switch p := f.policy; {
	case len(f.targets) == 0:
		return errors.New("--target is required")
	case len(f.targets) > 1:
		return errors.New("a deployment has exactly one provider: give --target once")
	case f.maintenance != "" && f.maintenance != "on" && f.maintenance != "off":
		return fmt.Errorf("--maintenance is on or off, not %q", f.maintenance)
	case !regexp.MustCompile(`^[a-z0-9-]{0,64}$`).MatchString(f.installation):
		return fmt.Errorf("--installation is at most 64 characters of a-z, 0-9 and '-', not %.80q", f.installation)
	case p.IdleAfter < 0 || p.Capacity < 0:
		return errors.New("--idle and --capacity cannot be negative")
	case p.Retention <= 0 || p.StartupTimeout <= 0 || p.TurnTimeout <= 0:
		return errors.New("--retention, --startup-timeout and --turn-timeout must be positive")
	}
	return postgres.CheckSource(f.database)
}

func (f *serveFlags) serve(ctx context.Context) (err error) {
	f.database = cmp.Or(f.database, postgres.SourceFromEnv())
	if err := f.check(); err != nil {
		return err
	}
	t, err := target.Load(f.targets[0], f.sets)
	if err != nil {
		return err
	}
	resolved, err := prepare.Resolve(ctx, t)
	if err != nil {
		return err
	}
	spec, err := resolved.SpecWith(ctx, f.programs...)
	if err != nil {
		return err
	}
	dir, err := f.dataDir.path()
	if err != nil {
		return err
	}
	d, err := deployment.Open(ctx, dir, f.database)
	if err != nil {
		return exitError{code: exitInconclusive, cause: err}
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	f.policy.Timeout = t.Timeout
	return d.Serve(ctx, resolved, lifecycle.Config{
		Provider: providers.Config{Installation: providers.InstallationID(f.installation)}, Spec: spec,
		Maintenance: lifecycle.Maintenance(f.maintenance), Policy: f.policy,
		Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		Ready: func() {
			fmt.Printf("serving %s as installation %s on %s\n", reports.Safe(t.Name), d.Installation(), reports.Safe(deployment.Socket(dir)))
		},
	})
}
