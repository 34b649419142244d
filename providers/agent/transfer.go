package agent

import (
	"crypto/sha256"
	"fmt"
	"hash/adler32"

	"github.com/wakeproof/wakeproof/providers"
)

// MaxPiece bounds the part of a file that one message carries. It follows the message's line of
// JSON as it is, because decoding JSON is what an emulated guest is slowest at.
const MaxPiece = 2 << 20

// Piece describes a part of a file.
type Piece struct {
	Offset int64 `json:"offset,omitempty"`
	// Checksum is the Adler-32 of the bytes. A runtime's exec may alter what is not text.
	Checksum uint32 `json:"checksum,omitempty"`
	// FileSize is that of the whole file. Stamp changes when the file does.
	FileSize int64  `json:"file_size,omitempty"`
	Stamp    string `json:"stamp,omitempty"`
	Data     []byte `json:"-"`
}

func (p Piece) sealed() Piece {
	p.Checksum = adler32.Checksum(p.Data)
	return p
}

func (p Piece) verify() *Error {
	if adler32.Checksum(p.Data) != p.Checksum {
		return refuse(ErrGuest, "the bytes at offset %d were altered or cut on their way through the runtime's exec", p.Offset)
	}
	return nil
}

// stagingPrefix begins the name under which an upload grows, at the top of the workspace.
const stagingPrefix = ".wakeproof-upload-"

func stagingName(id TurnID) string {
	return fmt.Sprintf("%s%.8x", stagingPrefix, sha256.Sum256([]byte(id)))
}

// fileHost is the part of Effects that only a real guest has.
type fileHost interface {
	writeAt(name string, p Piece) error
	publish(name, path string, size int64) error
	discard(name string) error
	readAt(path string, offset int64) (Piece, error)
	// fault says why the workspace takes no writes, or is empty.
	fault() string
}

func (m *Machine) transfer(req Request) (Piece, error) {
	host, ok := m.effects.(fileHost)
	if !ok {
		return Piece{}, refuse(ErrGuest, "this guest has no files")
	}
	if err := m.admit(req.Credential); err != nil {
		return Piece{}, err
	}
	path, err := WorkspacePath(req.Path)
	switch id := req.Turn.ID; {
	case err != nil:
		return Piece{}, err
	case req.Piece.Offset < 0 || id == "" || len(id) > MaxTurnID:
		return Piece{}, refuse(ErrBadRequest, "a transfer needs an ID of 1 to %d bytes, and an offset that is not negative", MaxTurnID)
	case req.Op == OpRead:
		piece, err := host.readAt(path, req.Piece.Offset)
		return piece.sealed(), err
	case req.Op == OpDiscard:
		return Piece{}, host.discard(stagingName(id))
	case m.turns.outcomes[id].failed():
		return Piece{}, refuse(ErrGuest, "the upload was withdrawn")
	case m.turns.knows(id): // A late copy of a request, for an upload that is over.
		return Piece{}, nil
	case req.Op == OpWrite:
		if err := req.Piece.verify(); err != nil {
			return Piece{}, err
		}
		return Piece{}, host.writeAt(stagingName(id), req.Piece)
	default:
		if err := host.publish(stagingName(id), path, req.Piece.FileSize); err != nil {
			return Piece{}, err
		}
		if err := m.effects.Sync(); err != nil {
			return Piece{}, err
		}
		m.turns.record(id, outcome{result: new(providers.Result)})
		return Piece{}, nil
	}
}
