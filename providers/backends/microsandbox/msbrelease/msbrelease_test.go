package msbrelease

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// install makes an installed runtime, and an npm that serves it as every release.
func install(t *testing.T) (dir, hash string) {
	t.Helper()
	dir = t.TempDir()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	setup := exec.Command("sh", "-ec", `
		mkdir -p package/bin package/lib
		echo msb >package/bin/msb; echo firmware >package/lib/libkrunfw.so.5.6.1; echo other >package/addon.node
		ln -s libkrunfw.so.5.6.1 package/lib/libkrunfw.so
		tar czf release.tgz package
		printf '#!/bin/sh\ncp "%s/release.tgz" . && echo release.tgz\n' "$PWD" >npm; chmod +x npm`)
	setup.Dir = dir
	if out, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	hash, err := cache.FileSHA256(dir + "/release.tgz")
	if err != nil {
		t.Fatal(err)
	}
	return dir, hash
}

func TestAReleaseIsCheckedAndFetchedOnce(t *testing.T) {
	dir, hash := install(t)
	for release, want := range map[string]string{"9.9.9": "set sha256.package", Default: known[Default] + " was expect"} {
		if _, err := Resolve(t.Context(), Files{Runtime: release}, ""); err == nil || errors.Is(err, ErrFetch) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", release, err, want)
		}
	}

	first, err := Resolve(t.Context(), Files{Runtime: "9.9.9"}, hash)
	if content, _ := os.ReadFile(first.Firmware); err != nil || string(content) != "firmware\n" {
		t.Fatalf("%+v, %v", first, err)
	}
	if err := os.Remove(dir + "/release.tgz"); err != nil {
		t.Fatal(err)
	}
	if again, err := Resolve(t.Context(), Files{Runtime: "9.9.9"}, hash); err != nil || again != first {
		t.Errorf("from the cache: %+v, %v", again, err)
	}
	if _, err := Resolve(t.Context(), Files{Runtime: Default}, ""); !errors.Is(err, ErrFetch) {
		t.Errorf("when npm fails: %v", err)
	}
}

func TestPathsNeedNoNetwork(t *testing.T) {
	dir, _ := install(t)
	t.Setenv("PATH", "")
	runtime := filepath.Join(dir, "package/bin/msb")
	got, err := Resolve(t.Context(), Files{Runtime: runtime}, "")
	if want := (Files{runtime, filepath.Join(dir, "package/lib/libkrunfw.so.5.6.1")}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := Resolve(t.Context(), Files{Runtime: dir + "/npm"}, ""); err == nil || !strings.Contains(err.Error(), "key firmware") {
		t.Errorf("without libkrunfw: %v", err)
	}
}
