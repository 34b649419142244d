package postgres_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// query runs statements and returns the first value of the last one.
func query(t *testing.T, url, sql string) string {
	t.Helper()
	conn := must(pgx.Connect(t.Context(), url))(t)
	defer conn.Close(t.Context())
	results := must(conn.PgConn().Exec(t.Context(), sql).ReadAll())(t)
	return string(results[len(results)-1].Rows[0][0])
}

// keepsData checks a source through a crash and through a stop, deep inside a private directory.
func keepsData(t *testing.T, source string) {
	parent := filepath.Join(t.TempDir(), strings.Repeat("deep", 30))
	if err := os.Mkdir(parent, 0o700); err != nil {
		t.Fatal(err)
	}
	opts := postgres.Options{Source: source, Dir: filepath.Join(parent, "pg"), Durable: true}
	server := must(postgres.Start(t.Context(), opts))(t)
	defer func() { server.Close() }()
	db := must(server.NewDatabase(t.Context()))(t)
	if got := query(t, db.URL, "create table t as select 'kept' v; show fsync"); got != "on" {
		t.Errorf("fsync is %s on a durable server", got)
	}
	if got := query(t, db.URL, "show listen_addresses"); got != "" {
		t.Errorf("the server listens on %q", got)
	}
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := query(t, db.URL, "select v from t"); got != "kept" {
		t.Errorf("after a crash: %q", got)
	}
	if err := server.Close(); err != nil {
		t.Fatal(err)
	}
	server = must(postgres.Start(t.Context(), opts))(t)
	db = must(server.Database(t.Context(), db.Name))(t)
	if got := query(t, db.URL, "select v from t"); got != "kept" {
		t.Errorf("after a stop: %q", got)
	}
}

func TestPrivateServerKeepsData(t *testing.T) { keepsData(t, postgres.Private) }

func TestFastServerLeavesNothing(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	// The first start fills the cache, and the second uses it.
	for range 2 {
		parent := t.TempDir()
		server := must(postgres.Start(t.Context(), postgres.Options{Dir: filepath.Join(parent, "pg")}))(t)
		if got := query(t, must(server.NewDatabase(t.Context()))(t).URL, "show fsync"); got != "off" {
			t.Errorf("fsync is %s", got)
		}
		if err := server.Close(); err != nil {
			t.Fatal(err)
		}
		if left := must(os.ReadDir(parent))(t); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestExistingServerIsLeftAsItWas(t *testing.T) {
	theirs := must(pgtest.Server(t).NewDatabase(t.Context()))(t)
	const state = "select (select count(*) from pg_database) || ' ' || (select count(*) from pg_class)"
	before := query(t, theirs.URL, state)

	server := must(postgres.Start(t.Context(), postgres.Options{Source: theirs.URL + "&dbname=" + theirs.Name}))(t)
	db := must(server.NewDatabase(t.Context()))(t)
	if got := query(t, db.URL, "create table t(); select current_database()"); got != db.Name || got == theirs.Name {
		t.Errorf("connected to %s, want %s", got, db.Name)
	}
	if server.Restart(t.Context()) == nil {
		t.Error("restarted a server that is not ours")
	}
	if err := db.Drop(t.Context()); err != nil {
		t.Fatal(err)
	}
	server.Close()
	if after := query(t, theirs.URL, state); after != before {
		t.Errorf("databases and tables: %s before, %s after", before, after)
	}
}

func TestErrorsHideThePassword(t *testing.T) {
	nowhere := "host=" + t.TempDir()
	for _, source := range []string{
		"postgres://me:hunter2@/db?" + nowhere,
		"postgres:///db?password=hunter2&" + nowhere,
		"postgres:///db?password=hunter2&connect_timeout=soon&" + nowhere,
		"postgres://me:hunter2%zz@/db?" + nowhere,
		"password=hunter2 " + nowhere,
	} {
		_, err := postgres.Start(t.Context(), postgres.Options{Source: source})
		if err == nil || strings.Contains(err.Error()+postgres.Redact(source), "hunter2") {
			t.Errorf("%s: error %v, redacted %s", source, err, postgres.Redact(source))
		}
	}
	// These parse, with a half of the password for a port, a path or an option. No connection may be tried.
	for _, password := range []string{"/hunter2", "42/hunter2", "42?hunter2", "42#hunter2", "42?a=hunter2", "a@b/hunter2", "hunter2/b"} {
		source := "postgres://me:" + password + "@localhost/db"
		if err := postgres.CheckSource(source); err == nil || !strings.Contains(err.Error(), "%2F") || strings.Contains(err.Error()+postgres.Redact(source), "hunter2") {
			t.Errorf("%s: error %v, redacted %s", source, err, postgres.Redact(source))
		}
	}
	for _, source := range []string{"postgres://me:a%2Fb@localhost/db", "postgres://me:a@b@localhost", "postgres://localhost:5432/db?user=me@corp&password="} {
		if err := postgres.CheckSource(source); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
}
