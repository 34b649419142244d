// Package blocks hashes and copies large sparse files a block at a time, on every core, without
// reading their holes. It touches only the files that it is handed.
package blocks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Size is the unit of hashing: one huge page.
const Size = 2 << 20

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

// Each calls do for each block on several goroutines. Each has a buffer of its own, of Size bytes,
// which suits a file from OpenDirect.
func Each(ctx context.Context, numbers []int64, do func(block int64, buffer []byte) error) error {
	// More workers than cores, so that hashing goes on while others wait for the disk.
	workers := min(len(numbers), 4*runtime.GOMAXPROCS(0), 16)
	if workers == 0 {
		return nil
	}
	buffers, err := unix.Mmap(-1, 0, workers*Size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(buffers) }()
	_ = unix.Madvise(buffers, unix.MADV_HUGEPAGE) // The disk then takes a block in one piece.
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for buffer := range slices.Chunk(buffers, Size) {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(len(numbers)); i = next.Add(1) {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := do(numbers[i-1], buffer); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// withData lists the blocks of a file that are not wholly a hole.
func withData(f *os.File, size int64) (numbers []int64, err error) {
	for offset := int64(0); offset < size; {
		start, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return nil, err
		}
		numbers = append(numbers, start/Size)
		offset = (start/Size + 1) * Size
	}
	return numbers, nil
}

// Scan hands do, from several goroutines, every block of a file that is not wholly a hole.
// The data is read-only, and valid until do returns.
func Scan(ctx context.Context, f *os.File, size int64, do func(block int64, data []byte) error) error {
	numbers, err := withData(f, size)
	if err != nil || len(numbers) == 0 {
		return err
	}
	// A mapping spares the copy, and with this advice the kernel reads and caches the file in huge
	// pages, which makes everything that is later done to the cache 512 times less work.
	mapping, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("mapping %s: %w", f.Name(), err)
	}
	defer func() { _ = unix.Munmap(mapping) }()
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	return Each(ctx, numbers, func(block int64, _ []byte) (err error) {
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

// OpenDirect opens a file so that reads and writes bypass the page cache, where the file system can.
func OpenDirect(path string, flag int) (*os.File, error) {
	f, err := os.OpenFile(path, flag|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) {
		return os.OpenFile(path, flag, 0)
	}
	return f, err
}

// sized takes what opening a file returned, and adds the file's size.
func sized(f *os.File, err error) (*os.File, int64, error) {
	if err != nil {
		return nil, 0, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, size, nil
}
