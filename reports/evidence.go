package reports

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// CopyEvidence copies the evidence of the report, which lies in the folder from, to the folder
// under of the folder to, and points the checks there. The report chooses the paths, so only
// regular files inside from are read. Evidence that was not kept is left out.
func (r *Report) CopyEvidence(from, to, under string) error {
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	destination, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer destination.Close()
	for _, c := range r.Checks() {
		if !c.hasLocalEvidence() {
			continue
		}
		err := fs.WalkDir(source.FS(), path.Clean(c.Evidence), func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return copyFile(source, name, destination, path.Join(under, name))
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		c.Evidence = path.Join(under, c.Evidence)
	}
	return nil
}

func (c *Check) hasLocalEvidence() bool {
	clean := path.Clean(c.Evidence)
	return clean != "." && fs.ValidPath(clean)
}

func copyFile(source *os.Root, from string, destination *os.Root, to string) error {
	in, err := source.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	original, err := in.Stat()
	if err != nil {
		return err
	}
	if existing, err := destination.Stat(to); err == nil && os.SameFile(original, existing) {
		return nil
	}
	if err := destination.MkdirAll(path.Dir(to), 0o755); err != nil {
		return err
	}
	out, err := destination.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, original.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
