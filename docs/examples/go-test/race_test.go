package myruntime

import (
	"context"
	"fmt"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/gotest"
	"github.com/wakeproof/wakeproof/scenarios/race/overlap"
)

var races = gotest.RaceOptions{
	Target:     "../own-helper/target.yaml",
	Actions:    map[string]overlap.Func{"write": write},
	Invariants: map[string]overlap.Func{"written-stays": writtenStays},
}

func TestRaces(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
	gotest.Race(t, races)
}

func TestSavedSchedules(t *testing.T) { gotest.Replay(t, races) }

// write puts a number into the guest's memory, perhaps while a suspend is held half-way.
func write(ctx context.Context, s *overlap.Sandbox) error {
	number := fmt.Sprint(s.Rand.Int())
	delete(s.Notes, "number") // If the command fails, it may still have had its effect.
	result, err := s.Exec(ctx, providers.Command{Argv: []string{"sh", "-c", "printf " + number + " >/dev/number"}})
	if err == nil && result.ExitCode == 0 {
		s.Notes["number"] = number
	}
	return err
}

func writtenStays(ctx context.Context, s *overlap.Sandbox) error {
	want, written := s.Notes["number"]
	if !written {
		return nil
	}
	result, err := s.Exec(ctx, providers.Command{Argv: []string{"cat", "/dev/number"}})
	if err == nil && string(result.Stdout) != want {
		return fmt.Errorf("the guest has %q, and was given %q", result.Stdout, want)
	}
	return err
}
