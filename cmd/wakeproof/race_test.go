package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/faults/crash"
	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/scenarios/race"
)

func runRace(t *testing.T, exit int, says string, args ...string) {
	t.Helper()
	got := testkit.Run(t, exit, append([]string{"race", "--work-dir", t.TempDir(), "--out", t.TempDir()}, args...)...)
	if !strings.Contains(got.Stdout+got.Stderr, says) {
		t.Errorf("race %v did not say %q:\n%s\n%s", args, says, got.Stdout, got.Stderr)
	}
}

func TestRaceFindsAPlantAndReplaysIt(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	schedule := filepath.Join(out, "schedule.json")
	runRace(t, 1, "invariant 8", "--plant", "suspend-with-pending-input", "--seed", "1", "--schedules", "1000", "--out", out)
	runRace(t, 1, "100 of 100 runs failed", "--replay", schedule, "--repeat", "100")
	runRace(t, 0, "0 of 1 runs failed", "--replay", schedule, "--plant", "")
	runRace(t, 0, "resume:ok=", "--seed", "1", "--schedules", "10")
}

func TestRaceReplaysOnARealBackend(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "schedule.json")
	if err := race.Crash(race.Resume, race.Point{Step: "helper:resume:restore"}, crash.KillBoth).Save(path); err != nil {
		t.Fatal(err)
	}
	runRace(t, 3, "replay it with --target", "--replay", path)
	runRace(t, 3, "0 of 1 runs failed", "--replay", path, "--target", "gvisor")
	runRace(t, 1, "2 of 2 runs failed", "--replay", path, "--target", "gvisor", "--plant", "stale-credential-accepted", "--repeat", "2")
}

func TestRaceRefusesBadUsage(t *testing.T) {
	t.Parallel()
	runRace(t, 2, "there are: admission-left-open", "--plant", "cactus")
	runRace(t, 2, "--repeat needs --replay", "--repeat", "2")
	runRace(t, 2, "must be positive", "--duration", "0")
	runRace(t, 2, "cannot go with --target", "--plant", "late-attempt-admitted", "--target", "gvisor")
	runRace(t, 2, "except to --replay", "--plant", "stale-credential-accepted", "--target", "gvisor")
	runRace(t, 2, "need --target", "--stand-in")
	runRace(t, 2, "needs its --target", "--replay", testkit.WriteFile(t, "schedule.json", `{"format_version":2,"moves":[{"do":"settle"}]}`))
	runRace(t, 2, "format_version 7", "--replay", testkit.WriteFile(t, "schedule.json", `{"format_version":7}`))
}
