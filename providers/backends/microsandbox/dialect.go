package microsandbox

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers/helper"
)

// dialect is how one msb spells the commands that differ between releases. It is read from the
// program's --help, so there is no table of releases.
type dialect struct {
	// Version is that of the program which was asked.
	Version string `json:"version"`
	// Full says that it can capture memory.
	Full bool `json:"full"`
	// ByGroup says that it takes a snapshot as a group in its store and a --checkpoint, and not as a path.
	ByGroup bool `json:"by_group"`
	// CowMem says that restore has --cow-mem in place of --forked.
	CowMem bool `json:"cow_mem"`
}

func (c CLI) dialectFile() string {
	return filepath.Join(c.Home.Dir, fmt.Sprintf("dialect-%.8x.json", sha256.Sum256([]byte(c.Home.Runtime))))
}

// dialect asks the program, and keeps the answer so that no timed operation has to. It asks again
// if it is given another version.
func (c CLI) dialect(ctx context.Context, version string) (d dialect, err error) {
	if data, err := os.ReadFile(c.dialectFile()); err == nil && json.Unmarshal(data, &d) == nil && (version == "" || version == d.Version) {
		return d, nil
	}
	d = dialect{Version: version}
	offers := func(flag string, command ...string) bool {
		help, helpErr := c.output(ctx, nil, append(command, "--help")...)
		err = errors.Join(err, helpErr)
		return bytes.Contains(help, []byte(flag))
	}
	if d.Full = offers("--full ", "snapshot", "create"); d.Full {
		d.ByGroup, d.CowMem = offers("--checkpoint ", "snapshot", "verify"), offers("--cow-mem", "restore")
	}
	data, encodeErr := json.Marshal(d)
	if err := errors.Join(err, encodeErr); err != nil {
		return d, err
	}
	return d, helper.Disk{}.Write(c.dialectFile(), data)
}

// onSnapshot runs `msb snapshot` with args on the snapshot in that directory.
func (c CLI) onSnapshot(ctx context.Context, snapshot string, args ...string) error {
	d, err := c.dialect(ctx, "")
	if err != nil {
		return err
	}
	if args = append([]string{"snapshot"}, args...); !d.ByGroup {
		return c.run(ctx, append(args, snapshot)...)
	}
	// It looks for a group in its own store alone. For this call, that is where the capture went.
	group := filepath.Dir(snapshot)
	config, err := os.CreateTemp(c.Home.Dir, "store-*.json")
	if err != nil {
		return err
	}
	defer os.Remove(config.Name())
	settings := map[string]map[string]string{"paths": {"snapshots": filepath.Dir(group)}}
	if err := errors.Join(json.NewEncoder(config).Encode(settings), config.Close()); err != nil {
		return err
	}
	_, err = c.output(ctx, []string{"MSB_CONFIG_PATH=" + config.Name()}, append(args, filepath.Base(group), "--checkpoint", filepath.Base(snapshot))...)
	return err
}
