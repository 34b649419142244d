// Command wakeproof qualifies and benchmarks sandbox suspend and resume.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit codes.
const (
	exitFail         = 1
	exitUsage        = 2
	exitInconclusive = 3
)

// root gathers the commands; each file adds its own.
var root = &cobra.Command{
	Use:           "wakeproof",
	Short:         "Find out whether suspended sandboxes come back whole, and how fast",
	SilenceUsage:  true,
	SilenceErrors: true,
}

// exitError chooses the exit code. Any other error is bad usage or configuration.
type exitError struct {
	code int
	// cause is nil when the command has said all there is to say.
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := root.ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{code: exitUsage, cause: err}
	}
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "wakeproof:", exit.cause)
	}
	os.Exit(exit.code)
}
