package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
	"github.com/wakeproof/wakeproof/providers/lifecycle/deployment"
	"github.com/wakeproof/wakeproof/reports"
)

const dataDirVariable = "WAKEPROOF_DATA_DIR"

// dataDirFlag is where `serve` keeps a deployment, and so where its clients find the socket.
type dataDirFlag struct{ value string }

func (d *dataDirFlag) register(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&d.value, "data-dir", "",
		"the control plane's `directory` (default $"+dataDirVariable+", or ~/.local/state/wakeproof)")
}

func (d *dataDirFlag) path() (string, error) {
	for _, dir := range []string{d.value, os.Getenv(dataDirVariable)} {
		if dir != "" {
			return filepath.Abs(dir)
		}
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "wakeproof"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("choose a --data-dir: %w", err)
	}
	return filepath.Join(home, ".local", "state", "wakeproof"), nil
}

// controlFlags are shared by the commands that talk to a control plane.
type controlFlags struct {
	dataDir dataDirFlag
	output  string
}

// group adds a command whose subcommands share the flags.
func (f *controlFlags) group(use, short string, subcommands ...*cobra.Command) {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return fmt.Errorf("%s needs a subcommand\n\n%s", use, cmd.UsageString())
	}}
	f.dataDir.register(cmd)
	cmd.PersistentFlags().StringVarP(&f.output, "output", "o", "text", "`format`: text or json")
	cmd.AddCommand(subcommands...)
	root.AddCommand(cmd)
}

func (f *controlFlags) json() bool { return strings.EqualFold(f.output, "json") }

// controlRun makes a command's RunE from a request and the way to print its answer as text.
func controlRun[T any](f *controlFlags, ask func(context.Context, *client.Client, []string) (T, error), text func(io.Writer, T) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if !f.json() && !strings.EqualFold(f.output, "text") {
			return fmt.Errorf("--output is text or json, not %q", f.output)
		}
		dir, err := f.dataDir.path()
		if err != nil {
			return err
		}
		answer, err := ask(cmd.Context(), client.New(deployment.Socket(dir)), args)
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		refusal, refused := errors.AsType[*api.Error](err)
		switch {
		case refused && f.json():
			return errors.Join(controlExit(refusal), encoder.Encode(map[string]*api.Error{"error": refusal}))
		case refused:
			return controlExit(refusal)
		case errors.Is(err, context.Canceled) || err != nil && cmd.Context().Err() != nil:
			return exitError{code: exitInconclusive, cause: errors.New("interrupted; what the control plane had accepted goes on")}
		case err != nil:
			return err
		case f.json():
			return encoder.Encode(answer)
		}
		return text(cmd.OutOrStdout(), answer)
	}
}

func controlExit(refusal *api.Error) error {
	code := exitFail
	switch refusal.Code {
	case api.ErrBadRequest, api.ErrTooLarge, api.ErrNotFound:
		code = exitUsage
	case api.ErrUnavailable:
		code = exitInconclusive
	}
	return exitError{code: code, cause: errors.New(reports.Safe(refusal.Error()))}
}
