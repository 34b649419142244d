package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/deployment"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

type serveFlags struct {
	deployment.Options
	dataDir       dataDirFlag
	targets, sets []string
}

func init() {
	f := &serveFlags{Options: deployment.Options{Policy: lifecycle.DefaultPolicy()}}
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
	flags.StringArrayVar(&f.Programs, "program", nil, "host `program` to add to the guest image, such as node")
	flags.StringVar(&f.Database, "database", "", "`server`: private, container or a URL (default $"+postgres.SourceVariable+", or as last time, or private)")
	flags.StringVar((*string)(&f.Installation), "installation", "", "`name` that marks the provider's resources (default: as last time)")
	flags.StringVar((*string)(&f.Maintenance), "maintenance", "", "`on` or off (default: as stored)")
	flags.DurationVar(&f.Policy.IdleAfter, "idle", f.Policy.IdleAfter, "suspend a sandbox after this much inactivity; 0 for never")
	flags.DurationVar(&f.Policy.Retention, "retention", f.Policy.Retention, "how long a snapshot is kept")
	flags.IntVar(&f.Policy.Capacity, "capacity", f.Policy.Capacity, "most sandboxes that may hold a compute or snapshot; 0 for no bound")
	flags.DurationVar(&f.Policy.StartupTimeout, "startup-timeout", f.Policy.StartupTimeout, "bound on the handshake with a guest")
	flags.DurationVar(&f.Policy.TurnTimeout, "turn-timeout", f.Policy.TurnTimeout, "bound on one Turn")
	root.AddCommand(cmd)
}

func (f *serveFlags) serve(ctx context.Context) (err error) {
	f.Database = cmp.Or(f.Database, postgres.SourceFromEnv())
	switch {
	case len(f.targets) == 0:
		return errors.New("--target is required")
	case len(f.targets) > 1:
		return errors.New("a deployment has exactly one provider: give --target once")
	}
	if f.Target, err = target.Load(f.targets[0], f.sets); err != nil {
		return err
	}
	if f.Dir, err = f.dataDir.path(); err != nil {
		return err
	}
	f.Maintenance = lifecycle.Maintenance(strings.ToLower(strings.TrimSpace(string(f.Maintenance))))
	f.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	f.Ready = func(installation providers.InstallationID) {
		fmt.Printf("serving %s as installation %s on %s\n", reports.Safe(f.Target.Name), installation, reports.Safe(deployment.Socket(f.Dir)))
	}
	return deployment.Serve(ctx, f.Options)
}
