package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// Sandbox reads a sandbox by its ID or name.
func (s *Store) Sandbox(ctx context.Context, id providers.SandboxID) (Sandbox, error) {
	return one(ctx, s, pgx.RowTo[Sandbox], `SELECT record FROM sandboxes WHERE id = $1 UNION ALL SELECT record FROM sandboxes WHERE name = $1 LIMIT 1`, id)
}

// SandboxByKey reads the sandbox that was created under a key.
func (s *Store) SandboxByKey(ctx context.Context, key string) (Sandbox, error) {
	return one(ctx, s, pgx.RowTo[Sandbox], `SELECT record FROM sandboxes WHERE key = $1`, key)
}

// Sandboxes reads a page of sandboxes, by ID.
func (s *Store) Sandboxes(ctx context.Context, after providers.SandboxID) ([]Sandbox, error) {
	return many(ctx, s, pgx.RowTo[Sandbox], `SELECT record FROM sandboxes WHERE id > $1 ORDER BY id LIMIT $2`, after, api.PageSize)
}

// Evictable reads a page of the sandboxes that capacity pressure may consider, longest suspended first.
func (s *Store) Evictable(ctx context.Context) ([]Sandbox, error) {
	return many(ctx, s, pgx.RowTo[Sandbox], `SELECT record FROM sandboxes WHERE evictable IS NOT NULL ORDER BY evictable, id LIMIT $1`, api.PageSize)
}

// Waiting lists the sandboxes that await an allocation.
func (s *Store) Waiting(ctx context.Context) ([]providers.SandboxID, error) {
	return many(ctx, s, pgx.RowTo[providers.SandboxID], `SELECT id FROM sandboxes WHERE waiting ORDER BY id`)
}

// Demand counts the allocations that would exist once every release and allocation under way is done.
func (s *Store) Demand(ctx context.Context) (int, error) {
	return one(ctx, s, pgx.RowTo[int], `SELECT count(*) FROM sandboxes WHERE waiting OR allocated AND phase NOT IN ($1, $2)`,
		api.PhaseReleasing, api.PhaseDeleting)
}

// Events reads a page of a sandbox's log. The events of one revision are never split.
func (s *Store) Events(ctx context.Context, id providers.SandboxID, after int64) ([]api.Event, error) {
	events, err := many(ctx, s, pgx.RowTo[[]api.Event],
		`SELECT events FROM events WHERE sandbox = $1 AND revision > $2 ORDER BY revision LIMIT $3`, id, after, api.PageSize)
	return slices.Concat(events...), err
}

// Turn reads a Turn, with its data, by its place in the order.
func (s *Store) Turn(ctx context.Context, id providers.SandboxID, seq int64) (Turn, error) {
	return one(ctx, s, scanTurn, `SELECT turn, digest, data FROM turns WHERE sandbox = $1 AND seq = $2`, id, seq)
}

// TurnByKey reads the Turn that was accepted under a key.
func (s *Store) TurnByKey(ctx context.Context, id providers.SandboxID, key string) (Turn, error) {
	return one(ctx, s, scanTurn, `SELECT turn, digest, NULL::bytea FROM turns WHERE sandbox = $1 AND key = $2`, id, key)
}

// TurnByID reads a Turn.
func (s *Store) TurnByID(ctx context.Context, id providers.SandboxID, turn api.TurnID) (api.Turn, error) {
	return one(ctx, s, pgx.RowTo[api.Turn], `SELECT turn FROM turns WHERE sandbox = $1 AND id = $2`, id, turn)
}

// Queue reads every Turn after a place in the order.
func (s *Store) Queue(ctx context.Context, id providers.SandboxID, after int64) ([]api.Turn, error) {
	return many(ctx, s, pgx.RowTo[api.Turn], `SELECT turn FROM turns WHERE sandbox = $1 AND seq > $2 ORDER BY seq`, id, after)
}

// History reads a page of commands. A page ends early once it holds much output.
func (s *Store) History(ctx context.Context, id providers.SandboxID, after int64) ([]api.Turn, error) {
	const pageBytes = 4 << 20
	return many(ctx, s, pgx.RowTo[api.Turn], `SELECT turn FROM (
			SELECT turn, seq, sum(pg_column_size(turn)) OVER (ORDER BY seq) - pg_column_size(turn) AS earlier
			FROM turns WHERE sandbox = $1 AND seq > $2 AND kind = $3 ORDER BY seq LIMIT $4
		) page WHERE earlier < $5 ORDER BY seq`, id, after, api.KindCommand, api.PageSize, pageBytes)
}

func scanTurn(row pgx.CollectableRow) (t Turn, err error) {
	err = row.Scan(&t.Turn, &t.Digest, &t.Data)
	return t, err
}
