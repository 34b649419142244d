package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// namePrefix starts the name of every database that NewDatabase makes.
const namePrefix = "wakeproof_"

// patience keeps a server that cannot be reached from holding up a run.
const patience = 30 * time.Second

// note writes a file that has the database's name, and holds the server's URL without its password.
func (d *Database) note() error {
	if d.server.ledger == "" {
		return nil
	}
	if err := os.MkdirAll(d.server.ledger, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(d.server.ledger, d.Name), []byte(Redact(d.server.admin.String())), 0o600, renameio.WithTempDir(d.server.ledger))
}

func (d *Database) forget() error {
	if d.server.ledger == "" {
		return nil
	}
	if err := os.Remove(filepath.Join(d.server.ledger, d.Name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// DropNoted drops the databases that an Options.Ledger still lists. It takes the password from a
// source that names the same server and user, and sends it to no other. Without one, PGPASSWORD and
// ~/.pgpass apply as usual.
func DropNoted(ctx context.Context, ledger string, sources ...string) error {
	entries, err := os.ReadDir(ledger)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix) {
			err = errors.Join(err, dropNoted(ctx, ledger, entry.Name(), sources))
		}
	}
	return err
}

func dropNoted(ctx context.Context, ledger, name string, sources []string) error {
	noted, err := os.ReadFile(filepath.Join(ledger, name))
	if err != nil {
		return err
	}
	source := string(noted)
	for _, given := range sources {
		if Redact(given) == string(noted) {
			source = given
		}
	}
	address, err := parseSource(source)
	if err != nil || address == nil {
		return fmt.Errorf("the note of the database %s names no server", name)
	}
	if err := (&Server{admin: *address, ledger: ledger}).database(name).Drop(ctx); err != nil {
		return fmt.Errorf("the database %s is still on %s (if that needs a password, put the whole URL in %s): %w", name, noted, SourceVariable, err)
	}
	return nil
}
