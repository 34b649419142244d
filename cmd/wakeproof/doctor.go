package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/doctor"
)

func init() {
	var name, dir string
	var sets []string
	cmd := &cobra.Command{
		Use:   "doctor [--target T]",
		Short: "Show what this host can run, and how to fix what it cannot",
		Long: "Show what this host can run, and how to fix what it cannot. It boots a guest of each target,\n" +
			"fetching what is not cached, and tries what the release and nightly profiles need.\n\n" +
			"It exits 3 if none of the targets is ready.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			names := target.Bundled()
			if name != "" {
				names = []string{name}
			}
			var targets []target.Target
			for _, name := range names {
				t, err := target.Load(name, sets)
				if err != nil {
					return err
				}
				targets = append(targets, t)
			}
			findings, ready, err := doctor.Diagnose(cmd.Context(), dir, targets)
			if err != nil {
				return blame(err)
			}
			table := reports.Table{Title: "This host", Header: []string{"Subject", "Needed from", "State", "Detail"}}
			for _, f := range findings {
				table.Rows = append(table.Rows, []string{f.Subject, string(f.NeededBy), map[bool]string{true: "ready", false: "not ready"}[f.Ready], f.Detail})
			}
			if err := table.Print(os.Stdout); err != nil || !ready {
				return exitError{code: exitInconclusive, cause: err}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "target", "", "look at this target `file` or bundled target alone")
	cmd.Flags().StringArrayVar(&sets, "set", nil, "override a setting of the target, as `key=value`")
	workDirFlag(cmd, &dir)
	root.AddCommand(cmd)
}
