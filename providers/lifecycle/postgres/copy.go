package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// External reports whether someone else runs the server.
func (s *Server) External() bool { return s.own == nil }

// CopyDatabase creates a database with the content of another, which nobody may be connected to.
func (s *Server) CopyDatabase(ctx context.Context, original string) (*Database, error) {
	db := s.database("wakeproof_" + strings.ToLower(rand.Text()))
	if err := execute(ctx, s.admin, "create database "+db.Name+" template "+pgx.Identifier{original}.Sanitize()); err != nil {
		return nil, fmt.Errorf("copying the database %s: %w", original, err)
	}
	return db, nil
}
