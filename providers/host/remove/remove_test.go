package remove

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain runs the tests again in a mount namespace of their own.
func TestMain(m *testing.M) {
	const inside = "WAKEPROOF_TEST_OWN_MOUNTS"
	if os.Getenv(inside) != "" {
		os.Exit(m.Run())
	}
	again := exec.Command(os.Args[0], os.Args[1:]...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if err := again.Run(); err != nil {
		println("these tests mount, and so need root:", err.Error())
		os.Exit(1)
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func mount(t *testing.T, source, point, kind string, flags uintptr) {
	t.Helper()
	must(t, unix.Mount(source, point, kind, flags, ""))
	t.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
}

func TestTreeSparesWhatLiesBehindMountsAndLinks(t *testing.T) {
	for name, plant := range map[string]func(t *testing.T, users, tree string){
		"a link": func(t *testing.T, users, tree string) { must(t, os.Symlink(users, tree+"/link")) },
		"a link as the root": func(t *testing.T, users, tree string) {
			must(t, Tree(tree), os.Symlink(users, tree))
		},
		"a bind mount":        func(t *testing.T, users, tree string) { mount(t, users, tree+"/a b", "", unix.MS_BIND) },
		"a mount as the root": func(t *testing.T, users, tree string) { mount(t, users, tree, "", unix.MS_BIND) },
		"a mounted file": func(t *testing.T, users, tree string) {
			mount(t, users+"/sub/precious", tree+"/a b/file", "", unix.MS_BIND)
		},
		"stacked mounts": func(t *testing.T, users, tree string) {
			mount(t, users, tree+"/a b", "", unix.MS_BIND)
			mount(t, "none", tree+"/a b", "tmpfs", 0)
		},
		"a shared recursive bind": func(t *testing.T, users, tree string) {
			mount(t, "none", users, "tmpfs", 0)
			must(t, unix.Mount("", users, "", unix.MS_SHARED, ""), os.Mkdir(users+"/sub", 0o700))
			mount(t, "none", users+"/sub", "tmpfs", 0)
			must(t, os.WriteFile(users+"/sub/precious", nil, 0o600))
			mount(t, users, tree+"/a b", "", unix.MS_BIND|unix.MS_REC)
		},
	} {
		t.Run(name, func(t *testing.T) {
			users, tree := t.TempDir(), filepath.Join(t.TempDir(), "tree")
			must(t, os.Mkdir(users+"/sub", 0o700), os.WriteFile(users+"/sub/precious", nil, 0o600),
				os.MkdirAll(tree+"/a b", 0o700), os.WriteFile(tree+"/a b/file", nil, 0o600))
			plant(t, users, tree)
			if err := Tree(tree + "/"); err != nil || exists(tree) || !exists(users+"/sub/precious") {
				t.Errorf("%v; the tree exists: %t; the user's file exists: %t", err, exists(tree), exists(users+"/sub/precious"))
			}
		})
	}
}

func TestAnOrdinaryUserRemovesAllButTheMount(t *testing.T) {
	const nobody = 65534
	base := t.TempDir()
	must(t, os.Chmod(filepath.Dir(base), 0o711), os.Chown(base, nobody, nobody), syscall.Setresuid(nobody, nobody, 0))
	root := func() { must(t, syscall.Setresuid(0, 0, 0)) }
	defer root()
	users, tree := base+"/users", base+"/tree"
	must(t, os.MkdirAll(users+"/precious", 0o700), os.MkdirAll(tree+"/mounted", 0o700), os.MkdirAll(tree+"/locked/inner", 0o700), os.Chmod(tree+"/locked", 0))
	root()
	mount(t, users, tree+"/mounted", "", unix.MS_BIND)
	must(t, syscall.Setresuid(nobody, nobody, 0))
	err := Tree(tree)
	if err == nil || !strings.Contains(err.Error(), tree+"/mounted is busy or still mounted") || exists(tree+"/locked") || !exists(users+"/precious") {
		t.Errorf("%v; the locked directory exists: %t; the user's file exists: %t", err, exists(tree+"/locked"), exists(users+"/precious"))
	}
}
