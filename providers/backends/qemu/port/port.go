// Package port is the protocol by which the qemu backend runs commands in a guest, over
// virtio-serial ports. A port is a byte pipe that outlives its users and even a snapshot, so a
// message is a line of JSON with an ID, and a reader skips whatever is not meant for it.
package port

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
)

// Count is the number of ports, and so of commands that can run at once. More wait their turn.
const Count = 8

// Request asks the guest to run a command. With no Argv it only asks for an answer.
type Request struct {
	ID      string            `json:"id"`
	Command providers.Command `json:"command"`
	Env     map[string]string `json:"env,omitempty"`
	// Detach answers as soon as the command has started.
	Detach bool `json:"detach,omitempty"`
}

// Reply answers the request with the same ID.
type Reply struct {
	ID     string           `json:"id"`
	Result providers.Result `json:"result"`
}

// Send writes one message, after a newline that ends whatever an earlier writer left unfinished.
func Send[T Request | Reply](w io.Writer, message T) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(append([]byte{'\n'}, data...), '\n'))
	return err
}

// Receive hands each whole message to take, until take returns false or the reader ends.
func Receive[T Request | Reply](r io.Reader, take func(T) (more bool)) error {
	// A port yields a page for each read, and a bufio.Scanner would search the whole line again after each.
	limited := &io.LimitedReader{R: r}
	lines := bufio.NewReaderSize(limited, 16<<10)
	for {
		limited.N = providers.MaxMessage
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		if message, ok := decode[T](line); ok && !take(message) {
			return nil
		}
	}
}

// stdinKey cannot occur within a JSON string, where its quotes would be escaped.
var stdinKey = []byte(`],"stdin":"`)

// decode keeps a request's standard input from encoding/json, which under emulation takes a second
// for each megabyte.
func decode[T Request | Reply](line []byte) (message T, ok bool) {
	req, isRequest := any(&message).(*Request)
	head, rest, hasStdin := bytes.Cut(line, stdinKey)
	if !isRequest || !hasStdin {
		return message, json.Unmarshal(line, &message) == nil
	}
	encoded, tail, _ := bytes.Cut(rest, []byte(`"`))
	stdin, err := base64.StdEncoding.AppendDecode(nil, encoded)
	ok = err == nil && json.Unmarshal(slices.Concat(head, []byte("]"), tail), req) == nil
	req.Command.Stdin = stdin
	return message, ok
}
