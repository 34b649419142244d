package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
	"github.com/wakeproof/wakeproof/providers/lifecycle/deployment"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
)

// served is a data directory of `wakeproof serve`.
type served struct {
	*testing.T
	dir string
	env []string
	// binary is empty for the one that was built from this checkout.
	binary string
	target []string
	cmd    *exec.Cmd
}

func newServed(t *testing.T) *served {
	s := &served{T: t, dir: filepath.Join(t.TempDir(), strings.Repeat("long", 25)), target: []string{"--target", "gvisor"}}
	t.Cleanup(s.close)
	return s
}

func (s *served) start(args ...string) {
	s.Helper()
	s.cmd = exec.Command(cmp.Or(s.binary, testkit.Binary(s, "wakeproof")), slices.Concat([]string{"serve", "--data-dir", s.dir}, s.target, args)...)
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), s.env...), s.Output()
	stdout, err := s.cmd.StdoutPipe()
	if err := errors.Join(err, s.cmd.Start()); err != nil {
		s.Fatal(err)
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); !strings.HasPrefix(line, "serving ") {
		s.Fatalf("serve printed %q: %v", line, s.end(syscall.SIGKILL))
	}
}

func (s *served) end(signal syscall.Signal) error {
	_ = s.cmd.Process.Signal(signal)
	defer func() { s.cmd = nil }()
	return s.cmd.Wait()
}

func (s *served) stop() {
	s.Helper()
	if err := s.end(syscall.SIGTERM); err != nil {
		s.Fatal(err)
	}
}

// close deletes the sandboxes, whose guests would outlive the server.
func (s *served) close() {
	if s.cmd == nil {
		return
	}
	c := client.New(deployment.Socket(s.dir))
	sandboxes, err := c.List(context.Background())
	for _, sb := range sandboxes {
		err = errors.Join(err, c.Delete(context.Background(), sb.ID))
	}
	if err := errors.Join(err, s.end(syscall.SIGTERM)); err != nil {
		s.Error(err)
	}
}

// expect runs a client command, and looks for text in what it prints.
func (s *served) expect(exit int, text string, args ...string) string {
	s.Helper()
	got := testkit.Run(s, exit, append([]string{args[0], "--data-dir", s.dir}, args[1:]...)...)
	if !strings.Contains(got.Stdout+got.Stderr, text) {
		s.Errorf("%q printed no %q:\n%s%s", args, text, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

func TestServeOutlivesAKillAndRefusesASwitch(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	s.expect(3, "wakeproof serve", "sandbox", "list")
	s.start()
	s.expect(0, "a is Ready", "sandbox", "create", "a", "--env", "TOKEN=hunter2", "--init", "echo once >>init")
	s.expect(7, "hunter2", "sandbox", "exec", "a", "--", "sh", "-c", "echo $TOKEN | tee /tmp/in-memory; exit 7")
	s.expect(0, "uploaded dir/notes", "sandbox", "upload", "a", testkit.WriteFile(t, "notes", "kept"), "/workspace/dir/")
	s.expect(0, "dir/notes", "sandbox", "files", "a", "dir")
	s.expect(0, "a is Suspended", "sandbox", "suspend", "a")
	s.expect(3, "another server is using", "serve", "--target", "gvisor")
	if info, err := os.Stat(deployment.Socket(s.dir)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket: %v, %v", info, err)
	}

	_ = s.end(syscall.SIGKILL)
	called := filepath.Join(t.TempDir(), "called")
	s.expect(2, "has the snapshot", "serve", "--target", "gvisor", "--set", "commands.version=touch "+called, "--installation", "other", "--maintenance", "on")
	if _, err := os.Stat(called); err == nil {
		t.Error("the refused switch called the backend")
	}
	s.start()
	var shown api.Sandbox
	if err := json.Unmarshal([]byte(s.expect(0, "", "sandbox", "resume", "a", "-o", "json")), &shown); err != nil || shown.Generation != 2 || shown.Phase != api.PhaseRunning {
		t.Errorf("resumed as %+v: %v", shown, err)
	}
	s.expect(0, "hunter2\nonce\nkept", "sandbox", "exec", "a", "--", "cat", "/tmp/in-memory", "init", "dir/notes")
	if text := s.expect(0, "TOKEN", "sandbox", "get", "a"); strings.Contains(text, "hunter2") {
		t.Errorf("get shows a variable's value:\n%s", text)
	}
	s.expect(0, "restoring", "sandbox", "events", "a")

	s.expect(0, "", "sandbox", "exec", "a", "--", "true", "\x1b[2J")
	s.expect(0, `\x1b[2J`, "sandbox", "history", "a")
	s.expect(2, "workspace", "sandbox", "upload", "a", testkit.WriteFile(t, "f", ""), "../outside")
	s.expect(2, `"code": "not_found"`, "sandbox", "get", "b", "-o", "json")
	s.expect(2, "text or json", "sandbox", "delete", "a", "-o", "yaml")
	s.expect(2, "unknown command", "sandbox", "pause", "a")

	s.expect(0, "has a workspace", "maintenance", "on")
	s.expect(1, "maintenance", "sandbox", "create")
	s.expect(0, "a is Deleted", "sandbox", "delete", "a")
	s.stop()
	s.start("--installation", "other", "--maintenance", "on")
	_ = s.end(syscall.SIGKILL)
	s.start("--maintenance", "off")
	s.expect(0, `"installation": "other"`, "maintenance", "status", "-o", "json")
}

func TestAPostgreSQLRestartAndASecondServerLoseAndDuplicateNothing(t *testing.T) {
	t.Parallel()
	server := pgtest.Server(t)
	db, err := server.NewDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	s := newServed(t)
	s.env = []string{"WAKEPROOF_DATABASE=" + db.URL + "&password=hunter2"}
	s.start()
	c := client.New(deployment.Socket(s.dir))
	sb, err := c.Create(t.Context(), api.Create{Name: "a"})
	if err != nil {
		t.Fatal(err)
	}
	// The first Turn is running, and the second queued, when the database goes.
	workspace := sb.Allocation.WorkspaceDir
	inputs := []api.Input{
		{Key: "first", Argv: []string{"sh", "-c", "echo first >>ran; until [ -e go ]; do sleep 0.02; done; echo done"}},
		{Key: "second", Argv: []string{"sh", "-c", "echo second >>ran"}},
	}
	for _, input := range inputs {
		if _, err := c.Submit(t.Context(), sb.ID, input); err != nil {
			t.Fatal(err)
		}
	}
	waitUntil(t, func() bool { _, err := os.Stat(filepath.Join(workspace, "ran")); return err == nil })
	if err := errors.Join(server.Restart(t.Context()), os.WriteFile(filepath.Join(workspace, "go"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, input := range inputs {
		waitUntil(t, func() bool { _, err = c.Run(t.Context(), sb.ID, input); return !errors.Is(err, api.ErrUnavailable) })
		if err != nil {
			t.Fatal(err)
		}
	}

	// Requests work again before the lease is taken again, and until then a second server would get in.
	conn, err := pgx.Connect(t.Context(), db.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(context.Background())
	waitUntil(t, func() (held bool) {
		if err := conn.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted)`).Scan(&held); err != nil {
			t.Fatal(err)
		}
		return held
	})

	// A second server in a directory of its own finds the same database, and its lease held.
	record, err := os.ReadFile(filepath.Join(s.dir, "deployment.json"))
	if err != nil || strings.Contains(string(record), "hunter2") {
		t.Fatalf("deployment.json: %s, %v", record, err)
	}
	rival := &served{T: t, dir: filepath.Dir(testkit.WriteFile(t, "deployment.json", string(record)))}
	rival.expect(2, "lease", "serve", "--target", "gvisor")

	s.expect(0, "done", append([]string{"sandbox", "exec", "a", "--key", "first", "--"}, inputs[0].Argv...)...)
	if ran := s.expect(0, "", "sandbox", "exec", "a", "--", "cat", "ran"); ran != "first\nsecond\n" {
		t.Errorf("the guest ran %q", ran)
	}
	if turns, err := c.History(t.Context(), sb.ID); err != nil || len(turns) != 3 {
		t.Errorf("history: %+v, %v", turns, err)
	}

	s.close()
	s.expect(3, "keeps its state in the database", "serve", "--target", "gvisor", "--database", "private")
}

func waitUntil(t *testing.T, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(5 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("it never happened")
		}
	}
}

func TestServeRefusesBadConfiguration(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	for _, content := range []string{"providers:\n  a: qemu\n", "provider: {a: qemu}\n", "provider: qemu\nplacement: {v8: a}\n"} {
		s.expect(2, "exactly one provider", "serve", "--target", testkit.WriteFile(t, "target.yaml", content))
	}
	s.expect(2, "exactly one provider", "serve", "--target", "qemu", "--target", "gvisor")
	s.expect(2, "on or off", "serve", "--target", "gvisor", "--maintenance", "maybe")
	s.expect(2, "must be positive", "serve", "--target", "gvisor", "--retention", "0")
	s.expect(2, "private, container, or a URL", "serve", "--target", "gvisor", "--database", "mysql:///db")
	s.expect(2, "a-z, 0-9", "serve", "--target", "gvisor", "--installation", "../x")
	if _, err := os.Stat(s.dir); err == nil {
		t.Error("a refused configuration made the data directory")
	}
	s.dir = filepath.Dir(testkit.WriteFile(t, "deployment.json", `{"format_version": 9}`))
	s.expect(3, "format_version 9", "serve", "--target", "gvisor")
}

func TestTheCounterWalkthrough(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "counter.md"))
	if err != nil {
		t.Fatal(err)
	}
	// The trap is for a walkthrough that breaks off.
	script, want, inside := "set -e; trap 'wakeproof sandbox delete demo >/dev/null 2>&1 && kill $server || true' EXIT\n", "", false
	for line := range strings.Lines(string(page)) {
		switch {
		case strings.HasPrefix(line, "```"):
			inside = line == "```console\n"
		case inside && (strings.HasPrefix(line, "$ ") || strings.HasPrefix(line, "> ")):
			script += line[2:]
		case inside:
			want += line
		}
	}
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(testkit.Binary(t, "wakeproof"))+":"+os.Getenv("PATH"))
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != want || want == "" {
		log, _ := os.ReadFile(filepath.Join(cmd.Dir, "serve.log"))
		t.Errorf("%v; got:\n%s\nwant:\n%s\nthe server's log:\n%s", err, got, want, log)
	}
}
