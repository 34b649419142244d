package microsandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
)

// No msb 0.8 is at hand, so this runs against a stand-in that follows its source.
func TestSnapshotsOfARuntimeThatNamesThemByGroup(t *testing.T) {
	standIn, err := filepath.Abs("testdata/msb-0.8")
	if err != nil {
		t.Fatal(err)
	}
	for _, integrity := range []bool{true, false} {
		backend, ref, _ := scripted(t, `exec '`+standIn+`' "$@"`)
		backend.config.Integrity, backend.config.Restore = integrity, providers.RestoreForked
		ref.Allocation.WorkspaceDir = t.TempDir()
		described, describeErr := backend.Describe(t.Context())
		snap, err := backend.Capture(t.Context(), ref, "new")
		snap.ID = "new"
		err = errors.Join(describeErr, err, backend.Check(t.Context(), ref, snap), backend.Restore(t.Context(), ref, snap))
		if err != nil || !described.Capabilities.Suspension {
			t.Fatalf("integrity %v: %+v, %v", integrity, described, err)
		}
		calls, _ := os.ReadFile(filepath.Join(backend.home.Dir, "calls"))
		if strings.Count(string(calls), "--help") != 3 || !strings.HasSuffix(string(calls), " --cow-mem\n") {
			t.Errorf("it must be asked once, and restore in its own words:\n%s", calls)
		}

		if err := os.WriteFile(filepath.Join(snap.Paths[0], "damaged"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := backend.Check(t.Context(), ref, snap); !errors.Is(err, providers.ErrCheckpointUnusable) {
			t.Errorf("a damaged snapshot: %v", err)
		}
		err = backend.DeleteSnapshot(t.Context(), ref, "new")
		if _, missing := os.Stat(filepath.Join(backend.home.Dir, "removed")); err != nil || missing != nil {
			t.Errorf("the runtime did not remove it: %v, %v", err, missing)
		}
	}
}

func TestAFailureHasItsOwner(t *testing.T) {
	for script, want := range map[string]providers.Owner{
		`echo "error: unexpected argument '--no-net' found" >&2; exit 2`: providers.OwnerWakeproof,
		`[ "$1" != load ]`: providers.OwnerWakeproof,
		`[ "$1" = load ]`:  providers.OwnerRuntime,
		failing("io error: No space left on device (os error 28)"):   providers.OwnerHost,
		failing("catalog ancestor / permits path substitution; use"): providers.OwnerHost,
	} {
		backend, ref, _ := scripted(t, script)
		ref.Allocation.WorkspaceDir = t.TempDir()
		if err := backend.Boot(t.Context(), ref); providers.OwnerOf(err) != want {
			t.Errorf("%s: the owner of %v is %q, want %s", script, err, providers.OwnerOf(err), want)
		}
	}
}
