package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/fixtures/lab"
)

func init() {
	var options lab.Options
	var program bool
	var out string
	cmd := &cobra.Command{
		Use:   "lab [--include PATH]... -- COMMAND...",
		Short: "Run a wakeproof command on an emulated KVM host",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			options.Wakeproof, options.Dir = self, os.TempDir()
			dir, _ := os.Getwd()
			if !program {
				args = append([]string{self}, args...)
			}
			options.Scripts = []lab.Script{{Text: args[0], Dir: dir}}
			l, err := lab.New(cmd.Context(), options)
			if err != nil {
				return err
			}
			defer l.Close()
			if err := l.Boot(cmd.Context()); err != nil {
				return exitError{code: exitInconclusive, cause: err}
			}
			code, err := l.Run(cmd.Context(), lab.Command{Argv: args, Dir: dir, Out: out}, os.Stdout, os.Stderr)
			if err != nil {
				return exitError{code: exitInconclusive, cause: err}
			}
			return exitError{code: code}
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringArrayVar(&options.Include, "include", nil, "a file or directory to copy into the lab, at the same path")
	cmd.Flags().IntVar(&options.CPUs, "cpus", lab.DefaultCPUs, "the lab's CPUs")
	cmd.Flags().BoolVar(&program, "exec", false, "run COMMAND as a program of this host, not as a wakeproof command")
	cmd.Flags().StringVar(&out, "out", "", "with --exec, a directory to bring back")
	root.AddCommand(cmd, &cobra.Command{
		Use: "lab-agent PORT", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			port, err := os.OpenFile(args[0], os.O_RDWR, 0)
			if err != nil {
				return err
			}
			return lab.Serve(port)
		},
	})
}
