package main

import (
	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/controlplane"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// Scenarios start these processes in order to kill them.
func init() {
	root.AddCommand(
		&cobra.Command{Use: controlplane.ChildCommand, Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return controlplane.RunChild(cmd.Context()) }},
		&cobra.Command{Use: controlplane.HelperCommand, Hidden: true, Args: cobra.ExactArgs(2),
			RunE: func(_ *cobra.Command, args []string) error {
				return controlplane.RunHelper(args[0], helper.StepName(args[1]))
			}},
	)
}
