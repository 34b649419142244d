package image

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// Kernel is a Linux kernel for guests.
type Kernel struct {
	Release string
	// BzImage is the compressed kernel, and ELF the same unpacked, which QEMU boots sooner by PVH.
	// A user's kernel is only the one of the two that it was given as.
	BzImage, ELF string
	// ModuleDir is empty for a kernel that came without modules.
	ModuleDir string

	key string
}

// OpenKernel describes the user's own kernel, a bzImage or an ELF file. Modules only fit the build
// that they came with, so they are looked for where that kernel's package or installation has them.
func OpenKernel(ctx context.Context, path string) (Kernel, error) {
	file, err := os.Open(path)
	if err != nil {
		return Kernel{}, fmt.Errorf("guest kernel: %w", err)
	}
	defer file.Close()
	var kernel Kernel
	if header, err := readBootHeader(file); err == nil {
		kernel = Kernel{BzImage: path, Release: header.release}
	} else if release := elfRelease(file); release != "" {
		kernel = Kernel{ELF: path, Release: release}
	} else {
		return Kernel{}, fmt.Errorf("%s is not a Linux kernel for x86-64, as a bzImage or an ELF file", path)
	}
	beside := filepath.Dir(path)
	kernel.ModuleDir = findModules(kernel.Release, beside, filepath.Dir(beside), "/")
	if kernel.ModuleDir == "" {
		if stock, err := DistributionKernel(ctx); err == nil && stock.Release == kernel.Release {
			kernel.ModuleDir = stock.ModuleDir
		}
	}
	kernel.key, err = cache.Fingerprint(ctx, path)
	return kernel, err
}

func findModules(release string, roots ...string) string {
	for _, root := range roots {
		for _, lib := range []string{"lib", "usr/lib"} {
			dir := filepath.Join(root, lib, "modules", release)
			if _, err := os.Stat(filepath.Join(dir, "modules.builtin")); err == nil {
				return dir
			}
		}
	}
	return ""
}

// bootHeader holds what we need of the x86 boot protocol's setup header.
type bootHeader struct {
	release string
	payload *io.SectionReader
}

var (
	releasePrefix = regexp.MustCompile(`^\d[\w.+~-]*`)
	banner        = regexp.MustCompile(`Linux version (\d[\w.+~-]*) \(`)
)

func readBootHeader(image io.ReaderAt) (bootHeader, error) {
	const setupSectors, magic, versionOffset, payloadOffset, payloadLength = 0x1f1, 0x202, 0x20e, 0x248, 0x24c
	setup, version := make([]byte, 0x250), make([]byte, 64)
	if _, err := image.ReadAt(setup, 0); err != nil || string(setup[magic:magic+4]) != "HdrS" {
		return bootHeader{}, errors.New("not a bzImage")
	}
	le := binary.LittleEndian
	if _, err := image.ReadAt(version, 0x200+int64(le.Uint16(setup[versionOffset:]))); err != nil {
		return bootHeader{}, err
	}
	start := (int64(setup[setupSectors])+1)*512 + int64(le.Uint32(setup[payloadOffset:]))
	return bootHeader{
		release: string(releasePrefix.Find(version)),
		payload: io.NewSectionReader(image, start, int64(le.Uint32(setup[payloadLength:]))),
	}, nil
}

// unpack writes the ELF kernel. The payload ends with its size, which is no part of the stream.
func (h bootHeader) unpack(w io.Writer) error {
	var size uint32
	if err := binary.Read(io.NewSectionReader(h.payload, h.payload.Size()-4, 4), binary.LittleEndian, &size); err != nil {
		return err
	}
	plain, err := decompress(bufio.NewReader(h.payload))
	if plain == nil || err != nil {
		return errors.Join(errors.New("its compression is not gzip, lz4, xz or zstd"), err)
	}
	_, err = io.CopyN(w, plain, int64(size))
	return err
}

func elfRelease(file io.ReaderAt) string {
	const overlap = 128
	chunk := make([]byte, 1<<20)
	if _, err := file.ReadAt(chunk[:4], 0); err != nil || string(chunk[:4]) != "\x7fELF" {
		return ""
	}
	for offset := int64(0); ; offset += int64(len(chunk) - overlap) {
		n, err := file.ReadAt(chunk, offset)
		if match := banner.FindSubmatch(chunk[:n]); match != nil {
			return string(match[1])
		} else if err != nil {
			return ""
		}
	}
}
