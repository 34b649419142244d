package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
)

func TestTheTarballQualifiesQEMUForAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	// Not t.TempDir, which another user cannot enter.
	home, err := os.MkdirTemp("/var/tmp", "wakeproof-install-test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = remove.Tree(home) })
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

func TestTheInstalledManualHasNoDeadLink(t *testing.T) {
	t.Parallel()
	testkit.Binary(t, "wakeproof")
	prefix := t.TempDir()
	install := exec.Command("ci/install.sh", prefix)
	install.Dir = testkit.Root(t)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	manual := os.DirFS(filepath.Join(prefix, "share", "wakeproof"))
	followed := 0
	err := fs.WalkDir(manual, ".", func(page string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(page) != ".md" {
			return err
		}
		for _, link := range relativeLink.FindAllStringSubmatch(prose(manual, page), -1) {
			followed++
			file, anchor := page, link[2]
			if link[1] != "" {
				file = path.Join(path.Dir(page), link[1])
			}
			if _, err := fs.Stat(manual, file); err != nil || anchor != "" && !slices.Contains(anchors(prose(manual, file)), anchor) {
				t.Errorf("%s has the dead link %s", page, link[0])
			}
		}
		return nil
	})
	if err != nil || followed == 0 {
		t.Errorf("followed %d links: %v", followed, err)
	}
}

var (
	relativeLink = regexp.MustCompile(`\]\(([^:#)\s]*)(?:#([^)\s]*))?\)`)
	codeBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation  = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func prose(manual fs.FS, page string) string {
	text, _ := fs.ReadFile(manual, page) // A missing page has no anchors.
	return codeBlock.ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does.
func anchors(text string) (names []string) {
	for _, title := range heading.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return names
}

func TestGoInstallWithCgoGivesAGuestThatNeedsNoLibrary(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	install := exec.Command("go", "install", "./cmd/wakeproof-guest")
	install.Dir, install.Env = testkit.Root(t), append(os.Environ(), "CGO_ENABLED=1", "GOBIN="+bin)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if linkage, err := tree.Link(t.Context(), filepath.Join(bin, "wakeproof-guest")); err != nil || linkage.Loader != "" {
		t.Errorf("it needs %+v: %v", linkage, err)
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
			command := words[:1]
			if words[0] == "report" || words[0] == "handover" {
				command = words[:2]
			}
			help := testkit.Run(t, 0, append(slices.Clip(command), "--help")...).Stdout
			for _, word := range words {
				if strings.HasPrefix(word, "--") && !strings.Contains(help, word+" ") {
					t.Errorf("%s: wakeproof %s has no %s", name, command, word)
				}
			}
		}
	}
}
