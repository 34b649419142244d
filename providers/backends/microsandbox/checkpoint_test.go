package microsandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// scripted returns a backend whose msb is a shell script, and a snapshot with the ID snap_1.
// The real runtime is tested in cmd/wakeproof/msbtest.
func scripted(t *testing.T, script string) (*Backend, helper.Ref, providers.Snapshot) {
	t.Helper()
	dir := t.TempDir()
	ref := helper.Ref{
		Installation: "test", Generation: 1, Allocation: providers.Allocation{ID: "a", SnapshotDir: dir, StateDir: dir},
		Spec: providers.Spec{Image: providers.Image{Digest: "d", Archive: "/image.tar", Tag: "image:1"}},
	}
	snapshot := filepath.Join(ref.SnapshotPath("s"), Group, "snap_1")
	backend, err := New(providers.Config{Home: dir, Runtime: dir + "/runtime", Firmware: "/libkrunfw.so"})
	if err := errors.Join(err, os.MkdirAll(snapshot, 0o700),
		os.WriteFile(filepath.Join(snapshot, descriptorFile), []byte(`{"snapshot_id": "snap_1"}`), 0o600),
		os.WriteFile(dir+"/runtime", []byte("#!/bin/sh\n"+script), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	return backend, ref, providers.Snapshot{ID: "s", Seal: "snap_1"}
}

func failing(message string) string {
	return `case $* in *--help) exit; esac; ` + "echo 'error: " + message + "' >&2; exit 1"
}

func TestOnlyTheSnapshotsOwnFaultMakesItUnusable(t *testing.T) {
	for script, unusable := range map[string]bool{
		failing("snapshot not found: /s/snapshot.json: No such file or directory (os error 2)"): true,
		failing("snapshot integrity check failed: digest mismatch for layer"):                   true,
		failing("snapshot integrity check failed: Too many open files (os error 24)"):           false,
		failing("snapshot integrity check failed: Permission denied (os error 13)"):             false,
		failing("database is locked"): false,
		"kill -KILL $$":               false,
		`[ "$1" != load ]`:            false,
	} {
		backend, ref, snap := scripted(t, script)
		if err := backend.Check(t.Context(), ref, snap); err == nil || errors.Is(err, providers.ErrCheckpointUnusable) != unusable {
			t.Errorf("%s: got %v, want unusable=%v", script, err, unusable)
		}
	}

	backend, ref, snap := scripted(t, "")
	if err := backend.Check(t.Context(), ref, snap); err != nil {
		t.Error(err)
	}
	for _, other := range []providers.Snapshot{{ID: "s", Seal: "snap_2"}, {ID: "gone", Seal: "snap_1"}} {
		if err := backend.Check(t.Context(), ref, other); !errors.Is(err, providers.ErrCheckpointUnusable) {
			t.Errorf("%+v: %v", other, err)
		}
	}
}

func TestAFailedLookupIsNotAbsence(t *testing.T) {
	for script, want := range map[string]providers.State{
		`echo '{"status": "Paused"}'`:   providers.StatePaused,
		`echo '{"status": "Crashed"}'`:  providers.StateAbsent,
		failing("sandbox not found: x"): providers.StateAbsent,
		failing("database is locked"):   "",
		"echo {}":                       "",
	} {
		backend, ref, _ := scripted(t, script)
		if got, err := backend.Inspect(t.Context(), ref); got.State != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", script, got.State, err, want)
		}
	}
}

func TestALongChainOfLayersIsMergedBeforeTheCapture(t *testing.T) {
	for layers, want := range map[int]string{maxLayers - 1: "pause snapshot", maxLayers: "modify pause snapshot"} {
		backend, ref, _ := scripted(t, `case $* in *--help) ;; *) echo "$1" >>calls; esac`)
		dir := backend.home.sandboxDir(ref.Name())
		err := os.MkdirAll(dir, 0o700)
		for i := range layers {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, string(rune('a'+i))+".qcow2"), nil, 0o600))
		}
		_, captureErr := backend.Capture(t.Context(), ref, "s")
		calls, _ := os.ReadFile(filepath.Join(backend.home.Dir, "calls"))
		if got := strings.Join(strings.Fields(string(calls)), " "); got != want || err != nil || captureErr != nil {
			t.Errorf("with %d layers: %q, %v, %v", layers, got, err, captureErr)
		}
	}
}
