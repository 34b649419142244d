// Package leaktest runs the built product, and looks for what it has let out or left behind.
package leaktest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/secrets/secrettest"
)

// Each check starts guests, so there are few of them, with several secrets each.
func init() {
	_ = errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "2"), flag.Set("rapid.shrinktime", "0s"))
}

// blab prints the variables A to D as scripts tend to: whole, cut, by line and encoded.
const blab = `for v in "$A" "$B" "$C" "$D"; do
	printf %s "$v" | base64; echo "u:$v" | base64; printf %s "$v" | od -An -tx1 | head -n 3
	printf %s "$v" | head -c 300; echo; printf %s "$v" | tail -n 1; echo; echo $v; printf '%s\n' "$v"
done`

// plant is a set of secrets, and the files from which a runtime's scripts can read them.
type plant struct {
	*testing.T
	env map[string]string
	// blab is the script of that name, for the host.
	blab string
}

func newPlant(t *testing.T, values []string) plant {
	p := plant{T: t, env: map[string]string{}}
	for i, value := range values {
		name := string(rune('A' + i))
		p.env[name] = value
		p.blab += fmt.Sprintf("%s=$(cat %s)\n", name, testkit.WriteFile(t, name, value))
	}
	p.blab += blab
	return p
}

func (p plant) target(settings map[string]any) string {
	settings["env"] = p.env
	data, err := json.Marshal(settings)
	if err != nil {
		p.Fatal(err)
	}
	return testkit.WriteFile(p, "target.json", string(data))
}

// qualify returns all that a failing run prints and writes.
func (p plant) qualify(target string, flags ...string) string {
	out := p.TempDir()
	got := testkit.Run(p, 1, append([]string{"qualify", "--target", target, "--check", "ram-challenge/memory", "--out", out, "--work-dir", p.TempDir()}, flags...)...)
	text := got.Stdout + got.Stderr
	err := filepath.WalkDir(out, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		text += "\n" + path + "\n" + string(content)
		return err
	})
	if err != nil || !strings.Contains(text, "exchanges.jsonl\n") {
		p.Fatalf("the run kept no evidence: %v", err)
	}
	return text
}

// script is a runtime whose create fails.
func (p plant) script(create string) map[string]any {
	return map[string]any{"provider": "command", "commands": map[string]string{
		"create": create + "; exit 1", "exec": "true", "status": "exit 3", "kill": "true", "suspend": "true", "resume": "true",
	}}
}

// helper is the bundled one, except that it answers create with a script of its own.
func (p plant) helper(create string) string {
	settings := p.script("true")
	settings["helper"] = testkit.WriteFile(p, "helper", fmt.Sprintf(`#!/bin/sh
request=$(cat)
case $request in
*'"op":"create"'*) %s ;;
*) printf %%s "$request" | %s ;;
esac`, create, testkit.Binary(p, "wakeproof-helper")))
	return p.qualify(p.target(settings))
}

// serve returns the log of a server, and what it tells a client, about a sandbox whose init fails.
func (p plant) serve() string {
	dir, log := p.TempDir(), new(strings.Builder)
	server := exec.CommandContext(context.WithoutCancel(p.Context()), testkit.Binary(p, "wakeproof"), "serve", "--target", "gvisor", "--data-dir", dir)
	server.Stderr = log
	stdout, err := server.StdoutPipe()
	if err := errors.Join(err, server.Start()); err != nil {
		p.Fatal(err)
	}
	stop := func() { _, _ = server.Process.Signal(syscall.SIGTERM), server.Wait() }
	defer stop()
	bufio.NewScanner(stdout).Scan()
	args := []string{"sandbox", "create", "a", "--data-dir", dir, "--init", "{ " + blab + "; } >&2; exit 1"}
	for name, value := range p.env {
		args = append(args, "--env", name+"="+value)
	}
	told := testkit.Run(p, 1, args...).Stderr + testkit.Run(p, 0, "sandbox", "get", "a", "--data-dir", dir).Stdout
	testkit.Run(p, 0, "sandbox", "delete", "a", "--data-dir", dir)
	stop()
	return told + log.String()
}

var paths = map[string]func(plant) string{
	"a workload": func(p plant) string {
		flags := []string{"--set", "challenge=1MiB", "--set", "workload.verify=" + blab + "; exit 1"}
		for name, value := range p.env {
			flags = append(flags, "--set", "env."+name+"="+value)
		}
		return p.qualify("gvisor", flags...)
	},
	"a runtime's script": func(p plant) string { return p.qualify(p.target(p.script("{ " + p.blab + "; } >&2"))) },
	"a runtime's log": func(p plant) string {
		return p.qualify(p.target(p.script("{ " + p.blab + `; } >"$WP_STATE/runtime.log"`)))
	},
	"a helper's crash":   func(p plant) string { return p.helper(`{ ` + p.blab + `; printf %s "$request"; } >&2; exit 1`) },
	"a helper's rubbish": func(p plant) string { return p.helper(`printf %s "$request" | sed 's/.*"env"://'`) },
	"a helper's refusal": func(p plant) string {
		text := `$(printf %s "$request" | sed 's/.*"env"://; s/["\\]/\\&/g')`
		return p.helper(`printf '{"wire_version": 1, "error": {"code": "attempt_failed", "message": "%s"}, "steps": [{"name": "%s"}]}' "` + text + `" "` + text + `"`)
	},
	"init under serve": plant.serve,
}

func TestNoOutputHoldsASecret(t *testing.T) {
	for name, path := range paths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(rt *rapid.T) {
				values := rapid.SliceOfN(secrettest.Value(), 4, 4).Draw(rt, "secrets")
				output := path(newPlant(t, values))
				for _, value := range values {
					if leak := secrettest.Leak(value, output); leak != "" {
						at := strings.Index(output, leak)
						rt.Fatalf("%q shows in %q", leak, output[max(at-200, 0):min(at+100, len(output))])
					}
				}
				if !strings.Contains(output, "$A") && !strings.Contains(output, "$D") {
					rt.Fatalf("the secrets never took this path:\n%.3000s", output)
				}
			})
		})
	}
}
