package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

func TestTheTarballQualifiesQEMUForAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	// Not t.TempDir, which another user cannot enter.
	home, err := os.MkdirTemp("/var/tmp", "wakeproof-install-test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { remove.Tree(home) })
	testkit.Binary(t, "wakeproof")
	dist := exec.Command("ci/dist.sh", home)
	dist.Dir = testkit.Root(t)
	if out, err := dist.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	user := exec.Command("sh", "-ec", `
		sha256sum --check SHA256SUMS
		mkdir "my prefix" && tar -xzf wakeproof-*.tar.gz -C "my prefix" --strip-components=1
		(cd "my prefix" && sha256sum --check share/wakeproof/SHA256SUMS && bash -n share/bash-completion/completions/wakeproof)
		"my prefix/share/wakeproof/ci/setup.sh"
		ln -s "my prefix/bin/wakeproof" link
		./link version
		./link qualify --target qemu --scenario ram-challenge --work-dir work`)
	user.Dir, user.Env = home, append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME=", "PATH=/usr/bin:/bin")
	if os.Getuid() == 0 {
		const nobody = 65534
		user.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		err = os.Chown(home, nobody, nobody)
	}
	out, runErr := user.CombinedOutput()
	if err := errors.Join(err, runErr); err != nil || !strings.Contains(string(out), "PASS") {
		t.Fatalf("%v:\n%s", err, out)
	}
}

func TestSetupListsWhatToInstallOnAnUnknownDistribution(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	if err := os.Symlink("/bin/uname", filepath.Join(bin, "uname")); err != nil {
		t.Fatal(err)
	}
	setup := exec.Command(filepath.Join(testkit.Root(t), "ci/setup.sh"), "run")
	setup.Env = []string{"PATH=" + bin, "HOME=" + bin}
	if out, err := setup.CombinedOutput(); err == nil || !strings.Contains(string(out), "packages: qemu-system-x86 busybox-static") {
		t.Errorf("%v: %s", err, out)
	}
}

// The pipelines cannot run in CI, so at least every command and flag in them must exist.
func TestPipelinesUseRealCommandsAndFlags(t *testing.T) {
	t.Parallel()
	invocation := regexp.MustCompile(`(?m)(?:exec |run: |Post=|^ +)wakeproof (.*(?:\n +--.*)*)`)
	ci := os.DirFS(filepath.Join(testkit.Root(t), "ci"))
	for _, name := range []string{"github/nightly.yml", "github/release.yml", "systemd/wakeproof-nightly.service"} {
		text, err := fs.ReadFile(ci, name)
		found := invocation.FindAllSubmatch(text, -1)
		if err != nil || len(found) < 2 {
			t.Fatalf("%s: %d commands, %v", name, len(found), err)
		}
		for _, match := range found {
			words := strings.Fields(string(match[1]))
			path := words[:1]
			if words[0] == "report" {
				path = words[:2]
			}
			help := testkit.Run(t, 0, append(slices.Clip(path), "--help")...).Stdout
			for _, word := range words {
				if strings.HasPrefix(word, "--") && !strings.Contains(help, word+" ") {
					t.Errorf("%s: wakeproof %s has no %s", name, path, word)
				}
			}
		}
	}
}
