// Package schedules is what both explorers need to draw, read and write schedules.
package schedules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"pgregory.net/rapid"
)

// Limits of a schedule file.
const (
	maxBytes = 4 << 20
	MaxMoves = 10_000
)

var bom = []byte("\ufeff")

// Read returns a file's content, or enough of it for Version to refuse.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes+1))
}

// Version returns a schedule's format_version.
func Version(data []byte) (int, error) {
	if len(data) > maxBytes {
		return 0, fmt.Errorf("a schedule has at most %d bytes", maxBytes)
	}
	var head struct {
		FormatVersion int `json:"format_version"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, bom), &head); err != nil {
		return 0, fmt.Errorf("not a schedule: %w", err)
	}
	return head.FormatVersion, nil
}

// Decode reads a schedule of one version, and refuses fields that it does not know.
func Decode[S any](data []byte, version int) (s S, err error) {
	if found, err := Version(data); err != nil {
		return s, err
	} else if found != version {
		return s, fmt.Errorf("the schedule has format_version %d; 1 is for the control plane, and 2 for a helper", found)
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, bom)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return s, fmt.Errorf("not a schedule: %w", err)
	}
	return s, nil
}

// Encode writes a move on each line. head is the schedule with an empty list of moves as its last field.
func Encode[S, M any](head S, moves []M) []byte {
	out, _ := json.MarshalIndent(head, "", "  ")
	out = bytes.TrimSuffix(out, []byte("]\n}"))
	for i, m := range moves {
		if i > 0 {
			out = append(out, ',')
		}
		line, _ := json.Marshal(m)
		out = fmt.Appendf(out, "\n    %s", line)
	}
	return append(out, "\n  ]\n}\n"...)
}

var bit = rapid.Bool()

// Below draws evenly from 0 to n-1. rapid's integers lean towards small values, so this is made of bits.
func Below(t *rapid.T, n int) (value int) {
	const bits = 12
	for range bits {
		if value *= 2; bit.Draw(t, "") {
			value++
		}
	}
	return value * n >> bits
}

// Load reads a schedule file with the parser of its format.
func Load[S any](path string, parse func([]byte) (S, error)) (none S, err error) {
	data, err := Read(path)
	if err != nil {
		return none, err
	}
	s, err := parse(data)
	if err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}
