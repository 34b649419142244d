package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// guestModules are what a guest needs to find its disks and console and to overlay its root.
var guestModules = []string{"virtio_ring", "virtio", "virtio_mmio", "virtio_blk", "virtio_console", "overlay"}

// initrd returns an initramfs with the guest binary as /init and the kernel's modules, in load
// order, as /modules/NN-name.ko. A kernel that came without modules must have them built in.
func initrd(ctx context.Context, guest string, kernel Kernel) (string, error) {
	sum, err := cache.Fingerprint(ctx, guest)
	if err != nil {
		return "", err
	}
	dir, err := cache.Entry(ctx, "initrd", cache.Key(layout, sum, kernel.key, kernel.ModuleDir), func(dir string) error {
		modules, err := kernel.Modules(guestModules...)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(dir, "initrd.cpio"), 0o644, func(w io.Writer) error { return writeInitrd(w, guest, modules) })
	})
	return filepath.Join(dir, "initrd.cpio"), err
}

func writeInitrd(w io.Writer, guest string, modules []Module) error {
	init, err := os.Open(guest)
	if err != nil {
		return err
	}
	defer init.Close()
	info, err := init.Stat()
	if err != nil {
		return err
	}
	entries := []cpioEntry{
		{name: "dev", mode: syscall.S_IFDIR | 0o755},
		{name: "dev/console", mode: syscall.S_IFCHR | 0o600, major: 5, minor: 1},
		{name: "init", mode: syscall.S_IFREG | 0o755, size: info.Size(), content: init},
		{name: "modules", mode: syscall.S_IFDIR | 0o755},
	}
	for i, module := range modules {
		entries = append(entries, cpioEntry{
			name: fmt.Sprintf("modules/%02d-%s.ko", i, module.Name), mode: syscall.S_IFREG | 0o644,
			size: int64(len(module.Object)), content: bytes.NewReader(module.Object),
		})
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
	size               int64
	content            io.Reader
}

func (e cpioEntry) write(w io.Writer, inode int) error {
	const links, unused = 1, 0
	header := []byte("070701")
	for _, field := range []int{inode, e.mode, unused, unused, links, unused, int(e.size), unused, unused, e.major, e.minor, len(e.name) + 1, unused} {
		header = fmt.Appendf(header, "%08x", field)
	}
	header = append(header, e.name+"\x00"...)
	if _, err := w.Write(append(header, make([]byte, -len(header)&3)...)); err != nil || e.size == 0 {
		return err
	}
	_, err := io.CopyN(w, e.content, e.size)
	_, padErr := w.Write(make([]byte, -e.size&3))
	return errors.Join(err, padErr)
}
