// Package blocks hashes and copies large sparse files a block at a time, on every core, without
// reading their holes. It touches only the files that it is handed.
package blocks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Size is the unit of hashing: one huge page.
const Size = 2 << 20

// Digest identifies a file's content, against accident and not against an adversary.
type Digest struct {
	Size int64 `json:"size"`
	// Blocks maps a block's number to its XXH3 in hex. Blocks of zeros are left out.
	Blocks map[int64]string `json:"blocks"`
}

// Hasher builds a Digest from blocks that come in any order, from any goroutine.
type Hasher struct {
	mu     sync.Mutex
	Digest Digest
}

// Set records the content of one block.
func (h *Hasher) Set(block int64, data []byte) {
	var sum string
	if !Zero(data) {
		sum = fmt.Sprintf("%016x", xxh3.Hash(data))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if sum == "" {
		delete(h.Digest.Blocks, block)
	} else {
		h.Digest.Blocks[block] = sum
	}
}

var zeros [4096]byte

// Zero reports whether every byte is zero.
func Zero(data []byte) bool {
	for page := range slices.Chunk(data, len(zeros)) {
		if !bytes.Equal(page, zeros[:len(page)]) {
			return false
		}
	}
	return true
}

// Each calls do for each block on several goroutines.
func Each(ctx context.Context, numbers []int64, do func(block int64) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	// More workers than cores, so that hashing goes on while others wait for the disk.
	for range min(len(numbers), 4*runtime.GOMAXPROCS(0), 16) {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(len(numbers)); i = next.Add(1) {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := do(numbers[i-1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Scan hands do, from several goroutines, every block of a file that is not wholly a hole.
// The data is read-only, and valid until do returns.
func Scan(ctx context.Context, f *os.File, size int64, do func(block int64, data []byte) error) error {
	var numbers []int64
	for offset := int64(0); offset < size; {
		start, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		numbers = append(numbers, start/Size)
		offset = (start/Size + 1) * Size
	}
	if len(numbers) == 0 {
		return nil
	}
	// A mapping spares the copy, and with this advice the kernel reads and caches the file in huge
	// pages, which makes everything that is later done to the cache 512 times less work.
	mapping, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("mapping %s: %w", f.Name(), err)
	}
	defer func() { _ = unix.Munmap(mapping) }()
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	return Each(ctx, numbers, func(block int64) (err error) {
		data := mapping[block*Size : min((block+1)*Size, size)]
		// A page that cannot be read is a fault here, where it would be an error from read.
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			_ = unix.Madvise(data, unix.MADV_DONTNEED)
			caught := recover()
			if _, fault := caught.(interface{ Addr() uintptr }); fault {
				err = fmt.Errorf("reading %s at offset %#x: %w", f.Name(), block*Size, unix.EIO)
			} else if caught != nil {
				panic(caught)
			}
		}()
		_ = unix.Madvise(data, unix.MADV_POPULATE_READ) // Waits for the disk without holding up the Go scheduler.
		return do(block, data)
	})
}

func open(path string) (*os.File, int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, size, nil
}

// Hash returns a file's Digest.
func Hash(ctx context.Context, path string) (Digest, error) {
	f, size, err := open(path)
	if err != nil {
		return Digest{}, err
	}
	defer f.Close()
	h := Hasher{Digest: Digest{Size: size, Blocks: map[int64]string{}}}
	err = Scan(ctx, f, size, func(block int64, data []byte) error {
		h.Set(block, data)
		return nil
	})
	return h.Digest, err
}

// Difference says how got differs from d, or is empty.
func (d Digest) Difference(got Digest) string {
	if got.Size != d.Size {
		return fmt.Sprintf("it has %d bytes, not %d", got.Size, d.Size)
	}
	for _, block := range slices.Sorted(maps.Keys(union(d.Blocks, got.Blocks))) {
		if d.Blocks[block] != got.Blocks[block] {
			return fmt.Sprintf("the block at offset %#x has changed", block*Size)
		}
	}
	return ""
}

func union(a, b map[int64]string) map[int64]string {
	all := map[int64]string{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	return all
}

// Copy makes a new, private, sparse copy of a file.
func Copy(ctx context.Context, from, to string) error {
	src, size, err := open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = dst.Truncate(size)
	if err == nil {
		err = Scan(ctx, src, size, func(block int64, data []byte) error {
			return WritePages(dst, block*Size, data, func(_ int, page []byte) bool { return !Zero(page) })
		})
	}
	return errors.Join(err, dst.Close())
}

// PageSize is the unit of writing.
const PageSize = 4096

// WritePages writes the wanted pages of data, which belongs at offset, with one call for each run of them.
func WritePages(f *os.File, offset int64, data []byte, wanted func(index int, page []byte) bool) error {
	for start := 0; start < len(data); start += PageSize {
		end := start
		for end < len(data) && wanted(end/PageSize, data[end:min(end+PageSize, len(data))]) {
			end = min(end+PageSize, len(data))
		}
		if _, err := f.WriteAt(data[start:end], offset+int64(start)); err != nil {
			return err
		}
		start = end
	}
	return nil
}
