// Package pgtest gives tests a private PostgreSQL server, in the test's temporary directory.
package pgtest

import (
	"path/filepath"
	"testing"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
)

// Server starts a server that ends with the test.
func Server(t testing.TB) *postgres.Server {
	t.Helper()
	server, err := postgres.Start(t.Context(), postgres.Options{Dir: filepath.Join(t.TempDir(), "postgres")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

// URL returns the address of an empty database on a new server.
func URL(t testing.TB) string {
	t.Helper()
	db, err := Server(t).NewDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return db.URL
}
