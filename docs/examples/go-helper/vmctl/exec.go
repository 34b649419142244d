package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
)

const (
	// user runs the daemon and every command.
	user = "1000:1000"
	// maxOutput bounds each of a command's two streams.
	maxOutput = 1 << 20
	// envFile keeps the environment out of the host's process list. It is in the guest's memory, so a
	// guest that has booted afresh runs no command.
	envFile = "/dev/vmctl.env"
)

// bounded keeps a little more than maxOutput, so that too much can be told from just enough.
type bounded struct{ data []byte }

func (b *bounded) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), maxOutput+4096-len(b.data))]...)
	return len(p), nil
}

func (s sandbox) shell(ctx context.Context, as, script string, args []string, input []byte) (stdout, stderr []byte, err error) {
	var out, said bounded
	cmd := s.command(ctx, s.marks, append([]string{"exec", "--quiet", "--stream", "--user", as, s.name, "--", "sh", "-c", script, "sh"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &out, &said
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("msb exec: %w: %.500q", err, said.data)
	}
	return out.data, said.data, err
}

func (s sandbox) startDaemon(ctx context.Context, g guest) error {
	var env []byte
	for name, value := range g.Env {
		env = fmt.Appendf(env, "export '%s'\n", strings.ReplaceAll(name+"="+value, "'", `'\''`))
	}
	if _, _, err := s.shell(ctx, "0:0", `umask 077 && cat >"$1" && chown "$2" "$1" /workspace`, []string{envFile, user}, env); err != nil {
		return err
	}
	_, _, err := s.shell(ctx, user, ". "+envFile+`; setsid "$@" </dev/null >/dev/null 2>&1 &`, g.Daemon, nil)
	return err
}

// exec has the guest report the exit code after a token. That of msb is 1 for its own failures too,
// and 255 for any signal.
func (s sandbox) exec(ctx context.Context, argv []string, input []byte) (out output, err error) {
	token := rand.Text()
	stdout, stderr, err := s.shell(ctx, user, ". "+envFile+`; (exec "$@"); echo `+token+`$? >&2`, argv, input)
	if err != nil {
		return out, err
	}
	stderr, code, _ := bytes.Cut(stderr, []byte(token))
	if max(len(stdout), len(stderr)) > maxOutput {
		return out, fmt.Errorf("the command printed more than %d bytes", maxOutput)
	}
	if _, err := fmt.Sscanln(string(code), &out.Code); err != nil {
		return out, fmt.Errorf("the guest did not say how the command ended: %.500q", stderr)
	}
	out.Stdout, out.Stderr = stdout, stderr
	return out, nil
}
