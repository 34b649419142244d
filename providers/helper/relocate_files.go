package helper

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// eachOwnFile visits the regular files and links below dir. What is mounted there is somebody else's.
func eachOwnFile(dir string, visit func(path string, stat *unix.Statx_t) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Statx_t
		if err == nil {
			err = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &stat)
		}
		switch mounted := stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0; {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case mounted && entry.IsDir():
			return fs.SkipDir
		case mounted || !entry.Type().IsRegular() && entry.Type() != fs.ModeSymlink:
			return nil
		}
		return visit(path, &stat)
	})
}

func isLink(stat *unix.Statx_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFLNK }

// rewriteText renames paths in the links and the small text files of a backend's scratch directory,
// where a target's scripts keep what they were told at the create, such as an OCI bundle.
func rewriteText(dir string, renames *strings.Replacer) error {
	const maxSize = 1 << 20
	return eachOwnFile(dir, func(path string, stat *unix.Statx_t) error {
		if isLink(stat) {
			target, err := os.Readlink(path)
			if renamed := renames.Replace(target); renamed != target {
				return renameio.Symlink(renamed, path)
			}
			return err
		}
		if stat.Size > maxSize {
			return nil
		}
		data, err := os.ReadFile(path)
		renamed := renames.Replace(string(data))
		if err != nil || renamed == string(data) || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return err
		}
		return renameio.WriteFile(path, []byte(renamed), 0o600, renameio.WithTempDir(filepath.Dir(path)))
	})
}

// findMention returns a file below dir that holds a word other than at the end of an allowed path.
func findMention(dir string, words, allowed []string) (found string, err error) {
	err = eachOwnFile(dir, func(path string, stat *unix.Statx_t) error {
		var content io.Reader
		if isLink(stat) {
			target, err := os.Readlink(path)
			if err != nil {
				return err
			}
			content = strings.NewReader(target)
		} else {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			content = file
		}
		mentioned, err := mentions(content, words, allowed)
		if mentioned {
			found, err = path, fs.SkipAll
		}
		return err
	})
	return found, err
}

func mentions(content io.Reader, words, allowed []string) (bool, error) {
	var window []byte
	for {
		// What was searched already stays in sight, as the start of a path that ends in the next block.
		window = append(window[:0], window[max(0, len(window)-unix.PathMax):]...)
		searched := len(window)
		window = slices.Grow(window, 64<<10)
		n, err := content.Read(window[searched:cap(window)])
		window = window[:searched+n]
		for _, word := range words {
			for end := max(0, searched-len(word)+1); ; {
				i := bytes.Index(window[end:], []byte(word))
				if i < 0 {
					break
				}
				end += i + len(word)
				if !slices.ContainsFunc(allowed, func(path string) bool { return bytes.HasSuffix(window[:end], []byte(path)) }) {
					return true, nil
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
}
