// Package port is the protocol by which the qemu backend runs commands in a guest, over
// virtio-serial ports. A port is a byte pipe that outlives its users and even a snapshot, so a
// message is a line of JSON with an ID, and a reader skips whatever is not meant for it.
package port

import (
	"bufio"
	"encoding/json"
	"io"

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
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, providers.MaxMessage)
	for lines.Scan() {
		var message T
		if len(lines.Bytes()) > 0 && json.Unmarshal(lines.Bytes(), &message) == nil && !take(message) {
			return nil
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}
