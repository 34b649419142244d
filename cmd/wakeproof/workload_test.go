package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/prepare/image"
	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
	"github.com/wakeproof/wakeproof/reports"
)

const chainCheck = "snapshot-cycles/chain"

// qualifyWorkload runs one check with a small challenge, and returns it with the logs in its evidence.
func qualifyWorkload(t *testing.T, exit int, target, check string, sets ...string) (got reports.Check, logs string) {
	t.Helper()
	out := t.TempDir()
	args := []string{"qualify", "--target", target, "--out", out, "--check", check, "--cycles", "3", "--set", "challenge=4MiB"}
	for _, set := range sets {
		args = append(args, "--set", set)
	}
	testkit.Run(t, exit, args...)
	for _, c := range loadReport(t, out).Checks() {
		if c.Name == check {
			got = *c
		}
	}
	files, _ := filepath.Glob(filepath.Join(out, got.Evidence, "workload*.log"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		logs += string(text)
	}
	return got, logs
}

func TestAWorkloadsFailureIsNamedWithItsOwner(t *testing.T) {
	t.Parallel()
	// The third turn is the first after a resume.
	const killLater = `workload.turn=[ $WP_TURN != 3 ] || { kill -9 $(cat pid); while [ -e /proc/$(cat pid) ]; do sleep 0.01; done; }`
	for name, test := range map[string]struct {
		sets        []string
		owner       reports.Owner
		detail, log string
	}{
		"no such program": {
			[]string{"workload.start=echo with $TOKEN; exec no-such-service", "env.TOKEN=hunter2-hunter2"},
			reports.OwnerWorkload, "start to keep running; observed it exited 127", "with $TOKEN\n/bin/sh: exec: line 0: no-such-service",
		},
		"nothing left": {
			[]string{"workload.init=sleep 600 >/dev/null 2>&1 &", "workload.start=echo done"},
			reports.OwnerWorkload, "it exited 0, and nothing that it started is running", "done",
		},
		"one of two daemons never runs": {
			[]string{"workload.start=sleep 600 & (while [ -e /proc/$$ ]; do :; done; no-such-service) &"},
			reports.OwnerWorkload, "exited 127", "no-such-service",
		},
		"death while not ready": {
			[]string{"workload.start=until [ -e asked ]; do sleep 0.05; done; echo giving up; exit 3", "workload.ready=touch asked; false"},
			reports.OwnerWorkload, "it exited 3", "giving up",
		},
		"never ready": {
			[]string{"workload.start=echo listening elsewhere; sleep 600", "workload.ready=echo refused; false", "timeout=10s"},
			reports.OwnerWorkload, `ready to exit 0 within 10s; observed at its last try, it exited 1, ending with "refused"`, "listening elsewhere",
		},
		"verify that never held": {[]string{"workload.verify=echo wrong; false"}, reports.OwnerWorkload, "verify to exit 0", "wrong"},
		"no such user":           {[]string{"user=nemo", "workload.init=true"}, reports.OwnerWorkload, "the image has no user nemo", ""},
		"death after a resume": {
			[]string{"workload.start=echo $$ >pid; echo serving; exec sleep 600", killLater},
			reports.OwnerRuntime, "cycle 2 of 3: expected the workload's start to keep running; observed it exited 137", "serving",
		},
		"death of one daemon after a resume": {
			[]string{`workload.start=sleep 600 & setsid env -i sh -c 'echo $$ >pid; exec sleep 600' >/dev/null 2>&1 &`, "workload.ready=test -s pid", killLater},
			reports.OwnerRuntime, `cycle 2 of 3: expected the workload's start to keep running; observed its background process`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, logs := qualifyWorkload(t, exitFail, "gvisor", chainCheck, test.sets...)
			if got.Owner != test.owner || !strings.Contains(got.Detail, test.detail) || !strings.Contains(logs, test.log) {
				t.Errorf("the owner is %q, the detail %q and the logs %q; want %+v", got.Owner, got.Detail, logs, test)
			}
		})
	}
}

func TestAWorkloadRunsWithoutSuspension(t *testing.T) {
	t.Parallel()
	qualifyBackend(t, exitFail, "docker", "--scenario", "ram-challenge", "--set", "workload.start=exec no-such-service").
		expect(t, "workload/runs", reports.Fail, "it exited 127")
}

func TestHooksRunInOneOrderEverywhere(t *testing.T) {
	t.Parallel()
	for _, check := range []string{chainCheck, "ram-challenge/works-on", "restart-across-suspension/memory"} {
		// This verify fails only once it has seen the right order up to the first resume.
		got, _ := qualifyWorkload(t, exitFail, "gvisor", check,
			"workload.init=echo init >order",
			"workload.start=(sleep 0.5; echo start >>order; exec sleep 600) &",
			"workload.ready=grep -q start order && echo ready >>order",
			"workload.turn=echo turn-$WP_TURN >>order",
			`workload.verify=echo verify >>order; [ $WP_TURN = 1 ] || ! echo $(cat order)`)
		if !strings.Contains(got.Detail, `"init start ready turn-1 verify turn-2 verify"`) || got.Owner != reports.OwnerRuntime {
			t.Errorf("%s: the owner is %q, and the detail %q", check, got.Owner, got.Detail)
		}
	}
}

func TestAServiceThatWritesDoesNotSpoilRepeatedRestores(t *testing.T) {
	t.Parallel()
	qualifyWorkload(t, 0, "gvisor", "guest-state/randomness",
		`workload.start=n=0; echo 0 >count; while read last <count && [ $last = $n ]; do n=$((n + 1)); echo $n >count; sleep 0.01; done; exit 1`)
}

// appImage is busybox with a user, a working directory, and a directory that only that user may enter.
func appImage(t *testing.T) string {
	busybox, err := image.Busybox(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	files := tree.New()
	var base, app bytes.Buffer
	owned := tar.NewWriter(&app)
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", Config: v1.Config{User: "app", WorkingDir: "/srv/app"}})
	err = errors.Join(err, image.AddBusybox(t.Context(), files, busybox),
		files.WriteFile("/etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/srv:/bin/sh\n", 0o644),
		files.WriteFile("/etc/group", "root:x:0:\napp:x:2345:\nstaff:x:50:app\n", 0o644), files.WriteTar(&base),
		owned.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "srv/app", Mode: 0o700, Uid: 1234, Gid: 2345}),
		owned.WriteHeader(&tar.Header{Name: "srv/app/theirs", Mode: 0o600, Uid: 77, Gid: 50}), owned.Close())
	if err == nil {
		img, err = mutate.AppendLayers(img, static.NewLayer(base.Bytes(), types.OCIUncompressedLayer), static.NewLayer(app.Bytes(), types.OCIUncompressedLayer))
	}
	path := filepath.Join(t.TempDir(), "app.tar")
	if err == nil {
		err = tarball.WriteToFile(path, name.MustParseReference("app:1"), img)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheImagesUserDirectoryAndOwnersAreHonoured(t *testing.T) {
	t.Parallel()
	const describe = `echo $(id -u) $(id -G) $HOME $(pwd) $(stat -c %u:%g theirs) $(cat theirs 2>/dev/null && echo may read)`
	archive := "image=" + appImage(t)
	for _, test := range []struct{ target, user, log, want string }{
		{"qemu", "", "echo up >/dev/stderr", "1234 2345 50 /srv /srv/app 77:50"},
		{"gvisor", "", "echo up", "1234 2345 50 /srv /srv/app 77:50"},
		{"docker", "", "echo up >/dev/stderr", "1234 2345 50 /srv /srv/app 77:50"},
		{"gvisor", "root", "echo up >/dev/stderr", "0 0 /root /srv/app 77:50 may read"},
	} {
		qualifyWorkload(t, 0, test.target, "workload/runs", archive, "user="+test.user,
			"workload.start="+describe+" >/workspace/start && "+test.log+" && touch written && exec sleep 600",
			"workload.ready=test -e written",
			"workload.verify="+describe+` | cat - /workspace/start | uniq | tee /workspace/seen && test "$(cat /workspace/seen)" = '`+test.want+"'")
	}
}
