package agent

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// Transfer carries one file into or out of the workspace, a piece at a time. Each method may be
// repeated after a lost reply.
type Transfer struct {
	// ID is as for UploadOnce.
	ID   TurnID
	Path string
	// ByShell is for an agent whose Status lacks Transfers. The work is then done by Turns, which
	// need sh, cat, wc, mkdir, chmod, mv, rm and dd in the guest.
	ByShell bool
	// Wait is as for Client.Turn.
	Wait time.Duration
}

// shellPiece is small because the first release's QEMU guests take a time that grows with the square
// of a message's size.
const shellPiece = 128 << 10

func (t Transfer) request(op Op, p Piece) Request {
	return Request{Op: op, Turn: Turn{ID: t.ID}, Path: t.Path, Piece: p}
}

// Write adds the next piece, of at most MaxPiece bytes. The file does not appear under Path until Publish.
func (t Transfer) Write(ctx context.Context, c Client, offset int64, data []byte) error {
	if !t.ByShell {
		_, err := c.do(ctx, t.request(OpWrite, Piece{Offset: offset, Data: data}.sealed()))
		return err
	}
	for part := range slices.Chunk(data, shellPiece) {
		if _, err := t.shell(ctx, c, fmt.Sprint("-write-", offset), part, `cat >>"$1"`, stagingName(t.ID)); err != nil {
			return err
		}
		offset += int64(len(part))
	}
	return nil
}

const publishScript = `[ ! -d "$2" ] || { echo "$2 is a directory" >&2; exit 1; }
[ $(wc -c <"$1") -eq "$4" ] || { echo "a part of the file is missing" >&2; exit 1; }
mkdir -p "$3" && chmod "$5" "$1" && mv -f "$1" "$2"`

// Publish replaces Path with the size bytes that were written, making its directories, and syncs it.
// Once the ID is withdrawn, it succeeds only if it did before.
func (t Transfer) Publish(ctx context.Context, c Client, size int64) error {
	if !t.ByShell {
		_, err := c.do(ctx, t.request(OpPublish, Piece{FileSize: size}))
		return err
	}
	mode := fs.FileMode(0o644)
	if old, err := t.entry(ctx, c); err == nil {
		mode = old.Mode.Perm()
	}
	_, err := t.shell(ctx, c, "", nil, publishScript, stagingName(t.ID), "./"+t.Path, "./"+path.Dir(t.Path), fmt.Sprint(size), fmt.Sprintf("%o", mode))
	return err
}

// Discard removes what was written. Withdraw the ID first, so that no late request writes again.
func (t Transfer) Discard(ctx context.Context, c Client) (err error) {
	if t.ByShell {
		_, err = t.shell(ctx, c, "-discard", nil, `rm -f "$1"`, stagingName(t.ID))
	} else {
		_, err = c.do(ctx, t.request(OpDiscard, Piece{}))
	}
	return err
}

// Read returns the piece of a regular file that starts at offset, which is 0 or where the last one ended.
func (t Transfer) Read(ctx context.Context, c Client, offset int64) (Piece, error) {
	if !t.ByShell {
		reply, err := c.do(ctx, t.request(OpRead, Piece{Offset: offset}))
		if err != nil {
			return Piece{}, err
		}
		return reply.Piece, asError(reply.Piece.verify())
	}
	file, err := t.entry(ctx, c)
	if err != nil {
		return Piece{}, err
	}
	const block = 1 << 20
	data, err := t.shell(ctx, c, fmt.Sprint("-read-", offset), nil,
		`[ -f "$1" ] || { echo "$1 is not a regular file" >&2; exit 1; }; dd if="$1" bs="$2" skip="$3" count=1`,
		"./"+t.Path, fmt.Sprint(block), fmt.Sprint(offset/block))
	if err == nil && int64(len(data)) != min(block, file.Size-offset) {
		err = refuse(ErrGuest, "%q changed while it was read", t.Path)
	}
	return Piece{Offset: offset, FileSize: file.Size, Data: data}, err
}

func (t Transfer) entry(ctx context.Context, c Client) (Entry, error) {
	entries, err := c.List(ctx, t.Path)
	if err != nil {
		return Entry{}, err
	}
	if len(entries) != 1 || entries[0].Name != path.Base(t.Path) || !entries[0].Mode.IsRegular() {
		return Entry{}, errNotRegular(t.Path)
	}
	return entries[0], nil
}

func (t Transfer) shell(ctx context.Context, c Client, suffix string, stdin []byte, script string, args ...string) ([]byte, error) {
	turn := Turn{ID: t.ID + TurnID(suffix), Command: providers.Command{Argv: append([]string{"sh", "-c", script, "sh"}, args...), Stdin: stdin}}
	result, err := c.Turn(ctx, turn, t.Wait)
	switch {
	case err != nil:
		return nil, err
	case result == nil:
		return nil, fmt.Errorf("the guest's shell has not finished within %s", t.Wait)
	case result.ExitCode != 0:
		return nil, refuse(ErrGuest, "%s", bytes.TrimSpace(result.Stderr))
	}
	return result.Stdout, nil
}

// withdrawn names no program. A Turn that runs it takes up an ID, in agents of every release.
const withdrawn = "/proc/wakeproof-withdrawn"

// Withdraw makes sure that a Turn or upload which has not reached the agent never starts, however
// late its request arrives. It reports whether it was in time, and may be repeated.
func (c Client) Withdraw(ctx context.Context, id TurnID) (inTime bool, err error) {
	result, err := c.Turn(ctx, Turn{ID: id, Command: providers.Command{Argv: []string{withdrawn}}}, 0)
	return result != nil && bytes.HasPrefix(result.Stderr, []byte(withdrawn+":")), err
}
