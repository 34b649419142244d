package prepare

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

// File is one of the files that a verdict is tied to.
type File struct {
	Role    string
	Path    string
	Version string
	SHA256  string
}

// The roles of the runtime's files.
const (
	// RoleRuntime is the program that guests run on.
	RoleRuntime = "runtime"
	// RoleWrapper is the file that the target names as its runtime, if it only starts that program.
	RoleWrapper = "wrapper"
)

// identify hashes the files themselves on every run: a remembered hash would not tie the verdict
// to them. It checks each pin that needs no running guest.
func (r *Resolved) identify() error {
	type candidate struct{ role, path, pin string }
	pins := r.Target.SHA256
	runtime := candidate{RoleRuntime, r.Config.Runtime, pins.Runtime}
	if pins.Wrapper != "" || isScript(r.Config.Runtime) {
		runtime = candidate{RoleWrapper, r.Config.Runtime, pins.Wrapper}
	} else if r.Config.Runtime == "" {
		runtime.pin = ""
	}
	candidates := []candidate{{"helper", r.Helper, pins.Helper}, runtime, {"firmware", r.Config.Firmware, pins.Firmware}, {"image", r.Target.Image, pins.Image}}
	r.Files = make([]File, 0, len(candidates)+1)
	var group errgroup.Group
	for _, c := range candidates {
		info, err := os.Stat(c.path)
		switch {
		case err == nil && info.Mode().IsRegular():
			r.Files = append(r.Files, File{Role: c.role, Path: c.path})
			file := &r.Files[len(r.Files)-1]
			group.Go(func() (err error) {
				if file.SHA256, err = cache.FileSHA256(c.path); err != nil {
					return fmt.Errorf("%s: %w", c.role, err)
				}
				return file.check(c.pin)
			})
		case c.pin != "" && c.role != "image":
			group.Go(func() error {
				return fmt.Errorf("sha256.%s is set, but this target has no %[1]s file to check", c.role)
			})
		}
	}
	return group.Wait()
}

func isScript(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false // Hashing it will say why.
	}
	defer file.Close()
	var magic [4]byte
	_, _ = io.ReadFull(file, magic[:])
	return string(magic[:]) != "\x7fELF"
}

func (f File) check(pin string) error {
	if pin == "" || pin == f.SHA256 {
		return nil
	}
	return fmt.Errorf("sha256.%s is %s, but %s has %s", f.Role, pin, cmp.Or(f.Path, "the bundled image"), f.SHA256)
}
