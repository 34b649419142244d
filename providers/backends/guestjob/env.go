// Package guestjob holds the small jobs that a backend has the guest binary do, because it cannot
// count on any other program in a user's image. In the guest it touches one file and the workspace.
package guestjob

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
)

// envFile is on /dev, which every runtime makes writable and keeps in memory.
const envFile = "/dev/wakeproof-env"

// Ping is a command that does nothing.
func Ping() providers.Command { return job("ping") }

// SaveEnv is the command that stores an environment in the guest. It is for runtimes that could
// otherwise take one only as arguments, which every user of the host can read.
func SaveEnv(env map[string]string) providers.Command {
	if len(env) == 0 {
		return Ping()
	}
	cmd := job("save-env")
	cmd.Stdin, _ = json.Marshal(env) // A map of strings always encodes.
	return cmd
}

// WithEnv makes cmd run in the environment that SaveEnv(env) stored.
func WithEnv(env map[string]string, cmd providers.Command) providers.Command {
	if len(env) > 0 {
		cmd.Argv = job(append([]string{"with-env"}, cmd.Argv...)...).Argv
	}
	return cmd
}

// Subcommand is the word by which the guest binary takes a job. Suspended guests keep their old
// binary, so it cannot change.
const Subcommand = "errand"

func job(args ...string) providers.Command {
	return providers.Command{Argv: append([]string{providers.GuestBinary, Subcommand}, args...)}
}

// Main does one job in the guest.
func Main(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "ping":
		return nil
	case len(args) == 1 && args[0] == "save-env":
		data, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		if !json.Valid(data) {
			return errors.New("the environment did not arrive on standard input")
		}
		return os.WriteFile(envFile, data, 0o600)
	case len(args) > 1 && args[0] == "with-env":
		return execWithEnv(args[1:])
	case len(args) == 1 && args[0] == "start-agent":
		return startAgent()
	case len(args) > 2 && args[0] == "supervise":
		return supervise(args[1], args[2:])
	case len(args) == 1 && args[0] == "return-workspace":
		return returnTree(providers.GuestWorkspace)
	}
	return fmt.Errorf("unknown job %q", args)
}

// LoadEnv adds the environment that SaveEnv stored, if any, to this process's.
func LoadEnv() error {
	data, err := os.ReadFile(envFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var env map[string]string
	if err := json.Unmarshal(data, &env); err != nil {
		return fmt.Errorf("%s: %w", envFile, err)
	}
	for key, value := range env {
		if err := os.Setenv(key, value); err != nil {
			return fmt.Errorf("setting %s: %w", key, err)
		}
	}
	return nil
}

func execWithEnv(argv []string) error {
	if err := LoadEnv(); err != nil {
		return err
	}
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, argv, os.Environ())
}
