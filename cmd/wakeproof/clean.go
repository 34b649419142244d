package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/reports"
)

func init() {
	var dir string
	var kept bool
	cmd := &cobra.Command{
		Use:   "clean",
		Short: "Remove the processes and files that killed runs left",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			leftovers, err := workdir.Clean(cmd.Context(), dir, kept)
			if err == nil && len(leftovers) == 0 {
				fmt.Println("Nothing was left.")
			}
			for _, left := range leftovers {
				switch {
				case left.Err != nil:
					fmt.Printf("%s: %s\n", left.Dir, reports.Safe(left.Err.Error()))
					err = exitError{code: exitInconclusive}
				case !left.KeptUntil.IsZero():
					fmt.Printf("%s: kept until %s; --kept removes it now\n", left.Dir, left.KeptUntil.Format(time.RFC3339))
				default:
					fmt.Printf("%s: removed\n", left.Dir)
				}
			}
			return err
		},
	}
	workDirFlag(cmd, &dir)
	cmd.Flags().BoolVar(&kept, "kept", false, "also remove sandboxes that --keep still preserves")
	root.AddCommand(cmd)
}
