package store

import (
	"context"
	"time"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// Change is one transaction on one sandbox.
type Change struct {
	// Name says what changes, for hooks and logs.
	Name string
	// Sandbox is the new record. The stored one must have the revision before it; 1 creates it.
	Sandbox Sandbox
	// Remove deletes the sandbox with its Turns and events.
	Remove bool
	// Capacity, if positive, refuses a change that leaves more allocations than this.
	Capacity int

	Events []api.Event
	Accept *Turn
	Update []api.Turn
}

// Commit takes the sandbox's row lock, checks the epoch and the revision, and makes the change.
func (s *Store) Commit(ctx context.Context, epoch Epoch, c Change) error {
	sb, b := c.Sandbox, fenced(epoch)
	if c.Capacity > 0 {
		b.Queue(`SELECT pg_advisory_xact_lock($1)`, capacityLock)
		b.Queue(`SELECT require(count(*) < $1, $2) FROM sandboxes WHERE allocated`, c.Capacity, ErrFull)
	}
	var evictable *time.Time
	if sb.Evictable() {
		evictable = &sb.RetainedUntil
	}
	row := []any{sb.ID, sb.Revision, sb.Phase, sb.Allocation != nil, sb.Waiting(), evictable, sb}
	switch {
	case c.Remove:
		b.Queue(`WITH changed AS (DELETE FROM sandboxes WHERE id = $1 AND revision = $2::bigint - 1 RETURNING 1)
			SELECT require(EXISTS (SELECT FROM changed), $3)`, sb.ID, sb.Revision, ErrStale)
		return s.send(ctx, b)
	case sb.Revision == 1:
		b.Queue(`SELECT require(NOT maintenance, $1) FROM deployment`, ErrMaintenance)
		b.Queue(`INSERT INTO sandboxes (id, revision, phase, allocated, waiting, evictable, record, name, key)
			VALUES ($1, $2, $3, $4, $5, $6, $7, nullif($8, ''), nullif($9, ''))`, append(row, sb.Name, sb.Key)...)
	default:
		b.Queue(`WITH changed AS (
				UPDATE sandboxes SET revision = $2, phase = $3, allocated = $4, waiting = $5, evictable = $6, record = $7
				WHERE id = $1 AND revision = $2::bigint - 1 RETURNING 1)
			SELECT require(EXISTS (SELECT FROM changed), $8)`, append(row, ErrStale)...)
	}
	if len(c.Events) > 0 {
		b.Queue(`INSERT INTO events (sandbox, revision, events) VALUES ($1, $2, $3)`, sb.ID, sb.Revision, c.Events)
	}
	if t := c.Accept; t != nil {
		b.Queue(`INSERT INTO turns (sandbox, seq, id, key, kind, digest, data, turn) VALUES ($1, $2, $3, nullif($4, ''), $5, $6, $7, $8)`,
			sb.ID, t.Seq, t.ID, t.Key, t.Kind, t.Digest, t.Data, t.Turn)
	}
	for _, t := range c.Update {
		b.Queue(`UPDATE turns SET turn = $3, data = CASE WHEN $4 THEN NULL ELSE data END WHERE sandbox = $1 AND seq = $2`,
			sb.ID, t.Seq, t, t.State.Terminal())
	}
	return s.send(ctx, b)
}
