package qemu

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
)

// A restored guest's RAM is a private mapping of its snapshot's memory file, so the kernel knows
// exactly which pages it has changed: those that no longer come from the file. The machine keeps a
// hard link to that file, its base. Once the snapshot has been deleted nobody else has the base, and
// the next capture brings it up to date in place. That cannot disturb the guest even if the capture
// fails: a page of which the guest has no copy of its own is only ever written with what it holds.
const (
	baseFile   = "base"
	baseDigest = "base.json"
)

const pagesPerBlock = blocks.Size / blocks.PageSize

// keepBase notes the file that a machine is about to be restored from.
func (m machine) keepBase(memoryFile string, digest blocks.Digest) error {
	if err := writeJSON(m.path(baseDigest), digest); err != nil {
		return err
	}
	// Across file systems there is no link, and the next capture writes everything.
	if err := os.Link(memoryFile, m.path(baseFile)); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	return nil
}

// saveMemory writes a paused guest's RAM to path, and returns the digest of what it read from the guest.
func (m machine) saveMemory(ctx context.Context, mon *monitor, path string) (blocks.Digest, error) {
	ram, err := m.findRAM(mon)
	if err != nil {
		return blocks.Digest{}, err
	}
	hasher := blocks.Hasher{Digest: blocks.Digest{Size: ram.size, Blocks: map[int64]string{}}}
	changed, err := m.startFromBase(ram, path, &hasher.Digest)
	if err != nil {
		return blocks.Digest{}, err
	}
	file, err := openMemoryFile(path, ram.size)
	if err != nil {
		return blocks.Digest{}, err
	}
	var numbers []int64
	pagesOf := slices.Collect(slices.Chunk(changed, pagesPerBlock))
	for block, pages := range pagesOf {
		if slices.Contains(pages, true) {
			numbers = append(numbers, int64(block))
		}
	}
	err = blocks.Each(ctx, numbers, func(block int64, buffer []byte) error {
		offset := block * blocks.Size
		data := buffer[:min(blocks.Size, ram.size-offset)]
		if err := ram.read(data, offset); err != nil {
			return err
		}
		hasher.Set(block, data)
		return file.update(offset, data, pagesOf[block])
	})
	return hasher.Digest, errors.Join(err, file.close())
}

// memoryFile is a memory file that is being brought up to date.
type memoryFile struct {
	cached *os.File
	// direct bypasses the page cache, where the file system can.
	direct *os.File
}

func openMemoryFile(path string, size int64) (memoryFile, error) {
	cached, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return memoryFile{}, err
	}
	f := memoryFile{cached: cached}
	f.direct, err = blocks.OpenDirect(path, os.O_WRONLY)
	if err = errors.Join(err, cached.Truncate(size)); err != nil {
		return memoryFile{}, errors.Join(err, f.close())
	}
	return f, nil
}

func (f memoryFile) close() error { return errors.Join(f.cached.Close(), f.direct.Close()) }

// update writes the changed pages of one block.
func (f memoryFile) update(offset int64, data []byte, changed []bool) error {
	// A block that is still a hole needs no zeros, and its long runs are best sent straight to the disk.
	if next, err := f.cached.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) || err == nil && next >= offset+int64(len(data)) {
		return blocks.WritePages(f.direct, offset, data, func(i int, page []byte) bool { return changed[i] && !blocks.Zero(page) })
	}
	// Scattered pages go through the cache, which sends many at once.
	if err := blocks.WritePages(f.cached, offset, data, func(i int, _ []byte) bool { return changed[i] }); err != nil {
		return err
	}
	// Let the disk work while the rest is read. The sync that follows reports any failure.
	_ = unix.SyncFileRange(int(f.cached.Fd()), offset, int64(len(data)), unix.SYNC_FILE_RANGE_WRITE)
	return nil
}

// startFromBase puts the base at path, with its digest in digest, if nobody else has it. It returns,
// for each page of RAM, whether it may differ from what is at path now.
func (m machine) startFromBase(ram guestRAM, path string, digest *blocks.Digest) ([]bool, error) {
	changed, err := ram.privatePages()
	if err != nil {
		return nil, err
	}
	recorded, err := os.ReadFile(m.path(baseDigest))
	if errors.Is(err, os.ErrNotExist) { // Anonymous memory, where an untouched page is zero.
		return changed, nil
	} else if err != nil {
		return nil, err
	}
	var base blocks.Digest
	if err := json.Unmarshal(recorded, &base); err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if unix.Stat(m.path(baseFile), &stat) == nil && stat.Nlink == 1 && os.Link(m.path(baseFile), path) == nil {
		*digest = base
		return changed, nil
	}
	for page := range changed {
		changed[page] = changed[page] || base.Blocks[int64(page/pagesPerBlock)] != ""
	}
	return changed, nil
}

// isBase reports whether a memory file is the one that the guest's RAM is mapped from.
func (m machine) isBase(path string) bool {
	base, _ := os.Stat(m.path(baseFile))
	file, _ := os.Stat(path)
	return os.SameFile(base, file)
}

// guestRAM is where a guest's RAM lies in QEMU's address space.
type guestRAM struct {
	pid     int
	address uint64
	size    int64
}

func (m machine) findRAM(mon *monitor) (guestRAM, error) {
	process, err := m.process()
	if err != nil {
		return guestRAM{}, err
	}
	answer, err := query[string](mon, "human-monitor-command", arguments{"command-line": "gpa2hva 0"}, nil)
	if err != nil {
		return guestRAM{}, err
	}
	found := regexp.MustCompile(`\(ram\) is 0x([0-9a-f]+)`).FindStringSubmatch(answer)
	if found == nil {
		return guestRAM{}, providers.OwnerWakeproof.Errorf("QEMU did not say where the guest's RAM is: %.100q", answer)
	}
	address, err := strconv.ParseUint(found[1], 16, 64)
	return guestRAM{pid: process.PID, address: address, size: int64(m.Spec.MemoryMiB) << 20}, err
}

func (r guestRAM) read(data []byte, offset int64) error {
	local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	remote := unix.RemoteIovec{Base: uintptr(r.address) + uintptr(offset), Len: len(data)}
	n, err := unix.ProcessVMReadv(r.pid, []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
	if err == nil && n < len(data) {
		err = syscall.EFAULT
	}
	if errors.Is(err, unix.EPERM) {
		return providers.OwnerHost.Errorf("this host does not let QEMU's memory be read; use snapshot=stream: %w", err)
	} else if err != nil {
		return fmt.Errorf("reading the guest's RAM at %#x: %w", offset, err)
	}
	return nil
}

// privatePages says for each page whether QEMU has a copy of its own, in memory or in swap.
// The bits are those of the kernel's Documentation/admin-guide/mm/pagemap.rst.
func (r guestRAM) privatePages() ([]bool, error) {
	const present, swapped, fromFile = 1 << 63, 1 << 62, 1 << 61
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", r.pid))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	private := make([]bool, r.size/blocks.PageSize)
	buffer := make([]byte, 256<<10)
	for first := 0; first < len(private); first += len(buffer) / 8 {
		entries := buffer[:min(len(buffer), 8*(len(private)-first))]
		if _, err := pagemap.ReadAt(entries, 8*(int64(r.address/blocks.PageSize)+int64(first))); err != nil {
			return nil, err
		}
		for i := range len(entries) / 8 {
			entry := binary.NativeEndian.Uint64(entries[8*i:])
			private[first+i] = entry&swapped != 0 || entry&(present|fromFile) == present
		}
	}
	return private, nil
}
