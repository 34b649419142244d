package lifecycle

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

func transferInput(r *http.Request, kind api.TurnKind) (api.Input, error) {
	query := r.URL.Query()
	in := api.Input{Kind: kind, Path: query.Get("path")}
	if !utf8.ValidString(in.Path) { // JSON would silently replace such bytes.
		return in, api.Errorf(api.ErrBadRequest, "the path %.80q is not UTF-8", in.Path)
	}
	if text := query.Get("deadline"); text != "" && in.Deadline.UnmarshalText([]byte(text)) != nil {
		return in, api.Errorf(api.ErrBadRequest, "the deadline %.80q is not a time such as %s", text, time.RFC3339)
	}
	return in, nil
}

// outcome waits for the end of a Turn, and returns its cause.
func (h handler) outcome(r *http.Request, accepted api.Turn) error {
	turn, err := h.awaitTurn(r, string(accepted.ID), true)
	if turn.Cause != nil {
		return turn.Cause
	}
	return err
}

// readUpTo returns less than n bytes only at the body's proper end. io.ReadFull would report that
// end and a broken connection alike.
func readUpTo(body io.Reader, n int64) ([]byte, error) {
	var data bytes.Buffer
	data.Grow(int(n) + bytes.MinRead)
	if _, err := io.CopyN(&data, body, n); err != nil && !errors.Is(err, io.EOF) {
		return nil, errBrokenOff
	}
	return data.Bytes(), nil
}

func (h handler) upload(w http.ResponseWriter, r *http.Request) {
	// A client that is still sending would get a broken pipe in place of the cause, so the reply goes
	// out first, and the body is then read until the client hangs up.
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	var reading sync.WaitGroup
	file, err := h.receive(r, &reading)
	reply(w, file, err)
	_ = control.Flush()
	reading.Wait()
	_, _ = io.Copy(io.Discard, r.Body)
}

// receive stores a small file with its Turn, which then outlasts a restart and never waits for the client.
func (h handler) receive(r *http.Request, reading *sync.WaitGroup) (api.File, error) {
	in, badInput := transferInput(r, api.KindUpload)
	start, err := readUpTo(r.Body, api.MaxData+1)
	if err := cmp.Or(badInput, err); err != nil {
		return api.File{}, err
	}
	var s *stream
	var size atomic.Int64
	if len(start) <= api.MaxData {
		in.Data = start
		size.Store(int64(len(start)))
	} else {
		s = newStream(r.Context())
		defer s.close()
		reading.Go(func() { s.feed(io.MultiReader(bytes.NewReader(start), r.Body), &size) })
	}
	turn, err := h.controller.submit(r.Context(), sandboxID(r), in, s)
	if err == nil {
		err = h.outcome(r, turn)
	}
	return api.File{Path: turn.Path, Size: size.Load()}, err
}

func (s *stream) feed(body io.Reader, size *atomic.Int64) {
	for {
		data, err := readUpTo(body, agent.MaxPiece)
		if err != nil {
			s.close()
			return
		}
		if size.Add(int64(len(data))); len(data) == 0 {
			close(s.pieces)
			return
		}
		select {
		case s.pieces <- agent.Piece{Data: data}:
		case <-s.open.Done():
			return
		}
	}
}

// download ends its reply short of the stated length if the Turn fails on the way.
func (h handler) download(w http.ResponseWriter, r *http.Request) {
	s := newStream(r.Context())
	defer s.close()
	in, err := transferInput(r, api.KindDownload)
	var turn api.Turn
	if err == nil {
		turn, err = h.controller.submit(r.Context(), sandboxID(r), in, s)
	}
	if err != nil {
		reply(w, struct{}{}, err)
		return
	}
	ended := make(chan error, 1)
	go func() { ended <- h.outcome(r, turn) }()
	begun := false
	send := func(piece agent.Piece) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(piece.FileSize, 10))
		w.Header().Set(api.TurnHeader, string(turn.ID))
		begun = true
		_, err := w.Write(piece.Data)
		return err
	}
	// The last piece waits for the Turn's end, so that whoever has the whole file finds no work pending.
	var last agent.Piece
	for {
		select {
		case last = <-s.pieces:
			if last.Offset+int64(len(last.Data)) < last.FileSize && send(last) != nil {
				return
			}
		case err := <-ended:
			if err == nil {
				_ = send(last)
			} else if !begun {
				reply(w, struct{}{}, err)
			}
			return
		}
	}
}
