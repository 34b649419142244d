package handover

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzAnAcceptedRecordStaysInItsWorkDirectory(f *testing.F) {
	sandbox := `{"allocation":{"state_dir":"/w/s/a","snapshot_dir":"/w/s/b","workspace_dir":"/w/s/c"},"challenge":{"wire_version":1,"plan":{"pages":256}}}`
	valid := `{"format_version":1,"work_id":"a","work_dir":"/w","home":"/w/h","sandboxes":{"booted":` + sandbox + `,"restored":` + sandbox + `}}`
	if _, err := parse([]byte(valid)); err != nil {
		f.Fatal(err)
	}
	for _, path := range []string{"/w/s/c", "/w/c", "/w/s/../../etc/c", "/etc/s/c", ""} {
		f.Add(strings.Replace(valid, "/w/s/c", path, 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		rec, err := parse([]byte(text))
		if err != nil {
			return
		}
		for _, b := range rec.Sandboxes {
			if removed := filepath.Dir(b.Allocation.WorkspaceDir); !strings.HasPrefix(removed, rec.WorkDir+"/") {
				t.Errorf("it would remove %s", removed)
			}
		}
	})
}
