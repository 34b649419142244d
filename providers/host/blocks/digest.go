package blocks

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"
)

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

// Hash returns a file's Digest.
func Hash(ctx context.Context, path string) (Digest, error) {
	f, size, err := sized(os.Open(path))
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

// HashDirect is Hash for a file that is not in the page cache, and is not wanted there.
func HashDirect(ctx context.Context, path string) (Digest, error) {
	f, size, err := sized(OpenDirect(path, os.O_RDONLY))
	if err != nil {
		return Digest{}, err
	}
	defer f.Close()
	numbers, err := withData(f, size)
	if err != nil {
		return Digest{}, err
	}
	h := Hasher{Digest: Digest{Size: size, Blocks: map[int64]string{}}}
	err = Each(ctx, numbers, func(block int64, buffer []byte) error {
		// Only whole sectors can be asked for, even at the end of the file.
		n, err := f.ReadAt(buffer, block*Size)
		if int64(n) < min(Size, size-block*Size) {
			return fmt.Errorf("reading %s at offset %#x: %w", path, block*Size, err)
		}
		h.Set(block, buffer[:n])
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
