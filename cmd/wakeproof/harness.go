package main

import (
	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/plane"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// Scenarios start these processes in order to kill them.
func init() {
	root.AddCommand(
		&cobra.Command{Use: plane.ChildCommand, Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return plane.RunChild(cmd.Context()) }},
		&cobra.Command{Use: plane.HelperCommand, Hidden: true, Args: cobra.ExactArgs(2),
			RunE: func(_ *cobra.Command, args []string) error { return plane.RunHelper(args[0], helper.StepName(args[1])) }},
	)
}
