package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

func (r savedRun) verdicts() map[string]reports.Verdict {
	verdicts := map[string]reports.Verdict{}
	for _, c := range r.Checks() {
		verdicts[c.Name] = c.Verdict
	}
	return verdicts
}

func TestThreeShardsMergeToTheWholeRun(t *testing.T) {
	t.Parallel()
	qualify := func(more ...string) savedRun {
		return runAndLoad(t, 0, append([]string{
			"qualify", "--target", "gvisor", "--set", "challenge=4MiB", "--set", "budgets.create.p50=10m", "--max-samples", "5",
			"--scenario", "ram-challenge,snapshot-cycles,budgets", "--cycles", "1",
		}, more...)...)
	}
	whole, first, second, third := qualify(), qualify("--shard", "1/3").dir, qualify("--shard", "2/3").dir, qualify("--shard", "3/3").dir
	merged := runAndLoad(t, 0, "report", "merge", third, first, filepath.Join(second, reports.FileName))
	if !maps.Equal(merged.verdicts(), whole.verdicts()) {
		t.Errorf("merged:\n%s\nwhole:\n%s", merged.stdout, whole.stdout)
	}
	if partial := runAndLoad(t, 3, "report", "merge", first, third); !strings.Contains(partial.stdout, "shard 2 of 3 is missing") {
		t.Error(partial.stdout)
	}
	other := qualify("--shard", "2/3", "--set", "challenge=5MiB").dir
	if said := testkit.Run(t, 2, "report", "merge", "--out", t.TempDir(), first, other, third).Stderr; !strings.Contains(said, "challenge: 4MiB -> 5MiB") {
		t.Error(said)
	}
	if said := testkit.Run(t, 0, "report", "history", whole.dir, merged.dir).Stdout; !strings.Contains(said, whole.Environment.Host.Name) {
		t.Error(said)
	}
}

func TestRenderWorksFromTheRecordAlone(t *testing.T) {
	t.Parallel()
	kept, out := filepath.Join(testkit.Root(t), "reports/testdata/format-1.json"), filepath.Join(t.TempDir(), "new")
	testkit.Run(t, 0, "report", "render", kept, "--out", out)
	for _, f := range reports.Formats {
		written, err := os.ReadFile(filepath.Join(out, f.File))
		if printed := testkit.Run(t, 0, "report", "render", kept, "--format", f.Name).Stdout; err != nil || printed == "" || printed != string(written) {
			t.Errorf("%s: what is printed differs from what is written (%v)", f.Name, err)
		}
	}
	for _, bad := range [][]string{{"render", kept, "--format", "pdf"}, {"render", out}, {"history", out}, {"merge", "--out", out, kept}, {"show"}} {
		testkit.Run(t, 2, append([]string{"report"}, bad...)...)
	}
}
