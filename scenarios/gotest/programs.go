package gotest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	_ "github.com/spf13/cobra" // The programs need it, and `go mod tidy` keeps only what is imported.

	"github.com/wakeproof/wakeproof/providers/host/cache"
)

const commands = "github.com/wakeproof/wakeproof/cmd/"

var programs = []string{commands + "wakeproof", commands + "wakeproof-helper", commands + "wakeproof-guest"}

// usePrograms builds them once for each state of their source, and has the run use them.
var usePrograms = sync.OnceValue(func() error {
	ids, err := goTool("list", "-export", "-f", "{{.BuildID}}")
	if err != nil {
		return err
	}
	dir, err := cache.Entry(context.Background(), "programs", cache.Key(ids), func(dir string) error {
		_, err := goTool("build", "-ldflags=-s -w", "-o", dir)
		return err
	})
	cache.Self = func() (string, error) { return filepath.Join(dir, "wakeproof"), nil }
	return err
})

// goTool runs a go command on the programs. They are static, because one of them runs in any guest image.
func goTool(verb string, flags ...string) (string, error) {
	var said strings.Builder
	cmd := exec.Command("go", slices.Concat([]string{verb, "-trimpath", "-buildvcs=false"}, flags, programs)...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "CGO_ENABLED=0"), &said
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building wakeproof's programs with go %s: %w\n%s", verb, err, &said)
	}
	return string(out), nil
}

// preventCaching keeps `go test` from repeating an earlier pass after the runtime has changed. It
// runs a test again if a path that the test looked at has changed, but heeds only paths that begin
// in the module. /proc/self differs for each go command.
func preventCaching() error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	physical, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	_, err = os.Stat(dir + strings.Repeat("/..", strings.Count(physical, "/")) + "/proc/self")
	return err
}
