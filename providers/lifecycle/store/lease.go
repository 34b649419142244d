package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrLeaseHeld says that another server is running on the database.
var ErrLeaseHeld = errors.New("another server holds the lease on this database; stop it first")

// Keys of advisory locks, which are local to a database.
const (
	leaseLock    = 0x77616b65
	capacityLock = leaseLock + 1
)

// Lease is a session's lock. It keeps a second server from starting, and ends with its holder, so
// that no restart waits for a timer. Safety does not rest on it: that is the Epoch's job.
type Lease struct{ conn *pgx.Conn }

// Acquire takes the lease. It waits briefly, because the session of a killed server outlives it by a moment.
func (s *Store) Acquire(ctx context.Context) (*Lease, error) {
	conn, err := pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig)
	if err != nil {
		return nil, err
	}
	lease := &Lease{conn: conn}
	if _, err = conn.Exec(ctx, fmt.Sprintf(`SET lock_timeout = '3s'; SET idle_session_timeout = 0; SELECT pg_advisory_lock(%d)`, leaseLock)); err != nil {
		lease.Release()
		const lockNotAvailable = "55P03"
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == lockNotAvailable {
			return nil, ErrLeaseHeld
		}
		return nil, err
	}
	// Connections from before a restart of PostgreSQL would each fail one request.
	s.pool.Reset()
	return lease, nil
}

// Wait returns when the session is lost or ctx ends.
func (l *Lease) Wait(ctx context.Context) error {
	_, err := l.conn.WaitForNotification(ctx)
	return err
}

// Release gives the lease up.
func (l *Lease) Release() { _ = l.conn.Close(context.Background()) }

// Fence starts a new epoch. Once it returns, no write of an earlier one can commit.
func (s *Store) Fence(ctx context.Context) (Epoch, error) {
	return one(ctx, s, pgx.RowTo[Epoch], `UPDATE deployment SET epoch = epoch + 1 RETURNING epoch`)
}

// Holds returns ErrFenced unless epoch is the latest.
func (s *Store) Holds(ctx context.Context, epoch Epoch) error { return s.send(ctx, fenced(epoch)) }

// Deployment reads the deployment.
func (s *Store) Deployment(ctx context.Context) (Deployment, error) {
	return one(ctx, s, pgx.RowToStructByPos[Deployment], `SELECT provider, installation, maintenance FROM deployment`)
}

// SetDeployment writes the deployment.
func (s *Store) SetDeployment(ctx context.Context, epoch Epoch, d Deployment) error {
	b := new(pgx.Batch)
	b.Queue(`WITH changed AS (UPDATE deployment SET provider = $2, installation = $3, maintenance = $4 WHERE epoch = $1 RETURNING 1)
		SELECT require(EXISTS (SELECT FROM changed), $5)`, epoch, d.Provider, d.Installation, d.Maintenance, ErrFenced)
	return s.send(ctx, b)
}

// Use is what a database shows of the server that uses it.
type Use struct {
	Epoch  Epoch
	Leased bool
	// Workspace is one sandbox's, if there is any.
	Workspace string
}

// Inspect only reads, and reads every version of the schema.
func Inspect(ctx context.Context, url string) (Use, error) {
	s, err := Open(ctx, url)
	if err != nil {
		return Use{}, err
	}
	defer s.Close()
	use, err := one(ctx, s, pgx.RowToStructByPos[Use], `SELECT epoch,
		EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND locktype = 'advisory' AND objid = $1),
		coalesce((SELECT record->>'workspace' FROM sandboxes LIMIT 1), '') FROM deployment`, uint32(leaseLock))
	const undefinedTable = "42P01"
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == undefinedTable {
		return Use{}, nil
	}
	return use, err
}
