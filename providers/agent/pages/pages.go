// Package pages carries a long reply of the guest binary through a helper that limits a command's
// output. The agent holds what is left of the reply in its memory, where no census counts it, and the
// host fetches that with further commands. It touches nothing else.
package pages

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

// Subcommand is the word by which the guest binary comes here.
const Subcommand = "paged"

const (
	socket resident.Socket = "pages"
	// more is all of standard error if the reply goes on. It has the token of the rest, and its size.
	more = "wakeproof-more %s %d\n"
	// margin leaves room for standard error, where a limit is for both streams together.
	margin = 4 << 10
	// maxHeld bounds the replies that nobody has come back for.
	maxHeld = 8
)

// Run is the host's side. It runs a command within the limit if that is a request to the guest binary,
// as resident.Ask makes them, and any other command as it is.
func Run(cmd providers.Command, limit int, run func(providers.Command) (providers.Result, error)) (providers.Result, error) {
	if len(cmd.Argv) != 2 || cmd.Argv[0] != providers.GuestBinary {
		return run(cmd)
	}
	argv := func(args ...string) []string {
		return append([]string{providers.GuestBinary, Subcommand, strconv.Itoa(limit - margin)}, args...)
	}
	whole, err := run(providers.Command{Argv: argv("first", cmd.Argv[1]), Stdin: cmd.Stdin})
	var token string
	var left int
	if _, notMore := fmt.Sscanf(string(whole.Stderr), more, &token, &left); err != nil || notMore != nil {
		return whole, err
	}
	for whole.Stderr = nil; left > 0 && len(whole.Stdout) < providers.MaxStream; {
		page, err := run(providers.Command{Argv: argv("next", token)})
		if err != nil || page.ExitCode != 0 {
			return page, err
		}
		if len(page.Stdout) != min(left, limit-margin) {
			break
		}
		whole.Stdout, left = append(whole.Stdout, page.Stdout...), left-len(page.Stdout)
	}
	whole.Truncated = left > 0
	return whole, nil
}

// Main is `wakeproof-guest paged SIZE first COMMAND` and `wakeproof-guest paged SIZE next TOKEN`.
func Main(args []string, stdout, stderr io.Writer, run func(command string, out io.Writer) error) error {
	if len(args) != 3 {
		return fmt.Errorf("paged takes three arguments, not %q", args)
	}
	size, err := strconv.Atoi(args[0])
	if err != nil || size <= 0 {
		return fmt.Errorf("%q is not the size of a page", args[0])
	}
	if args[1] == "next" {
		return socket.Relay(0, bytes.NewReader(fmt.Appendf(nil, "%s %d\n", args[2], size)), stdout)
	}
	var reply bytes.Buffer
	if err := run(args[2], &reply); err != nil {
		return err
	}
	if _, err := stdout.Write(reply.Next(size)); err != nil || reply.Len() == 0 {
		return err
	}
	token := rand.Text()
	if err := socket.Relay(0, bytes.NewReader(slices.Concat([]byte(token+" 0\n"), reply.Bytes())), io.Discard); err != nil {
		return err
	}
	_, err = fmt.Fprintf(stderr, more, token, reply.Len())
	return err
}

// Hold is the agent's side. It serves until the process ends.
func Hold() error {
	listener, err := socket.Listen()
	if err == nil {
		go func() { _ = resident.Serve(listener, new(holder).serve) }() // A caller finds out if it has ended.
	}
	return err
}

type holder struct {
	mu sync.Mutex
	// held is oldest first.
	held []rest
}

type rest struct {
	token string
	data  *bytes.Buffer
}

// serve reads a line with a token and a size. A size of 0 is followed by what is to be held, and any
// other takes that much of it away.
func (h *holder) serve(in io.Reader, out io.Writer) error {
	request, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	line, data, _ := bytes.Cut(request, []byte("\n"))
	var token string
	var size int
	if _, err := fmt.Sscan(string(line), &token, &size); err != nil {
		return err
	}
	_, err = out.Write(h.exchange(token, size, data))
	return err
}

func (h *holder) exchange(token string, size int, data []byte) (answer []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if size <= 0 {
		h.held = append(slices.Delete(h.held, 0, max(0, len(h.held)+1-maxHeld)), rest{token, bytes.NewBuffer(data)})
		return []byte("held")
	}
	if i := slices.IndexFunc(h.held, func(r rest) bool { return r.token == token }); i >= 0 {
		if answer = h.held[i].data.Next(size); h.held[i].data.Len() == 0 {
			h.held = slices.Delete(h.held, i, i+1)
		}
	}
	return answer
}
