package blocks

import (
	"context"
	"errors"
	"os"
)

// Copy makes a new, private, sparse copy of a file.
func Copy(ctx context.Context, from, to string) error {
	src, size, err := sized(os.Open(from))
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

// maxGap is how many pages a virtual disk writes in about the time that one more request takes.
const maxGap = 16

// WritePages writes the wanted pages of data, which belongs at offset. It also writes those in a short
// gap between them, so all of data must be right.
func WritePages(f *os.File, offset int64, data []byte, wanted func(index int, page []byte) bool) error {
	start, end := 0, 0
	for at := 0; at < len(data); at += PageSize {
		page := data[at:min(at+PageSize, len(data))]
		if !wanted(at/PageSize, page) {
			continue
		}
		if start == end || at-end > maxGap*PageSize {
			if _, err := f.WriteAt(data[start:end], offset+int64(start)); err != nil {
				return err
			}
			start = at
		}
		end = at + len(page)
	}
	_, err := f.WriteAt(data[start:end], offset+int64(start))
	return err
}
