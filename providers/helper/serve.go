package helper

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Opener makes the backend that a request's configuration names. It should do no work.
type Opener func(providers.Config) (Backend, error)

// Main is a whole helper executable: one request from standard input, one reply, and exit.
// hook is Journal.Hook; a shipped helper passes nil.
func Main(open Opener, hook func(context.Context, Step)) {
	// An attempt runs until it has settled, even if its caller has gone. Catching these signals,
	// unlike ignoring them, is not inherited by the runtime.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	syscall.Umask(0o077)
	if err := json.NewEncoder(os.Stdout).Encode(Serve(context.Background(), os.Stdin, open, hook)); err != nil {
		fmt.Fprintln(os.Stderr, "writing the reply:", err)
		os.Exit(1)
	}
}

// Serve answers the request in the reader with a real journal.
func Serve(ctx context.Context, in io.Reader, open Opener, hook func(context.Context, Step)) providers.Reply {
	refuse := func(err error) providers.Reply {
		return providers.Reply{WireVersion: providers.WireVersion, Error: refusal(err, providers.ErrBadRequest)}
	}
	req, err := ReadRequest(in)
	if err != nil {
		return refuse(err)
	}
	backend, err := open(req.Config)
	if err != nil {
		return refuse(err)
	}
	if !req.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, req.Deadline)
		defer cancel()
	}
	journal := Journal{Backend: backend, Storage: Disk{}, Locks: FileLocks{}, Processes: HostProcesses{}, Now: time.Now, Hook: hook}
	reply, _ := journal.Call(ctx, req)
	return reply
}

// ReadRequest decodes and validates one request.
func ReadRequest(in io.Reader) (providers.Request, error) {
	var req providers.Request
	err := json.NewDecoder(io.LimitReader(in, providers.MaxMessage)).Decode(&req)
	// Another version's fields may well not fit, and then the version is the news.
	if err != nil && (req.WireVersion == 0 || req.WireVersion == providers.WireVersion) {
		return req, providers.Errorf(providers.ErrBadRequest, "the request is not JSON of this protocol within %d bytes: %v", providers.MaxMessage, err)
	}
	return req, validate(req)
}

// Version is the version that this executable was built as.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
