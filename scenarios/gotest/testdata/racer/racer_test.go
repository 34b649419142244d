package racer

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeproof/wakeproof/scenarios/gotest"
	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
)

// options have an invariant that the action breaks, until it is cured.
func options() gotest.RaceOptions {
	mark := func(s *overlap.Sandbox) string { return filepath.Join(s.Allocation.WorkspaceDir, "mark") }
	return gotest.RaceOptions{
		Target: os.Getenv("TARGET"), Set: []string{"helper=" + os.Getenv("HELPER")}, StandIn: true, Schedules: os.Getenv("SCHEDULES"),
		Actions: map[string]overlap.Func{"mark": func(_ context.Context, s *overlap.Sandbox) error {
			if os.Getenv("CURED") != "" {
				return overlap.ErrSkip
			}
			return os.WriteFile(mark(s), nil, 0o600)
		}},
		Invariants: map[string]overlap.Func{"unmarked": func(_ context.Context, s *overlap.Sandbox) error {
			if _, err := os.Stat(mark(s)); err == nil {
				return errors.New("the workspace has a mark")
			}
			return nil
		}},
	}
}

func TestRace(t *testing.T)   { gotest.Race(t, options()) }
func TestReplay(t *testing.T) { gotest.Replay(t, options()) }
