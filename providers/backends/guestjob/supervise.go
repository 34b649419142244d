package guestjob

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
)

// StartAgent is the command that stores env, as SaveEnv does, and leaves the agent running. It is
// for runtimes that do not run an entry point.
func StartAgent(env map[string]string) providers.Command {
	cmd := job("start-agent")
	cmd.Stdin, _ = json.Marshal(env) // A map of strings always encodes.
	return cmd
}

func startAgent() error {
	if err := Main([]string{"save-env"}); err != nil {
		return err
	}
	agent := exec.Command(providers.GuestBinary, "agent")
	agent.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return agent.Start()
}

// Supervised is a command whose exit code is reported from inside the guest, at the end of standard
// error. It is for runtimes whose own exit code cannot tell a command that failed from one that was
// lost, or one signal from another. The command runs in the environment that StartAgent stored.
type Supervised struct {
	providers.Command
	token  string
	output *providers.Output
	// tail is the end of standard error, which output may have dropped.
	tail []byte
}

const codeDigits = 3

// Supervise wraps a command.
func Supervise(cmd providers.Command) *Supervised {
	s := &Supervised{token: rand.Text(), output: providers.NewOutput()}
	s.Command = job(append([]string{"supervise", s.token}, cmd.Argv...)...)
	s.Stdin = cmd.Stdin
	return s
}

// Stdout takes the wrapped command's standard output.
func (s *Supervised) Stdout() io.Writer { return &s.output.Stdout }

// Write takes the wrapped command's standard error.
func (s *Supervised) Write(p []byte) (int, error) {
	s.tail = append(s.tail, p...)
	if extra := len(s.tail) - len(s.token) - codeDigits; extra > 0 {
		_, _ = s.output.Stderr.Write(s.tail[:extra]) // Capped never fails.
		s.tail = append(s.tail[:0], s.tail[extra:]...)
	}
	return len(p), nil
}

// Result returns how the command ended, or an error if the guest never said.
func (s *Supervised) Result() (providers.Result, error) {
	digits, reported := strings.CutPrefix(string(s.tail), s.token)
	code, err := strconv.Atoi(digits)
	if !reported || err != nil || len(digits) != codeDigits {
		stderr := s.output.Stderr.Bytes
		last := string(stderr[max(0, len(stderr)-1024):]) + string(s.tail)
		return providers.Result{}, fmt.Errorf("the guest did not report how the command ended; the last words were %q", last)
	}
	return s.output.Result(code), nil
}

func supervise(token string, argv []string) error {
	// StartAgent left the file in memory. Without it, the runtime has booted a crashed guest afresh.
	if _, err := os.Stat(envFile); err != nil {
		return fmt.Errorf("cold boot: this is not the guest that was started: %w", err)
	}
	if err := LoadEnv(); err != nil {
		return err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// In a group of its own, the command cannot take its supervisor with it by `kill 0`.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	code := exitCode(cmd.Run())
	// msb complains on standard error about input that nobody read.
	_, _ = io.Copy(io.Discard, os.Stdin)
	_, err := fmt.Fprintf(os.Stderr, "%s%0*d", token, codeDigits, code)
	return err
}

// exitCode is what a shell would make of the outcome.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
			return 128 + int(status.Signal())
		}
		return exit.ExitCode()
	}
	fmt.Fprintln(os.Stderr, err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return 127
	}
	return 126
}
