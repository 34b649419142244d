package blocks

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func sparse(t rapid.TB, path string, size int64, offsets []int64) {
	f, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	err = f.Truncate(size)
	for _, offset := range offsets {
		_, writeErr := f.WriteAt([]byte{7}, offset)
		err = errors.Join(err, writeErr)
	}
	if err := errors.Join(err, f.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestDigestsDifferExactlyWhenContentDoes(t *testing.T) {
	dir := t.TempDir()
	a, b, c := filepath.Join(dir, "a"), filepath.Join(dir, "b"), filepath.Join(dir, "copy")
	edges := rapid.SampledFrom([]int64{0, 4095, 4096, Size - 1, Size, 2 * Size})
	// Each seed is one case, so that every run tries the same ones.
	for seed := range 40 {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int64{0, 2*Size + 1, 2*Size + 1, 3 * Size}), 2, 2).Example(seed)
		sparse(t, a, sizes[0], rapid.SliceOfN(edges, 0, 2).Example(seed))
		sparse(t, b, sizes[1], rapid.SliceOfN(edges, 0, 2).Example(seed/2))
		_ = os.Remove(c)
		copyErr := Copy(t.Context(), b, c)
		digestA, errA := Hash(t.Context(), a)
		digestC, errC := Hash(t.Context(), c)
		contentA, _ := os.ReadFile(a)
		contentB, _ := os.ReadFile(b)
		contentC, _ := os.ReadFile(c)
		if err := errors.Join(copyErr, errA, errC); err != nil || !bytes.Equal(contentB, contentC) {
			t.Fatalf("seed %d: the copy differs: %v", seed, err)
		}
		if direct, err := HashDirect(t.Context(), c); err != nil || digestC.Difference(direct) != "" {
			t.Fatalf("seed %d: past the cache, %s: %v", seed, digestC.Difference(direct), err)
		}
		if difference := digestA.Difference(digestC); (difference == "") != bytes.Equal(contentA, contentB) {
			t.Fatalf("seed %d: the difference is %q", seed, difference)
		}
	}
}

func TestAFileThatShrinksUnderAScanIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	sparse(t, path, Size, []int64{0})
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	err = Scan(t.Context(), f, Size, func(_ int64, data []byte) error {
		if err := os.Truncate(path, 0); err != nil || Zero(data) {
			return errors.Join(err, errors.New("it read as zeros"))
		}
		return nil
	})
	if !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
}

func TestOnlyWantedPagesAndShortGapsAreWritten(t *testing.T) {
	const pages, offset = 4 * maxGap, 3 * PageSize
	data := bytes.Repeat([]byte{7}, pages*PageSize-1)
	for seed := range 100 {
		wanted := rapid.SliceOfN(rapid.IntRange(0, pages-1), 0, 6).Example(seed)
		slices.Sort(wanted)
		want := make([]byte, offset+len(data))
		for i, page := range wanted {
			from := page
			if i > 0 && page-wanted[i-1]-1 <= maxGap {
				from = wanted[i-1]
			}
			copy(want[offset+from*PageSize:], data[from*PageSize:min((page+1)*PageSize, len(data))])
		}
		path := filepath.Join(t.TempDir(), "file")
		sparse(t, path, int64(len(want)), nil)
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil {
			err = errors.Join(WritePages(f, offset, data, func(i int, _ []byte) bool { return slices.Contains(wanted, i) }), f.Close())
		}
		if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("pages %v: the file differs: %v", wanted, err)
		}
	}
}
