// Package guestinit is the first process of a QEMU guest: it mounts the file systems and then runs
// the commands that the backend sends. It runs only inside a guest, as PID 1.
package guestinit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// boot leaves the initramfs for the image. The image is shared by all guests, so writes to the root
// go to RAM, where a snapshot captures them.
func boot() error {
	if err := mountAll(mount{"dev", "/dev", "devtmpfs", 0, ""}, mount{"sys", "/sys", "sysfs", 0, ""}); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	root, workspace := "/dev/vda", "/dev/vdb"
	if readOnly, _ := os.ReadFile("/sys/block/vda/ro"); strings.TrimSpace(string(readOnly)) != "1" {
		root, workspace = workspace, root
	}
	err := mountAll(mount{root, "/image", "ext4", unix.MS_RDONLY, ""}, mount{"changes", "/changes", "tmpfs", 0, "mode=755"})
	if err := errors.Join(err, os.Mkdir("/changes/upper", 0o755), os.Mkdir("/changes/work", 0o755)); err != nil {
		return err
	}
	err = mountAll(
		mount{"overlay", "/new", "overlay", 0, "lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work"},
		mount{workspace, "/new" + providers.GuestWorkspace, "ext4", unix.MS_NOATIME, "discard,noinit_itable"},
		mount{"/dev", "/new/dev", "", unix.MS_MOVE, ""},
		mount{"/sys", "/new/sys", "", unix.MS_MOVE, ""},
		mount{"proc", "/new/proc", "proc", 0, ""},
		mount{"shm", "/new/dev/shm", "tmpfs", 0, "mode=1777"},
		mount{"devpts", "/new/dev/pts", "devpts", 0, "ptmxmode=666"},
	)
	if err != nil {
		return err
	}
	_ = os.Remove("/new" + providers.GuestWorkspace + "/lost+found") // Gone already, or in use.
	return errors.Join(
		// The image has the same program. An emulator translates each copy in memory by itself, at boot and after every restore.
		unix.Mount("/init", "/new"+providers.GuestBinary, "", unix.MS_BIND, ""),
		os.Symlink("/proc/self/fd", "/new/dev/fd"), os.Symlink("fd/0", "/new/dev/stdin"),
		os.Symlink("fd/1", "/new/dev/stdout"), os.Symlink("fd/2", "/new/dev/stderr"),
		os.Chdir("/new"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/"),
		unix.Sethostname([]byte("sandbox")), raiseNetwork(),
	)
}

// loadModules loads in the order of the names.
func loadModules() error {
	paths, err := filepath.Glob("/modules/*.ko")
	if err != nil {
		return err
	}
	for _, path := range slices.DeleteFunc(paths, needless) {
		module, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil {
			return fmt.Errorf("loading %s: %w", path, err)
		}
	}
	return os.RemoveAll("/modules") //nolint:forbidigo // The guest's own files, before /proc is sure to exist.
}
