package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func init() {
	handover := &cobra.Command{
		Use: "handover", Short: "Leave suspended sandboxes for another host or another day, and judge them there", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("handover needs a subcommand\n\n%s", cmd.UsageString())
		},
	}
	handover.AddCommand(
		handoverCommand("leave", "Suspend sandboxes into a new folder, with all that it takes to judge them later", scenarios.Leave),
		handoverCommand("take", "Resume and judge the sandboxes in such a folder, which stays as it is", scenarios.Take),
	)
	root.AddCommand(handover)
}

func handoverCommand(verb, short string, run func(context.Context, runner.Options, string) (*reports.Report, error)) *cobra.Command {
	var f runFlags
	var name string
	cmd := &cobra.Command{
		Use: verb + " DIR --target T", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := f.options(cmd, name, string(runner.Quick))
			if err != nil {
				return err
			}
			ctx, cancel := f.context(cmd)
			defer cancel()
			return f.conclude(run(ctx, opts, args[0]))
		},
	}
	f.register(cmd)
	targetFlag(cmd, "target", &name)
	return cmd
}
