package reports

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// split deals a run's checks out to shards on different hosts.
func split(whole *Report, count int) []*Report {
	shards := make([]*Report, count)
	for i := range shards {
		shards[i] = passing()
		s := shards[i]
		s.Scenarios, s.Notes, s.Shard = nil, whole.Notes, &Shard{i + 1, count}
		s.Environment.Host.Name, s.Environment.Components[0].Path = fmt.Sprint("runner-", i), fmt.Sprint("/opt/", i)
	}
	dealt := 0
	for s, c := range whole.Checks() {
		shards[dealt%count].Add(s.Name, *c)
		dealt++
	}
	return shards
}

func TestShardsMergeToTheWholeRun(t *testing.T) {
	for _, whole := range []*Report{passing(), failing()} {
		shards := split(whole, 3)
		slices.Reverse(shards)
		merged, err := Merge(shards)
		if err != nil {
			t.Fatal(err)
		}
		if merged.Verdict != whole.Judge() || !reflect.DeepEqual(merged.Scenarios, whole.Scenarios) || !slices.Equal(merged.Notes, whole.Notes) {
			t.Errorf("merged:\n%s\nwhole:\n%s", rendered(t, merged, "terminal"), rendered(t, whole, "terminal"))
		}
		if len(merged.Latencies) != 3 {
			t.Errorf("the timings of three hosts make %d series", len(merged.Latencies))
		}
	}
}

func TestMergeRefusesWhatIsNotOneRun(t *testing.T) {
	for want, alter := range map[string]func(*Report){
		"helper sha256":     func(r *Report) { r.Environment.Components[0].SHA256 = "ff" },
		"runtime sha256":    func(r *Report) { r.Environment.Components = r.Environment.Components[:1] },
		"setting memory":    func(r *Report) { r.Environment.Settings["memory"] = "1GiB" },
		"virtualization":    func(r *Report) { r.Environment.Virtualization = KVM },
		"profile":           func(r *Report) { r.Environment.Profile = "release" },
		"given twice":       func(r *Report) { r.Shard.Index = 1 },
		"another into 4":    func(r *Report) { r.Shard.Count = 4 },
		"is a copy":         func(r *Report) { r.Scenarios = split(passing(), 3)[0].Scenarios },
		"not plan the same": func(r *Report) { r.Deal = "another" },
		"not a shard":       func(r *Report) { r.Shard = nil },
	} {
		shards := split(passing(), 3)
		alter(shards[2])
		if _, err := Merge(shards); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMergeNeverImprovesOnItsShards(t *testing.T) {
	for name, test := range map[string]struct {
		alter func([]*Report) []*Report
		want  Verdict
	}{
		"shard 2 of 3 is missing":     {func(s []*Report) []*Report { return slices.Delete(s, 1, 2) }, Inconclusive},
		"shard 3 of 3 is missing":     {func(s []*Report) []*Report { return s[:2] }, Inconclusive},
		"shard 1 of 3 did not finish": {func(s []*Report) []*Report { s[0].Complete = false; return s }, Inconclusive},
		"a leak on one host": {func(s []*Report) []*Report {
			for i, v := range []Verdict{Pass, Fail, Pass} {
				s[i].Add("host", Check{Name: "host/clean", Verdict: v, Detail: "a leak on one host"})
			}
			return s
		}, Fail},
		"expired overnight": {func(s []*Report) []*Report {
			s[2].StartedAt = started.Add(2 * time.Hour)
			s[2].Add("s", Check{Name: "s/c", Verdict: Fail, Detail: "expired overnight", Waiver: &Waiver{Expires: started.Add(time.Hour)}})
			return s
		}, Fail},
	} {
		merged, err := Merge(test.alter(split(passing(), 3)))
		if err != nil || merged.Verdict != test.want {
			t.Fatalf("%s: got %v, %v; want %s", name, merged, err, test.want)
		}
		wantText(t, rendered(t, merged, "terminal"), name)
	}
}

func TestMergeBringsEvidenceAlongAndNothingElse(t *testing.T) {
	base := t.TempDir()
	shard, out, secret := filepath.Join(base, "shard"), filepath.Join(base, "out"), filepath.Join(base, "private", "secret")
	for _, file := range []string{filepath.Join(shard, "evidence/zeroed-block/console.log"), secret} {
		if os.MkdirAll(filepath.Dir(file), 0o700) != nil || os.WriteFile(file, []byte("x"), 0o600) != nil {
			t.Fatal("cannot write", file)
		}
	}
	r := split(failing(), 1)[0]
	r.Add("s", Check{Name: "s/outside", Verdict: Fail, Evidence: "../private"})
	if os.Symlink(secret, filepath.Join(shard, "evidence/zeroed-block/link")) != nil || r.Save(shard) != nil {
		t.Fatal("cannot write the shard")
	}
	merged, err := MergeInto(out, []string{shard})
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, rendered(t, merged, "html"), `href="./shard-1/evidence/zeroed-block"`)
	copied, _ := filepath.Glob(filepath.Join(out, "*/*/*/*"))
	if _, err := os.Stat(filepath.Join(out, "private")); err == nil || len(copied) != 1 || filepath.Base(copied[0]) != "console.log" {
		t.Errorf("copied %v; looking for the private folder: %v", copied, err)
	}
	if _, err := MergeInto(shard, []string{shard}); err == nil {
		t.Error("the merged report replaced its own shard")
	}
}
