package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

func filePath(id providers.SandboxID, t api.Transfer) string {
	query := url.Values{"path": {t.Path}}
	if !t.Deadline.IsZero() {
		query.Set("deadline", t.Deadline.Format(time.RFC3339Nano))
	}
	return sandboxPath(id) + "/file?" + query.Encode()
}

// Upload is UploadFrom for bytes in memory.
func (c *Client) Upload(ctx context.Context, id providers.SandboxID, path string, data []byte) error {
	_, err := c.UploadFrom(ctx, id, api.Transfer{Path: path}, bytes.NewReader(data))
	return err
}

// UploadFrom replaces a workspace file with all that r yields, and returns once it is synced. If it
// fails, the file is either as it was or whole.
func (c *Client) UploadFrom(ctx context.Context, id providers.SandboxID, t api.Transfer, r io.Reader) (api.File, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return call[api.File](ctx, c, http.MethodPut, filePath(id, t), reader{r, func(err error) error { cancel(err); return err }})
}

// Download writes a workspace file to w. If it fails, what w has got is not the whole file.
func (c *Client) Download(ctx context.Context, id providers.SandboxID, t api.Transfer, w io.Writer) (api.File, error) {
	resp, err := c.send(ctx, http.MethodGet, filePath(id, t), nil)
	if err != nil {
		return api.File{}, err
	}
	defer resp.Body.Close()
	turnID := api.TurnID(resp.Header.Get(api.TurnHeader))
	size, err := io.Copy(w, reader{resp.Body, func(err error) error {
		if turn, _ := c.Await(ctx, id, turnID); turn.Cause != nil {
			return turn.Cause
		}
		return unavailable(ctx, err)
	}})
	return api.File{Path: t.Path, Size: size}, err
}

// reader tells the source's failure from the destination's.
type reader struct {
	source io.Reader
	failed func(error) error
}

func (r reader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.failed(err)
	}
	return n, err
}
