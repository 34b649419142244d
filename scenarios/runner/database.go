package runner

import (
	"context"

	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
)

// WithDatabase runs body with the PostgreSQL server that the run's options choose.
func (s *Session) WithDatabase(ctx context.Context, body func(*postgres.Server) error) error {
	server, stop, err := s.StartDatabase(ctx, postgres.Options{})
	if err != nil {
		return err
	}
	defer stop()
	return body(server)
}

// StartDatabase is WithDatabase for a caller that stops the server itself. It fills in opts.Source.
func (s *Session) StartDatabase(ctx context.Context, opts postgres.Options) (server *postgres.Server, stop func(), err error) {
	opts.Source = s.Options.Database
	if server, err = s.Work.Postgres(ctx, opts); err != nil {
		return nil, nil, Host.Own(err)
	}
	unwatch := s.DependOn(server.Err)
	return server, func() {
		unwatch()
		if err := server.Close(); err != nil {
			s.Notef("Stopping PostgreSQL met trouble: %v", err)
		}
	}, nil
}
