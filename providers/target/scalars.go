package target

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// text returns a scalar as it was written. Its errors never quote it, for it may be a secret.
func (v value) text() (string, error) {
	switch {
	case v.node.Kind != yaml.ScalarNode:
		return "", v.errorf("expected one value, not a list or a map; quote text that starts with [ or {")
	case strings.ContainsRune(v.node.Value, 0):
		return "", v.errorf("the value holds a NUL character")
	case isNull(v.node):
		return "", nil
	}
	return v.node.Value, nil
}

// word returns a scalar in lower case, without surrounding space.
func (v value) word() (string, error) {
	text, err := v.text()
	return strings.ToLower(strings.TrimSpace(text)), err
}

// scalar reads a word with parse, and says what it wanted if parse declines.
func scalar[T any](v value, wanted string, parse func(word string) (T, bool)) (T, error) {
	word, err := v.word()
	parsed, ok := parse(word)
	if err == nil && !ok {
		err = v.errorf("expected %s, not %.80q", wanted, v.node.Value)
	}
	return parsed, err
}

func oneOf[T ~string](choices ...T) func(value) (T, error) {
	return func(v value) (T, error) {
		return scalar(v, "one of "+join(choices), func(word string) (T, bool) {
			return T(foldKey(word)), slices.Contains(choices, T(foldKey(word)))
		})
	}
}

func join[T ~string](words []T) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}

func (v value) boolean() (bool, error) {
	return scalar(v, "true or false", func(word string) (bool, bool) {
		yes := slices.Contains([]string{"true", "yes", "on", "1"}, word)
		return yes, yes || slices.Contains([]string{"false", "no", "off", "0"}, word)
	})
}

func (v value) cpus() (int, error) {
	return scalar(v, "a whole number from 1 to 255", func(word string) (int, bool) {
		n, err := strconv.ParseUint(strings.TrimSuffix(word, ".0"), 10, 8)
		return int(n), err == nil && n > 0
	})
}

var sizeForm = regexp.MustCompile(`^(\d+(?:\.\d+)?)\p{Zs}*([kmgt])i?b?$`)

// size reads every unit as a power of 1024, as QEMU, Docker and msb do for memory. A bare number is
// refused: they disagree on what it means.
func (v value) size() (Size, error) {
	return scalar(v, "a whole number of MiB up to 4TiB, with its unit, such as 256MiB or 1.5GiB", func(word string) (Size, bool) {
		match := sizeForm.FindStringSubmatch(word)
		if match == nil {
			return 0, false
		}
		number, _ := strconv.ParseFloat(match[1], 64)
		bytes := number * float64(int64(1024)<<(10*strings.Index("kmgt", match[2])))
		return Size(bytes), bytes > 0 && bytes <= 4<<40 && Size(bytes)%MiB == 0
	})
}

func (s Size) String() string {
	if s%GiB == 0 {
		return fmt.Sprintf("%dGiB", s/GiB)
	}
	return fmt.Sprintf("%dMiB", s/MiB)
}

var spelledUnits = strings.NewReplacer(" ", "", "\u00a0", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

func (v value) duration() (time.Duration, error) {
	return scalar(v, "a positive duration with its unit, such as 400ms, 90s or 2m", func(word string) (time.Duration, bool) {
		d, err := time.ParseDuration(spelledUnits.Replace(word))
		return d, err == nil && d > 0
	})
}

func (v value) date() (time.Time, error) {
	return scalar(v, "a date as year-month-day, such as 2030-06-30", func(word string) (time.Time, bool) {
		day, err := time.Parse("2006-1-2", strings.ReplaceAll(word, "/", "-"))
		return day, err == nil
	})
}

var hashForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// hash refuses an empty pin: an unset variable in a pipeline must not turn a pin off.
func (v value) hash() (string, error) {
	return scalar(v, "a SHA-256 of 64 hexadecimal digits", func(word string) (string, bool) {
		word = strings.TrimPrefix(word, "sha256:")
		return word, hashForm.MatchString(word)
	})
}

// path refuses an empty value, which would qualify the default in place of the user's own file.
func (v value) path() (string, error) {
	path, err := v.text()
	if err != nil {
		return "", err
	}
	path = strings.TrimSpace(path)
	switch rest, inHome := strings.CutPrefix(path, "~/"); {
	case path == "":
		return "", v.errorf("expected a path; leave the key out for the default")
	case inHome:
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	default:
		return filepath.Abs(filepath.Join(v.dir, path))
	}
}
