package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
)

func init() {
	flags := new(controlFlags)
	set := func(use, short string, on bool) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs,
			RunE: controlRun(flags, func(ctx context.Context, c *client.Client, _ []string) (api.Deployment, error) {
				return c.SetMaintenance(ctx, on)
			}, printDeployment)}
	}
	flags.group("maintenance", "Block the creation of sandboxes, as a change of provider requires",
		set("on", "Block creation; resumes, retries and cleanup go on", true),
		set("off", "Allow creation again", false),
		&cobra.Command{Use: "status", Short: "Show the provider, and what blocks a change of it", Args: cobra.NoArgs,
			RunE: controlRun(flags, func(ctx context.Context, c *client.Client, _ []string) (api.Deployment, error) {
				return c.Deployment(ctx)
			}, printDeployment)},
	)
}

func printDeployment(w io.Writer, d api.Deployment) error {
	maintenance, suspension := "off", "not supported"
	if d.Maintenance {
		maintenance = "on"
	}
	if d.Capabilities.Suspension {
		suspension = "retains " + string(d.Capabilities.Retention)
	}
	rows := [][]string{
		{"Maintenance:", maintenance}, {"Provider:", string(d.Provider)},
		{"Installation:", string(d.Installation)}, {"Suspension:", suspension},
	}
	for _, blocker := range d.Blockers {
		rows = append(rows, []string{"Blocks a switch:", blocker})
	}
	return printColumns(w, rows)
}
