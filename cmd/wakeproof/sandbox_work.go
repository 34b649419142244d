package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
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
			if input.Data, err = readStdin(); err != nil {
				return turn, err
			}
		}
		turn, err = c.Run(ctx, providers.SandboxID(args[0]), input)
		return turn, err
	}, func(_ io.Writer, turn api.Turn) error {
		return errors.Join(writeGuestOutput(os.Stdout, turn.Result.Stdout), writeGuestOutput(os.Stderr, turn.Result.Stderr))
	})
	cmd := &cobra.Command{
		Use: "exec SANDBOX -- COMMAND...", Short: "Run a Turn, waking an idle sandbox, and exit with its exit code", Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch err := run(cmd, args); {
			case err != nil:
				return err
			case turn.Result.Truncated:
				return exitError{code: cmp.Or(turn.Result.ExitCode, exitFail), cause: fmt.Errorf(
					"the command exited %d, but its output was cut at %d MiB: write it to a file, and use `wakeproof sandbox download`", turn.Result.ExitCode, agent.MaxOutput>>20)}
			case turn.Result.ExitCode != 0:
				return exitError{code: turn.Result.ExitCode}
			}
			return nil
		}}
	cmd.Flags().StringVar(&input.Key, "key", "", "idempotency key: a repeat returns the first Turn, and runs nothing")
	cmd.Flags().BoolVarP(&stdin, "stdin", "i", false, "pass standard input to the command")
	return registerDeadline(cmd, &input.Deadline)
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

func readStdin() ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(os.Stdin, api.MaxData+1))
	if len(data) > api.MaxData {
		return nil, api.Errorf(api.ErrTooLarge, "standard input is larger than the limit of %d MiB; upload it as a file", api.MaxData>>20)
	}
	return data, err
}

// deadlineFlag is a time, or a duration from now.
type deadlineFlag time.Time

func registerDeadline(cmd *cobra.Command, deadline *time.Time) *cobra.Command {
	cmd.Flags().Var((*deadlineFlag)(deadline), "deadline", "fail unless it has started by then: a duration such as 30s, or an RFC 3339 time")
	return cmd
}

func (*deadlineFlag) Type() string   { return "when" }
func (*deadlineFlag) String() string { return "" }

func (d *deadlineFlag) Set(text string) error {
	if wait, err := time.ParseDuration(text); err == nil && wait > 0 {
		*d = deadlineFlag(time.Now().Add(wait))
	} else if (*time.Time)(d).UnmarshalText([]byte(text)) != nil {
		return errors.New("give a positive duration such as 30s, or a time such as 2030-01-02T15:04:05Z")
	}
	return nil
}

func sandboxFiles(flags *controlFlags) *cobra.Command {
	input := api.Input{Kind: api.KindList}
	return registerDeadline(&cobra.Command{
		Use: "files SANDBOX [DIRECTORY]", Short: "List the workspace, waking an idle sandbox", Args: cobra.RangeArgs(1, 2),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) ([]api.File, error) {
			input.Path = strings.Join(args[1:], "")
			turn, err := c.Run(ctx, providers.SandboxID(args[0]), input)
			return append([]api.File{}, turn.Files...), err
		}, printWorkspaceFiles)}, &input.Deadline)
}
