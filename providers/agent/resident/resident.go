// Package resident is how the host talks to a process that stays in a guest: a short-lived command
// carries one JSON request from its standard input to an abstract Unix socket, and the reply back.
// It needs no file system, network or help from the runtime, so it works on any backend.
package resident

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
)

// NamespaceEnv names a variable whose value keeps the sockets of several "guests" apart when they
// share a network namespace, as in tests on a bare host.
const NamespaceEnv = "WAKEPROOF_GUEST_NAMESPACE"

// ErrAbsent says that no process listens on the socket.
var ErrAbsent = errors.New("it is not running")

// Socket names one resident process.
type Socket string

func (s Socket) address() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: "@wakeproof/" + os.Getenv(NamespaceEnv) + "/" + string(s)}
}

// Listen claims the socket.
func (s Socket) Listen() (*net.UnixListener, error) { return net.ListenUnix("unix", s.address()) }

// Listening reports whether a process has claimed the socket. That process sees an empty request.
func (s Socket) Listening() bool {
	conn, err := s.dial(0)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Serve answers each connection with handle, concurrently, until the listener fails.
func Serve(listener *net.UnixListener, handle func(in io.Reader, out io.Writer) error) error {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			time.Sleep(10 * time.Millisecond) // Requests in progress will free descriptors.
			continue
		} else if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if uid, known := peerUser(conn); known && uid == os.Geteuid() {
				_ = handle(conn, conn) // It fails when the caller has gone, and there is no one to tell.
			}
		}()
	}
}

// peerUser stands in for file permissions, which an abstract socket lacks.
func peerUser(conn *net.UnixConn) (uid int, known bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, false
	}
	err = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			uid, known = int(peer.Uid), true
		}
	})
	return uid, known && err == nil
}

// Relay sends in to the resident process and copies its reply to out. It waits up to patience for
// a process that is still starting.
func (s Socket) Relay(patience time.Duration, in io.Reader, out io.Writer) error {
	conn, err := s.dial(patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	if uid, known := peerUser(conn); known && uid != os.Geteuid() {
		return fmt.Errorf("the %s process runs as user %d and this command as user %d, and they must be the same", s, uid, os.Geteuid())
	}
	// Hiding the concrete types keeps io.Copy from splice, which sandboxed kernels implement unevenly.
	if _, err := io.Copy(struct{ io.Writer }{conn}, io.LimitReader(struct{ io.Reader }{in}, providers.MaxStream+1)); err != nil {
		return err
	}
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	n, err := io.Copy(struct{ io.Writer }{out}, struct{ io.Reader }{conn})
	if n == 0 && err == nil {
		return fmt.Errorf("the %s process hung up without a reply", s)
	}
	return err
}

func (s Socket) dial(patience time.Duration) (*net.UnixConn, error) {
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, s.address())
		if !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		if time.Since(start) >= patience {
			return nil, fmt.Errorf("the %s process: %w", s, ErrAbsent)
		}
	}
}

// VersionError says that the two sides speak different versions of a protocol.
type VersionError struct{ Got, Want int }

func (e *VersionError) Error() string {
	return fmt.Sprintf("the other side speaks wire version %d, and this one speaks %d: build the guest image and the host programs from one release", e.Got, e.Want)
}

// Decode reads one message, whose "wire_version" must be the given one.
func Decode[T any](in io.Reader, version int) (T, error) {
	message, _, err := DecodeWithRest[T](in, version)
	return message, err
}

// DecodeWithRest is Decode for a message that may be followed by a newline and raw bytes.
func DecodeWithRest[T any](in io.Reader, version int) (message T, rest []byte, err error) {
	data, err := io.ReadAll(io.LimitReader(in, providers.MaxStream+1))
	if err != nil {
		return message, nil, err
	}
	if len(data) > providers.MaxStream {
		return message, nil, fmt.Errorf("the message is over %d bytes", providers.MaxStream)
	}
	if line, after, _ := bytes.Cut(data, []byte("\n")); len(after) > 0 && json.Valid(line) {
		data, rest = line, after
	}
	var head struct {
		Version *int `json:"wire_version"`
	}
	if err := json.Unmarshal(data, &head); err != nil || head.Version == nil {
		return message, nil, fmt.Errorf("not a JSON object with a wire_version: %.200q", data)
	}
	if *head.Version != version {
		return message, nil, &VersionError{Got: *head.Version, Want: version}
	}
	return message, rest, json.Unmarshal(data, &message)
}

// Ask is the host's side: it runs `wakeproof-guest command` with the request and decodes the reply.
func Ask[Reply, Request any](ctx context.Context, run providers.Exec, command string, version int, req Request) (Reply, error) {
	reply, _, err := AskWithRest[Reply](ctx, run, command, version, req, nil)
	return reply, err
}

// AskWithRest is Ask with raw bytes after the request, and after the reply.
func AskWithRest[Reply, Request any](ctx context.Context, run providers.Exec, command string, version int, req Request, sent []byte) (reply Reply, rest []byte, err error) {
	stdin, err := json.Marshal(req)
	if err != nil {
		return reply, nil, err
	}
	if len(sent) > 0 {
		stdin = slices.Concat(stdin, []byte("\n"), sent)
	}
	result, err := run(ctx, providers.Command{Argv: []string{providers.GuestBinary, command}, Stdin: stdin})
	if err != nil {
		return reply, nil, err
	}
	said := bytes.TrimSpace(result.Stderr)
	if cause, absent := bytes.CutSuffix(said, []byte(ErrAbsent.Error())); absent && result.ExitCode != 0 {
		return reply, nil, fmt.Errorf("wakeproof-guest %s exited %d: %.500q %w", command, result.ExitCode, cause, ErrAbsent)
	} else if result.ExitCode != 0 {
		return reply, nil, fmt.Errorf("wakeproof-guest %s exited %d: %.500q", command, result.ExitCode, said)
	}
	if reply, rest, err = DecodeWithRest[Reply](bytes.NewReader(result.Stdout), version); err != nil {
		return reply, nil, fmt.Errorf("the reply of wakeproof-guest %s: %w", command, err)
	}
	return reply, rest, nil
}

// KernelID identifies the running kernel's boot. It is empty where the kernel does not say.
func KernelID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
}
