// Package deployment is the data directory of `wakeproof serve`, and the control plane that runs on it.
// It touches that directory, its database, and what the target needs to be started.
package deployment

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

const (
	recordName = "deployment.json"
	lockName   = "serve.lock"
	// Version 1 had no images, no stamp, and none of the record's optional fields.
	recordVersion = 2
)

// Socket is where the control plane of a data directory listens.
func Socket(dataDir string) string { return filepath.Join(dataDir, "api.sock") }

// record is what a data directory remembers, so that a restart needs no flags to find its state.
type record struct {
	FormatVersion int `json:"format_version"`
	// Server is a postgres.Options.Source, without a password.
	Server       string                   `json:"server"`
	Database     string                   `json:"database"`
	Installation providers.InstallationID `json:"installation"`
	// Epoch is the database's, as this directory left it.
	Epoch store.Epoch `json:"epoch,omitempty"`
	// Copy sets the names of a copy's guests apart from the original's.
	Copy string `json:"copy,omitempty"`
	// Detaching lasts until the sandboxes of a copy have let go of all that is the original's.
	Detaching bool `json:"detaching,omitempty"`
}

// deployment is a data directory, locked and with its database running.
type deployment struct {
	dir    string
	log    *slog.Logger
	lock   *flock.Flock
	record record
	images images
	server *postgres.Server
	db     *postgres.Database
}

// open makes the directory and its database if they are new. An empty source is the one that was used last.
func (d *deployment) open(ctx context.Context, source string) (err error) {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	d.lock = flock.New(filepath.Join(d.dir, lockName))
	if locked, err := d.lock.TryLock(); err != nil || !locked {
		return cmp.Or(err, fmt.Errorf("another server is using %s", d.dir))
	}
	if err := d.load(); err != nil {
		return err
	}
	origin, err := d.origin()
	if err == nil && origin.copied {
		err = d.checkUnshared()
	}
	if err != nil {
		return err
	}
	source = cmp.Or(source, d.record.Server, postgres.Private)
	d.server, err = postgres.Start(ctx, postgres.Options{Source: source, Dir: filepath.Join(d.dir, "postgres"), Durable: true})
	if err != nil {
		return err
	}
	if d.record.Database == "" {
		d.db, err = d.server.NewDatabase(ctx)
	} else if d.db, err = d.server.Database(ctx, d.record.Database); err != nil {
		err = fmt.Errorf("%s keeps its state in the database %s, last seen on the server %q: %w", d.dir, d.record.Database, d.record.Server, err)
	}
	if err != nil {
		return err
	}
	d.record.Server, d.record.Database = postgres.Redact(source), d.db.Name
	return d.claim(ctx, origin)
}

func (d *deployment) load() error {
	path := filepath.Join(d.dir, recordName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		d.record = record{FormatVersion: recordVersion, Installation: providers.InstallationID("wp-" + providers.NewID())}
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, &d.record)
	}
	switch {
	case err != nil:
		return fmt.Errorf("reading %s: %w", path, err)
	case d.record.FormatVersion < 1 || d.record.FormatVersion > recordVersion:
		return fmt.Errorf("%s has format_version %d, and this program reads up to %d", path, d.record.FormatVersion, recordVersion)
	case d.record.Database == "":
		return fmt.Errorf("%s names no database", path)
	}
	return nil
}

func (d *deployment) save() error {
	d.record.FormatVersion = recordVersion
	data, err := json.MarshalIndent(d.record, "", "  ")
	if err != nil {
		return err
	}
	return helper.Disk{}.Write(filepath.Join(d.dir, recordName), append(data, '\n'))
}

// marked is the installation as the provider knows it.
func (d *deployment) marked(installation providers.InstallationID) providers.InstallationID {
	if d.record.Copy == "" {
		return installation
	}
	return providers.InstallationID(fmt.Sprintf("%.50s-%s", installation, d.record.Copy))
}

// close stops the database server, if it is ours. Guests run on.
func (d *deployment) close() error {
	if d.lock != nil {
		defer d.lock.Close()
	}
	if d.server == nil {
		return nil
	}
	return d.server.Close()
}
