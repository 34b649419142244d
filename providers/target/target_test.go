package target

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/wakeproof/wakeproof/providers"
)

func loadText(text string, sets ...string) (Target, error) {
	return parse(Target{File: "/targets/t.yaml", source: "t.yaml"}, []byte(text), sets)
}

func mustLoad(t *testing.T, text string, sets ...string) Target {
	t.Helper()
	got, err := loadText(text, sets...)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func fullText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryKindOfValueIsRead(t *testing.T) {
	want := Target{
		File: "/targets/t.yaml", source: "t.yaml",
		Provider: providers.KindMicrosandbox, Helper: "/targets/bin/helper", Runtime: "0.7.2",
		Memory: GiB, CPUs: 2, Challenge: 512 * MiB, Image: "/targets/images/app.tar",
		Env:      map[string]string{"API_TOKEN": "s3cret", "PORT": "8080"},
		Workload: Workload{Init: "echo 0 >/workspace/count", Verify: "test -s /workspace/count\npidof app\n"},
		SHA256:   Pins{Package: "7aacbb9ab86a152813d005c6ba12551b104997be9234a010a3473e4b2e9703e0"},
		Timeout:  90 * time.Second, Expect: []Capability{Suspension, Workspace},
		Budgets: map[string]Budget{"resume": {95: 400 * time.Millisecond, 99.9: 1500 * time.Millisecond}},
		Waivers: []Waiver{{"guest-state/clock", "The agent sets the clock on waking.", time.Date(2030, 6, 30, 0, 0, 0, 0, time.UTC)}},
		Restore: providers.RestoreForked,
	}
	clean := fullText(t)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":    clean,
		"BOM":      "\ufeff" + clean,
		"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":   string(wide),
		"markers":  "---\n" + clean + "---\n",
		"as typed": strings.NewReplacer("provider: microsandbox", "Provider : MicroSandbox ", "0.7.2", "v0.7.2", "1GiB", "1024 M", "512MiB", "0.5gb", "90s", "1 min 30 sec", "false", "No", "[suspension, workspace]", "Workspace, suspension", "7aacbb9a", "sha256:7AACBB9A", "p95", "P95").Replace(clean),
	} {
		if got := mustLoad(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestJSONKeepsEveryEscape(t *testing.T) {
	got := mustLoad(t, "{\n\t\"provider\": \"qemu\",\n\t"+`"helper": "bin\/helper", "env": {"A": "\ud83d\ude00 \\/ \u0085\b\"`+"\x7f\u2028\"}}")
	if got.Helper != "/targets/bin/helper" || got.Env["A"] != "😀 \\/ \u0085\b\"\x7f\u2028" {
		t.Errorf("helper %q, env %q", got.Helper, got.Env)
	}
}

func TestOnlyUntouchedBundledScriptsAreWakeproofs(t *testing.T) {
	for set, users := range map[string]bool{"cpus=2": false, "Commands.verify=true": true, "commands={verify: 'true'}": true} {
		if got, err := Load("gvisor", []string{set}); err != nil || got.HasUserScripts() != users || got.Config().Bundled == users {
			t.Errorf("%s: the user's: %v, %v", set, got.HasUserScripts(), err)
		}
	}
	if !mustLoad(t, bundled()["gvisor"]).HasUserScripts() || mustLoad(t, "provider: qemu").HasUserScripts() {
		t.Error("a copy of a bundled target is the user's, and a target without scripts has none")
	}
}

func TestABundledTargetServesAsAProvider(t *testing.T) {
	want, err := Load("gvisor", nil)
	for _, got := range []Target{mustLoad(t, "provider: gvisor\nuser: app"), mustLoad(t, "provider: qemu\nuser: app", "provider=gVisor")} {
		if err != nil || got.Provider != want.Provider || got.Commands != want.Commands || got.User != "app" || got.HasUserScripts() {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	if got := mustLoad(t, "provider: gvisor\ncommands: {verify: 'true'}"); !got.HasUserScripts() || got.Commands.Create != want.Commands.Create {
		t.Errorf("a changed script is the user's, and the others stay: %+v", got)
	}
}

func TestBundledTargetsAndDefaults(t *testing.T) {
	if got := strings.Join(Bundled(), " "); got != "criu docker gvisor microsandbox qemu" {
		t.Errorf("bundled: %s", got)
	}
	for name, want := range map[string]providers.Config{
		"qemu":         {Provider: providers.KindQEMU, Accel: providers.AccelAuto, Snapshot: providers.SnapshotMapped},
		"Microsandbox": {Provider: providers.KindMicrosandbox, Runtime: "0.7.2", Integrity: true, Restore: providers.RestoreEager},
		"docker":       {Provider: providers.KindDocker},
	} {
		got, err := Load(name, nil)
		if err != nil || got.Config() != want || got.Memory != 256*MiB || got.Challenge != 64*MiB || got.CPUs != 1 {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
		if missing := got.Missing(providers.Capabilities{}); (len(missing) == 0) != (name == "docker") {
			t.Errorf("%s, declaring nothing, misses %v", name, missing)
		}
	}
	if _, err := Load("qemy", nil); err == nil || !strings.Contains(err.Error(), "neither a file nor one of criu, docker, gvisor") {
		t.Errorf("an unknown name: %v", err)
	}
}

func TestOverrides(t *testing.T) {
	got := mustLoad(t, fullText(t), "image=mine.tar", "env.OPTS=[a]=b, {c}", "env.PORT=", "workload.verify=! [ -f /x ] # y",
		"budgets.resume.p99.9=2s", "budgets.create={median: 1s}", "expect=none", "integrity=true", "waivers=[]")
	image, _ := filepath.Abs("mine.tar")
	want := mustLoad(t, fullText(t))
	want.Image, want.Env["OPTS"], want.Env["PORT"], want.Workload.Verify = image, "[a]=b, {c}", "", "! [ -f /x ] # y"
	want.Budgets["resume"][99.9], want.Budgets["create"] = 2*time.Second, Budget{50: time.Second}
	want.Expect, want.Integrity, want.Waivers, want.sets = []Capability{}, true, []Waiver{}, got.sets
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const q = "provider: qemu\n"
	bomb := q + "env:\n  A: &a " + strings.Repeat("x", 100_000) + "\n  B: *a\n  C: *a"
	for _, c := range []struct{ text, set, want string }{
		{text: "# nothing\n", want: "is empty"},
		{text: "memory: 1G", want: `"provider" is missing`},
		{text: "provider:qemu", want: "a space after each colon"},
		{text: q + "env:\n\tA: b", want: "line 3 is indented with a tab"},
		{text: "{\n// ours\n\"provider\": \"qemu\"}", want: "line 2 starts with //"},
		{text: "provider:\u00a0qemu\ncpus: 1", want: "line 1 holds a no-break space"},
		{text: "provider: xen", want: `one of qemu, microsandbox, docker, command, criu, gvisor, not "xen"`},
		{text: q + "\nmemroy: 1G", want: `t.yaml: line 3: key "memroy": unknown key`},
		{text: q + "user: app staff", want: "expected a user and perhaps a group"},
		{text: q + "workload:\n  verfy: x", want: `line 3: key "workload.verfy": unknown key`},
		{text: q + "integrity: true", want: `line 2: key "integrity": it is a setting of microsandbox`},
		{text: q + "cpus: 1\nCPUs: 2", want: "given twice; it is also on line 2"},
		{text: q + "---\n" + q, want: "second document"},
		{text: "providers: {a: qemu}", want: "exactly one provider"},
		{text: q + "engines: {node: docker}", want: "exactly one provider"},
		{text: q + "placement: near", want: "exactly one provider"},
		{text: "provider: [qemu, docker]", want: "exactly one provider"},
		{text: "provider: {node: qemu}", want: "exactly one provider"},
		{text: q, set: "provider.node=docker", want: "exactly one provider"},
		{text: q + "memory: 512", want: "with its unit"},
		{text: q + "memory: 1,024M", want: "with its unit"},
		{text: q + "memory: 99999999999999999999T", want: "up to 4TiB"},
		{text: q + "memory: 128M", want: "raise memory to at least 171MiB"},
		{text: q + "timeout: 30", want: "with its unit"},
		{text: q + "cpus: 0", want: "from 1 to 255"},
		{text: q + "expect:", want: "one of suspension"},
		{text: q + "workload: {verify: [ -f /x ]}", want: "quote text that starts with ["},
		{text: q + "workload:\n  verify: ! pidof app", want: "leading !"},
		{text: q + "workload:\n  verify: !pidof app", want: "leading !"},
		{text: q + "workload:\n  verify: &x ! pidof app", want: "leading !"},
		{text: q + "budgets: {resume: 1s}", want: "p95: 400ms"},
		{text: q + "budgets: {resume: {p100: 1s}}", want: "expected a percentile"},
		{text: q + "waivers: [{check: a/b, reason: c}]", want: "check, reason and expires"},
		{text: q + "waivers: [{check: a/*, reason: c, expires: 2030-01-01}]", want: "exactly one check"},
		{text: q + "waivers: [{check: a/b, reason: c, expires: 01/02/2030}]", want: "year-month-day"},
		{text: q, set: "sha256.helper=", want: "64 hexadecimal digits"},
		{text: q, set: "helper=", want: "expected a path"},
		{text: q, set: "sha256.package=" + strings.Repeat("0", 64), want: "it is a setting of microsandbox"},
		{text: "provider: microsandbox\nruntime: ./msb", set: "sha256.package=" + strings.Repeat("0", 64), want: "fetches none"},
		{text: q, set: "acel=tcg", want: `--set: key "acel": unknown key`},
		{text: q, set: "accel", want: "needs key=value"},
		{text: "provider: microsandbox\nruntime: 0.7", want: "exact release number"},
		{text: "provider: command", want: "no create entry"},
		{text: q + "#" + strings.Repeat("x", maxBytes), want: "limited to 256 KiB"},
		{text: q + "env: " + strings.Repeat("[", 50) + strings.Repeat("]", 50), want: "pairs"},
		{text: q + "env: &a [*a]", want: "pairs"},
		{text: bomb, want: "aliases expanded"},
	} {
		var sets []string
		if c.set != "" {
			sets = []string{c.set}
		}
		if _, err := loadText(c.text, sets...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q %s: got %v, want %q", c.text, c.set, err, c.want)
		}
	}
	mustLoad(t, q+"memory: 171M")
	if _, err := Load("/dev/zero", nil); err == nil || !strings.Contains(err.Error(), "limited to") {
		t.Errorf("an endless file: %v", err)
	}
}

func TestSecretsAreWithheld(t *testing.T) {
	const secret = "s3cret"
	got := mustLoad(t, "provider: docker\nenv: {A: s3cret}\nworkload: {init: login s3cret}",
		"ENV.B=s3cret", "env={C: s3cret}", "workload.turn=use s3cret", "runtime=tcp://me:s3cret@localhost:1", "cpus=2")
	_, sets := got.Origin()
	settings := got.Settings()
	if shown := fmt.Sprint(settings, sets); strings.Contains(shown, secret) || settings["env.C"] != Withheld || settings["cpus"] != "2" || sets[4] != "cpus=2" {
		t.Errorf("shown: %s", shown)
	}
	if _, err := Load("docker", sets); err == nil || !strings.Contains(err.Error(), "put it back") {
		t.Errorf("a reproduction command ran without its secrets: %v", err)
	}
	if settings["workload.init"] == settings["workload.turn"] {
		t.Error("different scripts look the same")
	}
	for _, text := range []string{"env: [A=s3cret]", "env: {A=s3cret}", "env: A=s3cret", "env: {A: [s3cret]}", "env: {A: *s3cret}", "env: {A: !s3cret}"} {
		if _, err := loadText("provider: qemu\n" + text); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAWaiverLastsThroughItsLastDay(t *testing.T) {
	w := mustLoad(t, fullText(t)).Waivers[0]
	midnight := time.Date(2030, 7, 1, 0, 0, 0, 0, time.UTC)
	if !w.Applies(midnight.Add(-time.Second)) || w.Applies(midnight) {
		t.Errorf("%+v does not end at %s", w, midnight)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(fullText(f), "budgets.resume.p50=1s")
	f.Add(bundled()["gvisor"], "expect=[clones]")
	f.Add(`{"provider": "qemu", "env": &e {"A": "b"}, "workload": *e}`, "memory=1.5 GiB")
	f.Fuzz(func(t *testing.T, text, set string) {
		got, err := loadText(text, set)
		if err != nil {
			return
		}
		if got.Provider == "" || got.CPUs < 1 || got.Timeout <= 0 || got.Challenge <= 0 || got.Challenge >= got.Memory {
			t.Fatalf("accepted %+v", got)
		}
		for name := range got.Env {
			if shown := got.Settings()["env."+name]; shown != Withheld {
				t.Fatalf("env.%s is shown as %q", name, shown)
			}
		}
	})
}
