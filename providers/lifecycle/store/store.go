package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

// Refusal is why a transaction changed nothing. After any other error, it may have committed.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// The refusals.
const (
	ErrNotFound    Refusal = "there is no such record"
	ErrStale       Refusal = "the sandbox has changed since it was read"
	ErrFenced      Refusal = "another server has taken the lease"
	ErrTaken       Refusal = "the name or key is taken"
	ErrFull        Refusal = "all allocations are in use"
	ErrMaintenance Refusal = "maintenance is on"
)

// Store is one control plane database.
type Store struct{ pool *pgxpool.Pool }

//go:embed migrations/*.sql
var migrations embed.FS

// Open prepares connections to a database, and makes none yet.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the database URL cannot be parsed") // The parser's own error can quote a password.
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return &Store{pool: pool}, err
}

// Close ends all connections.
func (s *Store) Close() { s.pool.Close() }

// Migrate brings the schema up to date. The caller holds the lease.
func (s *Store) Migrate(ctx context.Context) error {
	db := stdlib.OpenDBFromPool(s.pool)
	defer db.Close()
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithTableName("wakeproof_migrations"))
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("reading the schema's version: %w", err)
	}
	if stored > known {
		return fmt.Errorf("the database has schema version %d, and this program knows up to %d", stored, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// Reset forgets everything, for a caller that runs many short lives on a database of its own.
func (s *Store) Reset(ctx context.Context, vacuum bool) error {
	_, err := s.pool.Exec(ctx, `DELETE FROM sandboxes;
		UPDATE deployment SET epoch = 0, provider = '', installation = '', maintenance = false`)
	if err == nil && vacuum {
		_, err = s.pool.Exec(ctx, `VACUUM (TRUNCATE false) deployment, sandboxes, turns, events`)
	}
	return err
}

// fenced begins a transaction that fails unless epoch is the latest. Fence waits for it to end.
func fenced(epoch Epoch) *pgx.Batch {
	b := new(pgx.Batch)
	b.Queue(`SELECT require((SELECT epoch FROM deployment FOR SHARE) = $1, $2)`, epoch, ErrFenced)
	return b
}

func (s *Store) send(ctx context.Context, b *pgx.Batch) error {
	// A commit that is cancelled could still land, after its caller has looked for it.
	return refusal(s.pool.SendBatch(context.WithoutCancel(ctx), b).Close())
}

func refusal(err error) error {
	const required, uniqueViolation = "WP001", "23505"
	e, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case ok && e.Code == required:
		return Refusal(e.Message)
	case ok && e.Code == uniqueViolation:
		return ErrTaken
	case errors.Is(err, pgx.ErrNoRows):
		return ErrNotFound
	}
	return err
}

func one[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], sql string, args ...any) (T, error) {
	rows, _ := s.pool.Query(ctx, sql, args...)
	value, err := pgx.CollectOneRow(rows, scan)
	return value, refusal(err)
}

func many[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, _ := s.pool.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, scan)
}
