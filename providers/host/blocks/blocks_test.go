package blocks

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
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
