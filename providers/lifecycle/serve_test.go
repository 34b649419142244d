package lifecycle_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/internal/socket"
	"github.com/wakeproof/wakeproof/providers/lifecycle"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
)

func (d *deployment) sql(t *testing.T, statement string) {
	t.Helper()
	conn := must(pgx.Connect(t.Context(), d.Database))(t)
	defer conn.Close(t.Context())
	must(conn.Exec(t.Context(), statement))(t)
}

func TestTheSocketIsPrivateAtAnyDepthAndReplacesNoFile(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	d.Socket = filepath.Join(d.Dir, strings.Repeat("deep", 40), "api.sock")
	stop := d.serve(t)
	must(client.New(d.Socket).List(t.Context()))(t)
	if mode := must(os.Stat(d.Socket))(t).Mode().Perm(); mode != 0o600 {
		t.Errorf("the socket has mode %o", mode)
	}
	other := newDeployment(t, "")
	other.Socket = d.Socket
	if _, err := other.try(t); err == nil || !strings.Contains(err.Error(), "another server answers") {
		t.Errorf("got %v", err)
	}
	failed(0, stop())(t, nil)
	failed(client.New(d.Socket).List(t.Context()))(t, api.ErrUnavailable)

	failed(0, os.WriteFile(d.Socket, []byte("mine"), 0o600))(t, nil)
	if _, err := d.try(t); err == nil || string(must(os.ReadFile(d.Socket))(t)) != "mine" {
		t.Errorf("got %v", err)
	}
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	d.serve(t)
	id := d.create(t)
	raw := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return socket.Dial(ctx, filepath.Join(d.Dir, "api.sock"))
	}}}
	turns := "/v1/sandboxes/" + string(id) + "/turns"
	for _, c := range []struct {
		path, body string
		status     int
		says       string
	}{
		{turns, `{"argv":`, 400, "malformed"},
		{turns, `{"argv":["a"]} {}`, 400, "more follows"},
		{turns, `{"args":["a"]}`, 400, "args"},
		{turns, strings.Repeat("[", 100_000), 400, "malformed"},
		{turns, `{}`, 400, "needs argv"},
		{turns, `{"argv":["a\u0000"]}`, 400, "NUL"},
		{turns, `{"kind":"upload","path":"a/../../b"}`, 400, "leaves the workspace"},
		{turns, `{"kind":"upload","path":"/etc/passwd"}`, 400, "leaves the workspace"},
		{turns, `{"kind":"upload","path":"dir/"}`, 400, "path of a file"},
		{turns, `{"kind":"format"}`, 400, "unknown kind"},
		{turns, `{"argv":["` + strings.Repeat("a", api.MaxText+1) + `"]}`, 413, "the command has"},
		{turns, `{"argv":["a"],"data":"` + strings.Repeat("A", api.MaxData/3*4+8) + `"}`, 413, "the data has"},
		{turns, strings.Repeat(" ", api.MaxRequest+1), 413, "more than"},
		{"/v1/sandboxes", `{"name":"sb-mine"}`, 400, "not begin with"},
		{"/v1/sandboxes", `{"name":"'; DROP TABLE sandboxes"}`, 400, "letters"},
		{"/v1/sandboxes", `{"configuration":{"env":{"A=B":""}}}`, 400, "environment variable"},
		{"/v1/sandboxes/" + string(id) + "/explode", ``, 400, "unknown action"},
		{"/v1/sandboxes/%00/stop", ``, 404, "no sandbox"},
		{"/v2/sandboxes", ``, 404, "the API has no"},
	} {
		resp, err := raw.Post("http://wakeproof"+c.path, "application/json", strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		if resp.Body.Close(); resp.StatusCode != c.status || !strings.Contains(string(body), c.says) {
			t.Errorf("%s %.60s: got %s %s", c.path, c.body, resp.Status, body)
		}
	}
	failed(d.Submit(t.Context(), id, command("\xff")))(t, api.ErrBadRequest)
	if turns, all := must(d.History(t.Context(), id))(t), must(d.List(t.Context()))(t); len(turns) != 0 || len(all) != 1 {
		t.Errorf("left %v and %v", turns, all)
	}
	failed(d.Files(t.Context(), id, "missing"))(t, api.ErrNotFound)
}

func TestOnlyTheLatestServerActs(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	stop := d.serve(t)
	failed(newDeployment(t, d.Database).try(t))(t, lifecycle.ErrLeaseHeld)
	d.create(t)
	before := len(must(d.List(t.Context()))(t))

	d.sql(t, `UPDATE deployment SET epoch = epoch + 1`)
	failed(d.Provision(t.Context(), api.Create{}))(t, api.ErrUnavailable)
	_ = stop()
	d.serve(t)
	if after := len(must(d.List(t.Context()))(t)); after != before {
		t.Errorf("a fenced server made a sandbox: %d, then %d", before, after)
	}
}

func TestALaterSchemaIsRefusedByName(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, "")
	failed(0, d.serve(t)())(t, nil)
	d.sql(t, `INSERT INTO wakeproof_migrations (version_id, is_applied) VALUES (99, true)`)
	if _, err := d.try(t); err == nil || !strings.Contains(err.Error(), "schema version 99") {
		t.Errorf("got %v", err)
	}
}

func TestASwitchNamesEveryBlockerAndCallsNoBackend(t *testing.T) {
	t.Parallel()
	d, ctx := newDeployment(t, ""), t.Context()
	stop := d.serve(t)
	id := d.create(t)
	must(d.Suspend(ctx, id))(t)
	failed(0, stop())(t, nil)

	next := newDeployment(t, d.Database)
	next.Provider.Installation = "two"
	blocked := func(d *deployment, want ...string) {
		t.Helper()
		d.provider.set(func(req providers.Request) *providers.Error {
			t.Errorf("the backend got %s", req.Op)
			return nil
		})
		defer d.provider.set(nil)
		_, err := d.try(t)
		refusal, ok := errors.AsType[*lifecycle.SwitchError](err)
		if !ok || len(refusal.Blockers) != len(want) {
			t.Fatalf("got %v, want %q", err, want)
		}
		for i, blocker := range refusal.Blockers {
			if !strings.Contains(blocker, want[i]) {
				t.Errorf("got %q, want %q", blocker, want[i])
			}
		}
	}
	blocked(next, "not persisted", "instance", "snapshot", "workspace", "incoming")

	d.sql(t, `UPDATE sandboxes SET record = (record::jsonb #- '{allocation,installation}')::json`)
	blocked(d, "no recorded backend identity")
	d.sql(t, `UPDATE sandboxes SET record = jsonb_set(record::jsonb, '{allocation,installation}', '"one"')::json`)

	d.Maintenance = lifecycle.MaintenanceOn
	stop = d.serve(t)
	failed(d.Provision(ctx, api.Create{}))(t, api.ErrMaintenance)
	must(d.Resume(ctx, id))(t)
	failed(0, d.Delete(ctx, id))(t, nil)
	failed(0, stop())(t, nil)

	blocked(next, "incoming")
	next.Maintenance = lifecycle.MaintenanceOn
	failed(0, next.serve(t)())(t, nil)
	next.Maintenance = lifecycle.MaintenanceAsStored
	stop = next.serve(t)
	failed(next.Provision(ctx, api.Create{}))(t, api.ErrMaintenance)
	failed(0, stop())(t, nil)
	next.Maintenance = lifecycle.MaintenanceOff
	next.serve(t)
	next.create(t)
}
