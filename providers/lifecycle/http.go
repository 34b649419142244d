package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// handler is the HTTP API. Reads that decide nothing go straight to the store.
type handler struct {
	controller *Controller
	db         *store.Store
}

func (h handler) routes() http.Handler {
	mux := http.NewServeMux()
	route(mux, "GET /v1/deployment", func(r *http.Request) (api.Deployment, error) { return h.controller.Deployment(r.Context()) })
	route(mux, "POST /v1/maintenance/on", h.maintenance(true))
	route(mux, "POST /v1/maintenance/off", h.maintenance(false))
	route(mux, "GET /v1/sandboxes", h.list)
	route(mux, "POST /v1/sandboxes", h.create)
	route(mux, "GET /v1/sandboxes/{id}", h.get)
	route(mux, "GET /v1/sandboxes/{id}/events", log(h, h.db.Events))
	route(mux, "GET /v1/sandboxes/{id}/turns", log(h, h.db.History))
	route(mux, "POST /v1/sandboxes/{id}/turns", h.submit)
	route(mux, "GET /v1/sandboxes/{id}/turns/{turn}", h.turn)
	mux.HandleFunc("PUT /v1/sandboxes/{id}/file", h.upload)
	mux.HandleFunc("GET /v1/sandboxes/{id}/file", h.download)
	route(mux, "POST /v1/sandboxes/{id}/{action}", func(r *http.Request) (api.Sandbox, error) {
		return h.controller.Request(r.Context(), sandboxID(r), api.Action(r.PathValue("action")))
	})
	route(mux, "/", func(r *http.Request) (struct{}, error) {
		return struct{}{}, api.Errorf(api.ErrNotFound, "the API has no %.10s %.200q", r.Method, r.URL.Path)
	})
	return mux
}

var statusCodes = map[api.Code]int{
	api.ErrBadRequest: http.StatusBadRequest, api.ErrTooLarge: http.StatusRequestEntityTooLarge, api.ErrNotFound: http.StatusNotFound,
	api.ErrUnsupported: http.StatusNotImplemented, api.ErrUnavailable: http.StatusServiceUnavailable,
}

func route[Out any](mux *http.ServeMux, pattern string, answer func(*http.Request) (Out, error)) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, api.MaxRequest)
		out, err := answer(r)
		reply(w, out, err)
	})
}

// reply states its length, so that it is complete even while the request's body is still arriving.
func reply[Out any](w http.ResponseWriter, out Out, err error) {
	var body bytes.Buffer
	status := http.StatusOK
	if err == nil {
		err = json.NewEncoder(&body).Encode(out)
	}
	if err != nil {
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok {
			refusal = api.Errorf(api.ErrUnavailable, "%v", err).Of(providers.OwnerHost)
		}
		status = cmp.Or(statusCodes[refusal.Code], http.StatusConflict)
		_ = json.NewEncoder(&body).Encode(refusal)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
	w.WriteHeader(status)
	_, _ = body.WriteTo(w)
}

func decode[In any](r io.Reader) (in In, err error) {
	body, err := io.ReadAll(r)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(&in); err == nil && !errors.Is(decoder.Decode(new(json.RawMessage)), io.EOF) {
			err = errors.New("more follows the first value")
		}
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return in, api.Errorf(api.ErrTooLarge, "the request has more than %d bytes", api.MaxRequest)
	} else if err != nil {
		return in, api.Errorf(api.ErrBadRequest, "the request is malformed: %.300v", err.Error())
	}
	return in, nil
}

func sandboxID(r *http.Request) providers.SandboxID { return providers.SandboxID(r.PathValue("id")) }

func cursor(r *http.Request) (int64, error) {
	after, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("after"), "0"), 10, 64)
	if err != nil {
		return 0, api.Errorf(api.ErrBadRequest, "after must be a number")
	}
	return after, nil
}

func (h handler) maintenance(on bool) func(*http.Request) (api.Deployment, error) {
	return func(r *http.Request) (api.Deployment, error) {
		if err := h.controller.SetMaintenance(r.Context(), on); err != nil {
			return api.Deployment{}, err
		}
		return h.controller.Deployment(r.Context())
	}
}

func (h handler) list(r *http.Request) ([]api.Sandbox, error) {
	after := r.URL.Query().Get("after")
	if after != "" && !validName.MatchString(after) {
		return nil, api.Errorf(api.ErrBadRequest, "after must be a sandbox's ID")
	}
	page, err := h.db.Sandboxes(r.Context(), providers.SandboxID(after))
	views := make([]api.Sandbox, len(page))
	for i, sb := range page {
		views[i] = view(sb)
	}
	return views, err
}

func (h handler) create(r *http.Request) (api.Sandbox, error) {
	req, err := decode[api.Create](r.Body)
	if err != nil {
		return api.Sandbox{}, err
	}
	return h.controller.Create(r.Context(), req)
}

func (h handler) submit(r *http.Request) (api.Turn, error) {
	in, err := decode[api.Input](r.Body)
	if err != nil {
		return api.Turn{}, err
	}
	return h.controller.Submit(r.Context(), sandboxID(r), in)
}

// log serves a page of one of a sandbox's lists.
func log[T any](h handler, read func(context.Context, providers.SandboxID, int64) ([]T, error)) func(*http.Request) ([]T, error) {
	return func(r *http.Request) ([]T, error) {
		after, badCursor := cursor(r)
		sb, err := h.controller.load(r.Context(), sandboxID(r))
		if err := cmp.Or(badCursor, err); err != nil {
			return nil, err
		}
		page, err := read(r.Context(), sb.ID, after)
		return append([]T{}, page...), err
	}
}

func (h handler) get(r *http.Request) (api.Sandbox, error) {
	after, err := cursor(r)
	if err != nil {
		return api.Sandbox{}, err
	}
	return await(h, r, func(id providers.SandboxID) (api.Sandbox, bool, error) {
		sb, err := h.controller.Get(r.Context(), id)
		return sb, sb.Revision > after, err
	})
}

func (h handler) turn(r *http.Request) (api.Turn, error) {
	return h.awaitTurn(r, r.PathValue("turn"), r.URL.Query().Get("wait") == "true")
}

func (h handler) awaitTurn(r *http.Request, name string, wait bool) (api.Turn, error) {
	return await(h, r, func(id providers.SandboxID) (turn api.Turn, done bool, err error) {
		if err = store.ErrNotFound; validName.MatchString(name) {
			turn, err = h.db.TurnByID(r.Context(), id, api.TurnID(name))
		}
		if errors.Is(err, store.ErrNotFound) {
			err = api.Errorf(api.ErrNotFound, "sandbox %s has no Turn %.80q, or was deleted", id, name)
		}
		return turn, turn.State.Terminal() || !wait, err
	})
}

// await reads again after each commit to the sandbox, until read is done.
func await[T any](h handler, r *http.Request, read func(providers.SandboxID) (T, bool, error)) (value T, err error) {
	sb, err := h.controller.load(r.Context(), sandboxID(r))
	if err != nil {
		return value, err
	}
	changed, stop := h.controller.watch(sb.ID)
	defer stop()
	for {
		if value, done, err := read(sb.ID); done || err != nil {
			return value, err
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return value, errors.New("the server is shutting down")
		}
	}
}
