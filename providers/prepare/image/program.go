package image

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"

	"github.com/wakeproof/wakeproof/providers/prepare/image/tree"
)

// program is a host program on its way into an image.
type program struct {
	path string
	tree.Linkage
}

func findProgram(ctx context.Context, name string) (program, error) {
	found, err := exec.LookPath(name)
	if err != nil {
		return program{}, fmt.Errorf("the guest image needs a program from this host: %w", err)
	}
	linkage, err := tree.Link(ctx, found)
	return program{path: found, Linkage: linkage}, err
}

func (p program) files() []string {
	if p.Loader == "" {
		return []string{p.path}
	}
	return append([]string{p.path, p.Loader}, p.Libraries...)
}

// addTo keeps the program's libraries in a directory of their own, behind a launcher, because in
// their usual places they would replace those of the user's image.
func (p program) addTo(files *tree.Tree) error {
	name := path.Base(p.path)
	if p.Loader == "" {
		return files.Copy(p.path, "/usr/local/bin/"+name, 0o755)
	}
	home := "/opt/wakeproof/" + name
	launcher := fmt.Sprintf("#!/bin/sh\nexec %[1]q/%[2]q --library-path %[1]q %[1]q/%[3]q \"$@\"\n", home, path.Base(p.Loader), name)
	errs := []error{files.WriteFile("/usr/local/bin/"+name, launcher, 0o755)}
	for _, file := range p.files() {
		errs = append(errs, files.Copy(file, path.Join(home, path.Base(file)), 0o755))
	}
	for _, file := range p.Data() {
		errs = append(errs, files.Copy(file, file, 0o644))
	}
	return errors.Join(errs...)
}
