package helper_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// stuck is a backend whose boot leaves an orphan, names it and itself on a pipe, and never returns.
type stuck struct {
	*fake
	pipe string
}

func (s stuck) Boot(context.Context, helper.Ref) error {
	script := `setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $PPID $! >"$0"`
	if err := exec.Command("sh", "-c", script, s.pipe).Run(); err != nil {
		return err
	}
	time.Sleep(10 * time.Minute)
	return nil
}

// TestMain makes the test executable a real helper on request.
func TestMain(m *testing.M) {
	if pipe := os.Getenv("TEST_HELPER_PIPE"); pipe != "" {
		helper.Main(func(providers.Config) (helper.Backend, error) { return stuck{&fake{}, pipe}, nil }, nil)
		return
	}
	m.Run()
}

func TestRecoveryEndsAnAttemptsProcessesOrphansIncluded(t *testing.T) {
	for _, how := range []string{"the helper dies", "the deadline passes"} {
		t.Run(how, func(t *testing.T) {
			r := newBench(t)
			pipe := filepath.Join(t.TempDir(), "pipe")
			expect(t, exec.Command("mkfifo", pipe).Run(), nil)
			process := r.client
			process.Caller = helper.Process{Path: os.Args[0], Env: []string{"TEST_HELPER_PIPE=" + pipe}}
			a := r.attempt()
			go func() { _, _ = process.Create(t.Context(), a, 1, spec) }()

			f, err := os.Open(pipe)
			expect(t, err, nil)
			defer f.Close()
			var helperPID, orphanPID int
			_, err = fmt.Fscan(bufio.NewReader(f), &helperPID, &orphanPID)
			expect(t, err, nil)
			helperID, _ := proc.Identify(helperPID)
			orphan, _ := proc.Identify(orphanPID)
			defer func() { _, _ = helperID.Kill(context.Background()), orphan.Kill(context.Background()) }()

			r.journal.Processes = helper.HostProcesses{}
			t.Setenv("WAKEPROOF_ATTEMPT", "") // Recovery sets it in this process.
			if expect(t, r.create(a.Observe()), providers.ErrUnconfirmed); !helperID.Alive() || !orphan.Alive() {
				t.Fatal("an attempt within its deadline was ended")
			}
			if how == "the helper dies" {
				expect(t, helperID.Kill(t.Context()), nil)
			} else {
				r.journal.Now = func() time.Time { return time.Now().Add(time.Hour) }
			}
			if expect(t, r.create(a.Observe()), providers.ErrAttemptFailed); helperID.Alive() || orphan.Alive() {
				t.Fatalf("settled with the helper alive: %t, and the orphan alive: %t", helperID.Alive(), orphan.Alive())
			}
		})
	}
}

func TestAHelperThatMisbehavesGivesNoReply(t *testing.T) {
	for script, want := range map[string]string{
		`echo oops >&2; exit 7`:      `exit status 7; it said "oops"`,
		`kill -SEGV $$`:              "segmentation fault",
		`echo hello`:                 `it printed "hello\n"`,
		`echo '{}'`:                  "not a reply",
		`exec yes`:                   "more than",
		`echo '{"wire_version": 1}'`: "no description",
		`echo '{"wire_version": 1, "error": {"code": "maybe"}}'`:                 `unknown error code "maybe"`,
		`echo '{"wire_version": 1, "description": {}} {}'`:                       "not a reply",
		`echo '{"wire_version": 1, "error": {"code": "backend", "owner": "x"}}'`: "unknown owner",
		`echo '{"wire_version": 2, "error": 5}'`:                                 "speaks wire version 2",
	} {
		client := providers.Client{Caller: helper.Process{Path: "/bin/sh", Args: []string{"-c", script}}, Timeout: time.Minute}
		if _, err := client.Describe(t.Context()); providers.OwnerOf(err) != providers.OwnerHelper || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, owned by %q; want %q", script, err, providers.OwnerOf(err), want)
		}
	}
	client := providers.Client{Caller: helper.Process{Path: "sleep", Args: []string{"600"}}, Timeout: 50 * time.Millisecond}
	_, err := client.Describe(t.Context())
	expect(t, err, providers.ErrTimeout)
	if expect(t, err, providers.ErrUnconfirmed); providers.OwnerOf(err) != providers.OwnerHelper {
		t.Errorf("a hang is owned by %q", providers.OwnerOf(err))
	}
}

func TestTheBundledHelperRefusesBadRequestsByName(t *testing.T) {
	valid := `"deadline": "2099-01-01T00:00:00Z", "config": {"provider": "qemu", "installation": "i"}, "allocation": {"id": "a", "sandbox": "s"}`
	for request, want := range map[string]string{
		`rubbish`:                             "bad_request: the request is not JSON",
		`{"wire_version": 9, "op": {}}`:       "wire_version: the request has wire version 9",
		`{"wire_version": 1, "op": "format"}`: `unsupported: unknown operation "format"`,
		`{"wire_version": 1, "op": "kill", "operation_id": "../x", ` + valid + `}`: `bad_request: operation ID "../x"`,
		`{"wire_version": 1, "op": "kill", "operation_id": "x", ` + valid + `}`:    "must be absolute",
	} {
		cmd := exec.Command(testkit.Binary(t, "wakeproof-helper"))
		cmd.Stdin = strings.NewReader(request)
		out, err := cmd.Output()
		expect(t, err, nil)
		if reply, err := helper.ParseReply(out); err != nil || reply.Error == nil || !strings.Contains(reply.Error.Error(), want) {
			t.Errorf("%s: got %s, want %q", request, out, want)
		}
	}
}

func FuzzReadRequest(f *testing.F) {
	f.Add([]byte(`{"wire_version":1,"op":"resume","operation_id":"x","generation":2,"snapshot":{"id":"y"},"deadline":"2099-01-01T00:00:00Z",` +
		`"config":{"installation":"i"},"allocation":{"id":"a","sandbox":"s","state_dir":"/a","snapshot_dir":"/b","workspace_dir":"/c"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		req, err := helper.ReadRequest(bytes.NewReader(data))
		switch {
		case err != nil && providers.CodeOf(err) == "":
			t.Fatalf("a refusal without a code: %v", err)
		case err == nil && req.Op.Mutates() && strings.ContainsAny(string(req.OperationID)+string(req.Allocation.ID), "/.\x00"):
			t.Fatalf("an ID that is a path was accepted: %+v", req)
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(`{"wire_version":1,"compute":{"generation":2,"state":"running"},"steps":[{"name":"lock","duration_ns":5}]}`))
	f.Add([]byte(`{"wire_version":1,"error":{"code":"checkpoint_unusable","message":"x"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		caller := providers.CallerFunc(func(context.Context, providers.Request) (providers.Reply, error) { return helper.ParseReply(data) })
		compute, err := providers.Client{Caller: caller, Timeout: time.Minute}.Resume(t.Context(), providers.Attempt{}, providers.Snapshot{}, 2, spec)
		if err == nil && compute.Generation != 2 || err != nil && providers.CodeOf(err) == "" {
			t.Fatalf("got %+v, %v", compute, err)
		}
	})
}
