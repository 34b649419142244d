package microsandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// Home is an installation's private MSB_HOME, with the runtime that uses it.
type Home struct {
	Dir               string
	Runtime, Firmware string
}

// NewHome names a home in the installation's. Programs that keep different records in it, such as
// the command line and the SDK, must use different names.
func NewHome(config providers.Config, name string) (Home, error) {
	if !filepath.IsAbs(config.Home) || !filepath.IsAbs(config.Runtime) || !filepath.IsAbs(config.Firmware) {
		return Home{}, providers.Errorf(providers.ErrBadRequest, "microsandbox needs home, runtime (msb) and firmware (libkrunfw) as absolute paths")
	}
	return Home{Dir: filepath.Join(config.Home, name), Runtime: config.Runtime, Firmware: config.Firmware}, nil
}

// Environ is the whole environment for a process whose working directory is Dir. The user's own
// MSB_ variables are left out: they can select another runtime, or a cloud account.
func (h Home) Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "MSB_") })
	// msb keeps Unix sockets below its home, which may therefore be only about 50 bytes long. This
	// name is short wherever Dir lies, and needs no link in a shared directory.
	return append(env, "MSB_HOME=/proc/self/cwd", "MSB_BACKEND=local", "MSB_PATH="+h.Runtime, "MSB_LIBKRUNFW_PATH="+h.Firmware, "NO_COLOR=1")
}

// settings turn off metrics, whose file in /dev/shm would outlive the home.
const settings = `{"sandbox_defaults":{"metrics_sample_interval_ms":0}}`

// Prepare makes the home, unless that was done.
func (h Home) Prepare() error {
	path := filepath.Join(h.Dir, "config.json")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, dir := range h.sandboxDirs() {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	return helper.Disk{}.Write(path, []byte(settings))
}

func (h Home) sandboxDir(name string) string { return filepath.Join(h.Dir, "sandboxes", name) }

// memoryCache is where a forked restore unpacks a snapshot's RAM.
func (h Home) memoryCache() string { return filepath.Join(h.Dir, "cache", "memory") }

// sandboxDirs are the parts of the home that hold guests' data.
func (h Home) sandboxDirs() []string { return []string{h.sandboxDir(""), h.memoryCache()} }

// loadImage loads an image once per home. A restore needs it as well: msb would otherwise look for
// it in a registry.
func (b *Backend) loadImage(ctx context.Context, image providers.Image) error {
	if image.Archive == "" || image.Tag == "" {
		return errors.New("microsandbox needs the guest image as a tagged archive")
	}
	if err := b.home.Prepare(); err != nil {
		return err
	}
	loaded := filepath.Join(b.home.Dir, "loaded-"+filepath.Base(image.Digest))
	unlock, err := helper.FileLocks{}.Lock(ctx, loaded+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(loaded); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := b.native.LoadImage(ctx, image.Archive); err != nil {
		return fmt.Errorf("loading the guest image: %w", err)
	}
	// A suspended sandbox depends on the image, so the image must survive a power loss too.
	if err := (helper.Disk{}).Sync([]string{b.home.Dir}); err != nil {
		return err
	}
	return helper.Disk{}.Write(loaded, nil)
}
