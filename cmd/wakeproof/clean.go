package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/reports"
)

func init() {
	var dir string
	var kept, force bool
	cmd := &cobra.Command{
		Use:   "clean",
		Short: "Remove the processes, files and databases that killed runs left",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			leftovers, err := workdir.Clean(cmd.Context(), dir, workdir.Cleaning{Kept: kept, Patient: true, Databases: []string{postgres.SourceFromEnv()}})
			if err == nil && len(leftovers) == 0 {
				fmt.Println("Nothing was left.")
			}
			for _, left := range leftovers {
				switch {
				case left.Err != nil:
					fmt.Printf("%s: %s\n", left.Dir, reports.Safe(left.Err.Error()))
					if !force {
						fmt.Printf("%s: not removed; put the cause right and clean again, or give up on it with --force\n", left.Dir)
						err = exitError{code: exitInconclusive}
					} else if forgetErr := left.Forget(); forgetErr != nil {
						err = exitError{code: exitInconclusive, cause: forgetErr}
					} else {
						fmt.Printf("%s: removed, although something of it may be left elsewhere\n", left.Dir)
					}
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
	cmd.Flags().BoolVar(&force, "force", false, "remove a run's record even if some of what it left could not be removed")
	root.AddCommand(cmd)
}
