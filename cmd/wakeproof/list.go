package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func init() {
	var markdown bool
	cmd := &cobra.Command{
		Use:   "list [SCENARIO...]",
		Short: "Show the scenarios, and for each check what it proves and what a failure means",
		RunE: func(_ *cobra.Command, names []string) error {
			chosen := scenarios.All()
			if len(names) > 0 {
				chosen = make([]*runner.Scenario, len(names))
			}
			for i, name := range names {
				var err error
				if chosen[i], err = scenarios.All().Find(name); err != nil {
					return err
				}
			}
			if markdown {
				scenarios.WriteManual(os.Stdout, chosen)
				return nil
			}
			err := errors.Join(scenarios.WriteChecks(os.Stdout, chosen), scenarios.Overview(chosen).Print(os.Stdout))
			fmt.Println("\nBundled targets:", target.Bundled())
			return err
		},
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print the reference page of checks")
	root.AddCommand(cmd)
}
