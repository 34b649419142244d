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
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
)

const (
	recordName    = "deployment.json"
	recordVersion = 1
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
}

// Deployment is the data directory of `wakeproof serve`, locked and with its database running.
type Deployment struct {
	dir    string
	lock   *flock.Flock
	record record
	server *postgres.Server
	url    string
}

// Open makes the directory and its database if they are new. An empty source is the one
// that was used last.
func Open(ctx context.Context, dir, source string) (*Deployment, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	d := &Deployment{dir: dir, lock: flock.New(filepath.Join(dir, "serve.lock"))}
	if locked, err := d.lock.TryLock(); err != nil || !locked {
		return nil, cmp.Or(err, fmt.Errorf("another server is using %s", dir))
	}
	if err := d.open(ctx, source); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Deployment) open(ctx context.Context, source string) (err error) {
	if err := d.load(); err != nil {
		return err
	}
	source = cmp.Or(source, d.record.Server, postgres.Private)
	d.server, err = postgres.Start(ctx, postgres.Options{Source: source, Dir: filepath.Join(d.dir, "postgres"), Durable: true})
	if err != nil {
		return err
	}
	var db *postgres.Database
	if d.record.Database == "" {
		db, err = d.server.NewDatabase(ctx)
	} else if db, err = d.server.Database(ctx, d.record.Database); err != nil {
		err = fmt.Errorf("%s keeps its state in the database %s, last seen on the server %q: %w", d.dir, d.record.Database, d.record.Server, err)
	}
	if err != nil {
		return err
	}
	d.url, d.record.Server, d.record.Database = db.URL, postgres.Redact(source), db.Name
	return d.save()
}

func (d *Deployment) load() error {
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
	case d.record.FormatVersion != recordVersion:
		return fmt.Errorf("%s has format_version %d, and this program reads %d", path, d.record.FormatVersion, recordVersion)
	case d.record.Database == "":
		return fmt.Errorf("%s names no database", path)
	}
	return nil
}

func (d *Deployment) save() error {
	data, err := json.MarshalIndent(d.record, "", "  ")
	if err != nil {
		return err
	}
	return helper.Disk{}.Write(filepath.Join(d.dir, recordName), append(data, '\n'))
}

// Installation is the one that was served last.
func (d *Deployment) Installation() providers.InstallationID { return d.record.Installation }

// Close stops the database server, if it is ours. Guests run on.
func (d *Deployment) Close() error {
	defer d.lock.Close()
	if d.server == nil {
		return nil
	}
	return d.server.Close()
}
