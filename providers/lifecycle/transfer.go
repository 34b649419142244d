package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// stream hands a file's pieces between a request and the worker, one at a time.
type stream struct {
	// pieces is closed after an upload's last one.
	pieces chan agent.Piece
	// open ends when the request can carry no more.
	open  context.Context
	close context.CancelFunc

	// The worker's progress, which outlasts a call that has to be repeated.
	offset int64
	// held is the piece of an upload that is being written, or the last of a download that was read.
	held *agent.Piece
}

func newStream(ctx context.Context) *stream {
	s := &stream{pieces: make(chan agent.Piece)}
	s.open, s.close = context.WithCancel(ctx)
	return s
}

func (c *Controller) attach(id api.TurnID, s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams[id] = s
	context.AfterFunc(s.open, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.streams, id)
	})
}

func (c *Controller) streamOf(id api.TurnID) *stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streams[id]
}

var errBrokenOff = api.Errorf(api.CauseTransferFailed, "the request that carried the file has ended, or the server was restarted")

// pass waits for the request to give a piece, or to take one. The other channel is nil.
func (w *worker) pass(turn *store.Turn, s *stream, from <-chan agent.Piece, to chan<- agent.Piece) (*agent.Piece, error) {
	var given agent.Piece
	if to != nil {
		given = *s.held
	}
	select {
	case piece, more := <-from:
		if !more {
			return nil, nil
		}
		return &piece, nil
	case to <- given:
		return nil, nil
	case <-s.open.Done():
		return nil, errBrokenOff
	case <-w.wanted.Done():
		return nil, errOvertaken
	case <-time.After(turn.StartedAt.Add(w.cfg.Policy.TurnTimeout).Sub(w.Runtime.Now())):
		return nil, api.Errorf(api.CauseTurnTimeout, "the transfer took more than %s", w.cfg.Policy.TurnTimeout)
	}
}

// transferOf asks which steps the guest's agent knows: it may be of an earlier release.
func (w *worker) transferOf(turn *store.Turn) (agent.Transfer, error) {
	t := agent.Transfer{ID: agent.TurnID(turn.ID), Path: turn.Path, Wait: w.turnWait()}
	err := w.ask("ping", func(ctx context.Context, c agent.Client) error {
		status, err := c.Ping(ctx)
		t.ByShell = !status.Transfers
		return err
	})
	return t, err
}

// oneMessage is the size up to which a single call costs less than a transfer's three.
const oneMessage = 64 << 10

func (w *worker) upload(turn *store.Turn) error {
	if !turn.Streamed && len(turn.Data) <= oneMessage {
		return w.ask("upload", func(ctx context.Context, c agent.Client) error {
			return c.UploadOnce(ctx, agent.TurnID(turn.ID), turn.Path, turn.Data)
		})
	}
	t, err := w.transferOf(turn)
	if err != nil {
		return err
	}
	size, failure := w.writePieces(turn, t)
	if failure == nil {
		failure = w.ask("publish", func(ctx context.Context, c agent.Client) error { return t.Publish(ctx, c, size) })
	}
	if turnCause(failure) == nil {
		return failure
	}
	return w.ask("discard", func(ctx context.Context, c agent.Client) error {
		if _, err := c.Withdraw(ctx, t.ID); err != nil {
			return err
		}
		// An earlier server may have come as far as this.
		if err := t.Publish(ctx, c, size); turnCause(err) == nil {
			return err
		}
		if err := t.Discard(ctx, c); err != nil && turnCause(err) == nil {
			return err
		}
		return failure
	})
}

func (w *worker) writePieces(turn *store.Turn, t agent.Transfer) (size int64, err error) {
	write := func(offset int64, data []byte) error {
		return w.ask("write", func(ctx context.Context, c agent.Client) error { return t.Write(ctx, c, offset, data) })
	}
	if !turn.Streamed {
		for data := range slices.Chunk(turn.Data, agent.MaxPiece) {
			if err := write(size, data); err != nil {
				return 0, err
			}
			size += int64(len(data))
		}
		return size, nil
	}
	s := w.streamOf(turn.ID)
	if s == nil {
		return 0, errBrokenOff
	}
	for {
		if s.held == nil {
			if s.held, err = w.pass(turn, s, s.pieces, nil); s.held == nil {
				return s.offset, err
			}
		}
		if err := write(s.offset, s.held.Data); err != nil {
			return 0, err
		}
		s.offset, s.held, w.troubles = s.offset+int64(len(s.held.Data)), nil, 0
	}
}

func (w *worker) download(turn *store.Turn) error {
	s := w.streamOf(turn.ID)
	if s == nil {
		return errBrokenOff
	}
	t, err := w.transferOf(turn)
	for err == nil && (s.held == nil || s.offset < s.held.FileSize) {
		var piece agent.Piece
		err = w.ask("read", func(ctx context.Context, c agent.Client) (err error) {
			piece, err = t.Read(ctx, c, s.offset)
			return err
		})
		if err != nil {
			break
		}
		end, last := s.offset+int64(len(piece.Data)), cmp.Or(s.held, &piece)
		if piece.FileSize != last.FileSize || piece.Stamp != last.Stamp || end > piece.FileSize || end == s.offset && end < piece.FileSize {
			return api.Errorf(api.CauseTransferFailed, "%q changed while it was read", turn.Path)
		}
		piece.Offset = s.offset
		s.held, s.offset, w.troubles = &piece, end, 0
		_, err = w.pass(turn, s, nil, s.pieces)
	}
	return err
}
