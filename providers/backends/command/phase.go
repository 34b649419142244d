package command

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// phase is what the scripts were last asked to do with a compute. Scripts may name a sandbox by
// WP_SANDBOX alone, so status and kill must not run for a generation that has gone: they would
// answer for its successor, or end it.
type phase string

const (
	phaseGone    phase = ""
	phaseStarted phase = "started"
	// phaseFrozen lasts from the start of a capture until a thaw. Status cannot tell paused from absent.
	phaseFrozen phase = "frozen"
	// phaseEnded is a compute that cannot run again, and whose remains kill has yet to clear away.
	phaseEnded phase = "ended"
)

func phasePath(c helper.Ref) string { return filepath.Join(c.ScratchDir(), c.Name()+".phase") }

func phaseOf(c helper.Ref) (phase, error) {
	data, err := os.ReadFile(phasePath(c))
	if errors.Is(err, fs.ErrNotExist) {
		return phaseGone, nil
	}
	return phase(data), err
}

// setPhase replaces the record atomically, because lookups do not take the allocation's lock.
func setPhase(c helper.Ref, p phase) error {
	if p == phaseGone {
		return remove.Tree(phasePath(c))
	}
	if err := os.MkdirAll(c.ScratchDir(), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(phasePath(c), []byte(p), 0o600)
}
