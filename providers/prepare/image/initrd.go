package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// guestModules are what a guest needs to find its disks and console and to overlay its root.
var guestModules = []string{"virtio_mmio", "virtio_blk", "virtio_console", "ext4", "overlay"}

// networkModule is for guests with a network. A kernel without it still serves all others.
const networkModule = "virtio_net"

// Landmarks are the files by which another host finds the same modules, and so the same cached initramfs.
func (k Kernel) Landmarks() []string {
	return append(k.networkModule(), filepath.Join(k.ModuleDir, "modules.builtin"))
}

func (k Kernel) networkModule() []string {
	found, _ := filepath.Glob(filepath.Join(k.ModuleDir, "kernel/drivers/net", networkModule+".ko*")) // A bad pattern finds none.
	return found
}

func (k Kernel) guestModules() []string {
	if len(k.networkModule()) > 0 {
		return append(slices.Clip(guestModules), networkModule)
	}
	return guestModules
}

// Executable is a file at the top of an initramfs. The kernel starts the one named init.
type Executable struct {
	Name    string
	Content []byte
}

// Initrd returns an initramfs with the executables, and with the named modules and those that they
// need as /modules/NN-name.ko, in load order. A kernel that came without modules must have them built in.
func (k Kernel) Initrd(ctx context.Context, moduleNames []string, executables ...Executable) (string, error) {
	parts := append([]string{layout, k.key, k.ModuleDir}, moduleNames...)
	for _, e := range executables {
		parts = append(parts, fmt.Sprintf("%s %x", e.Name, sha256.Sum256(e.Content)))
	}
	dir, err := cache.Entry(ctx, "initrd", cache.Key(parts...), func(dir string) error {
		modules, err := k.Modules(moduleNames...)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(dir, "initrd.cpio"), 0o644, func(w io.Writer) error { return writeInitrd(w, executables, modules) })
	})
	return filepath.Join(dir, "initrd.cpio"), err
}

func writeInitrd(w io.Writer, executables []Executable, modules []Module) error {
	entries := []cpioEntry{
		{name: "dev", mode: syscall.S_IFDIR | 0o755},
		{name: "dev/console", mode: syscall.S_IFCHR | 0o600, major: 5, minor: 1},
		{name: "modules", mode: syscall.S_IFDIR | 0o755},
	}
	for _, e := range executables {
		entries = append(entries, cpioEntry{name: e.Name, mode: syscall.S_IFREG | 0o755, content: e.Content})
	}
	for i, module := range modules {
		entries = append(entries, cpioEntry{name: fmt.Sprintf("modules/%02d-%s.ko", i, module.Name), mode: syscall.S_IFREG | 0o644, content: module.Object})
	}
	for i, entry := range append(entries, cpioEntry{name: "TRAILER!!!"}) {
		if err := entry.write(w, i+1); err != nil {
			return err
		}
	}
	return nil
}

// cpioEntry is a member of a "newc" archive, as the kernel's initramfs buffer format describes it.
type cpioEntry struct {
	name               string
	mode, major, minor int
	content            []byte
}

func (e cpioEntry) write(w io.Writer, inode int) error {
	const links, unused = 1, 0
	header := []byte("070701")
	for _, field := range []int{inode, e.mode, unused, unused, links, unused, len(e.content), unused, unused, e.major, e.minor, len(e.name) + 1, unused} {
		header = fmt.Appendf(header, "%08x", field)
	}
	header = append(header, e.name+"\x00"...)
	_, err := w.Write(slices.Concat(header, make([]byte, -len(header)&3), e.content, make([]byte, -len(e.content)&3)))
	return err
}
