package main

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/reports/history"
)

func init() {
	// Args and RunE make a mistyped subcommand an error: without them it prints help and exits 0.
	report := &cobra.Command{
		Use: "report", Short: "Render, merge and follow saved reports", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	report.AddCommand(renderCommand(), mergeCommand(), historyCommand())
	root.AddCommand(report)
}

// formatFlag adds --format, and returns a function that gives its checked value.
func formatFlag(cmd *cobra.Command, names ...string) func() (string, error) {
	given := cmd.Flags().String("format", "", "what to print: "+strings.Join(names, ", "))
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	return func() (string, error) {
		name := strings.ToLower(*given)
		if name != "" && !slices.Contains(names, name) {
			return "", fmt.Errorf("unknown format %q; choose from %s", *given, strings.Join(names, ", "))
		}
		return name, nil
	}
}

func renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render REPORT",
		Short: "Render a report.json, or the folder that holds one",
		Long: "Writes every format beside the report, or into --out, and prints the summary.\n" +
			"With --format it prints that one and writes nothing. It exits 0 whatever the verdict.",
		Example: `  wakeproof report render out --format markdown >> "$GITHUB_STEP_SUMMARY"`,
		Args:    cobra.ExactArgs(1),
	}
	var verbose bool
	verboseFlag(cmd, &verbose)
	writers := map[string]func(*reports.Report, io.Writer) error{"terminal": func(r *reports.Report, _ io.Writer) error { return show(r, verbose) }}
	names := []string{"terminal"}
	for _, f := range reports.Formats {
		writers[f.Name], names = f.Write, append(names, f.Name)
	}
	chosen := formatFlag(cmd, names...)
	out := cmd.Flags().String("out", "", "folder for the rendered files (default: the report's)")
	cmd.MarkFlagsMutuallyExclusive("format", "out")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := chosen()
		if err != nil {
			return err
		}
		r, err := reports.Load(args[0])
		if err != nil {
			return err
		}
		if format != "" {
			return writers[format](r, cmd.OutOrStdout())
		}
		dir := filepath.Dir(reports.Locate(args[0]))
		if *out != "" {
			if err := r.CopyEvidence(dir, *out, ""); err != nil {
				return err
			}
			dir = *out
		}
		if err := r.Render(dir); err != nil {
			return err
		}
		return show(r, verbose)
	}
	return cmd
}

func mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "merge SHARD...",
		Short:   "Join the shards of one run, and exit with its verdict",
		Example: "  wakeproof report merge --out nightly shards/*",
		Args:    cobra.MinimumNArgs(1),
	}
	out := cmd.Flags().String("out", "wakeproof-merged", "folder for the merged report")
	var verbose bool
	verboseFlag(cmd, &verbose)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		merged, err := reports.MergeInto(*out, args)
		if err != nil {
			return err
		}
		if err := show(merged, verbose); err != nil {
			return err
		}
		fmt.Println("Report:", *out)
		if code := merged.Verdict.ExitCode(); code != 0 {
			return exitError{code: code}
		}
		return nil
	}
	return cmd
}

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history FOLDER...",
		Short: "Show when checks began to fail, what changed then, what flips, and where latency moved",
		Args:  cobra.MinimumNArgs(1),
	}
	chosen := formatFlag(cmd, "terminal", "markdown", "json")
	anyHost := cmd.Flags().Bool("any-host", false, "treat all hosts as one, for runners that get a new name with each job")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := chosen()
		if err != nil {
			return err
		}
		runs, problems, err := history.Load(args...)
		for _, problem := range problems {
			cmd.PrintErrln("wakeproof: skipped", reports.Safe(problem.Error()))
		}
		if err != nil {
			return err
		}
		h := history.Analyse(runs, *anyHost)
		if format == "json" {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(h)
		}
		for _, t := range h.Tables() {
			if format == "markdown" {
				t.Markdown(cmd.OutOrStdout())
			} else if err := t.Print(cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
