package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
)

func sandboxExec(flags *controlFlags) *cobra.Command {
	var (
		input api.Input
		stdin bool
		turn  api.Turn
	)
	run := controlRun(flags, func(ctx context.Context, c *client.Client, args []string) (_ api.Turn, err error) {
		input.Argv = args[1:]
		if stdin {
			if input.Data, err = readInputData("-"); err != nil {
				return turn, err
			}
		}
		turn, err = c.Run(ctx, providers.SandboxID(args[0]), input)
		return turn, err
	}, func(_ io.Writer, turn api.Turn) error {
		err := errors.Join(writeGuestOutput(os.Stdout, turn.Result.Stdout), writeGuestOutput(os.Stderr, turn.Result.Stderr))
		if turn.Result.Truncated {
			fmt.Fprintln(os.Stderr, "wakeproof: the output was too long, and its end was dropped")
		}
		return err
	})
	cmd := &cobra.Command{
		Use: "exec SANDBOX -- COMMAND...", Short: "Run a Turn, waking an idle sandbox, and exit with its exit code", Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := run(cmd, args); err != nil || turn.Result.ExitCode == 0 {
				return err
			}
			return exitError{code: turn.Result.ExitCode}
		}}
	cmd.Flags().StringVar(&input.Key, "key", "", "idempotency key: a repeat returns the first Turn, and runs nothing")
	cmd.Flags().BoolVarP(&stdin, "stdin", "i", false, "pass standard input to the command")
	return cmd
}

// writeGuestOutput passes bytes to a pipe or file as they are, but lets no guest drive a terminal.
func writeGuestOutput(to *os.File, output []byte) error {
	if term.IsTerminal(int(to.Fd())) {
		output = []byte(strings.Map(func(r rune) rune {
			if unicode.IsGraphic(r) || r == '\n' || r == '\t' {
				return r
			}
			return unicode.ReplacementChar
		}, strings.ReplaceAll(string(output), "\r\n", "\n")))
	}
	_, err := to.Write(output)
	return err
}

// readInputData reads a file, or standard input for "-", and stops at the limit.
func readInputData(path string) (_ []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, api.MaxData+1))
	if len(data) > api.MaxData {
		return nil, api.Errorf(api.ErrTooLarge, "%s is larger than the limit of %d MiB", file.Name(), api.MaxData>>20)
	}
	return data, err
}

func sandboxUpload(flags *controlFlags) *cobra.Command {
	return &cobra.Command{
		Use: "upload SANDBOX FILE [PATH]", Short: "Copy a file (- for standard input) into the workspace, and sync it", Args: cobra.RangeArgs(2, 3),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) (api.File, error) {
			source, path := args[1], strings.Join(args[2:], "")
			if path == "" || strings.HasSuffix(path, "/") {
				if source == "-" {
					return api.File{}, errors.New("standard input has no name: give the file's PATH in the workspace")
				}
				path += filepath.Base(source)
			}
			data, err := readInputData(source)
			if err != nil {
				return api.File{}, err
			}
			path = workspacePath(path)
			return api.File{Path: path, Size: int64(len(data))}, c.Upload(ctx, providers.SandboxID(args[0]), path, data)
		}, func(w io.Writer, file api.File) error {
			return printColumns(w, [][]string{{fmt.Sprintf("uploaded %s (%d bytes)", file.Path, file.Size)}})
		})}
}

func sandboxFiles(flags *controlFlags) *cobra.Command {
	return &cobra.Command{
		Use: "files SANDBOX [DIRECTORY]", Short: "List the workspace, waking an idle sandbox", Args: cobra.RangeArgs(1, 2),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) ([]api.File, error) {
			files, err := c.Files(ctx, providers.SandboxID(args[0]), workspacePath(strings.Join(args[1:], "")))
			return append([]api.File{}, files...), err
		}, printWorkspaceFiles)}
}

// workspacePath also takes a path as the guest spells it.
func workspacePath(path string) string {
	if path == providers.GuestWorkspace {
		return ""
	}
	return strings.TrimPrefix(path, providers.GuestWorkspace+"/")
}
