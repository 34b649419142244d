package runner

import (
	"context"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
)

// WithDatabase runs body with the PostgreSQL server that the run's options choose.
func (s *Session) WithDatabase(ctx context.Context, body func(*postgres.Server) error) error {
	dir, err := s.Work.TempDir("postgres")
	if err != nil {
		return err
	}
	server, err := postgres.Start(ctx, postgres.Options{Source: s.Options.Database, Dir: dir})
	if err != nil {
		return Host.Own(err)
	}
	defer func() {
		if err := server.Close(); err != nil {
			s.Notef("Stopping PostgreSQL met trouble: %v", err)
		}
	}()
	return body(server)
}
