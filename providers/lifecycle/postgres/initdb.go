package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// initialize makes the data directory, whole or not at all.
func (c *cluster) initialize(ctx context.Context, bin string) error {
	const name = dataName + ".new"
	fresh := c.path(name)
	if err := remove.Tree(fresh); err != nil {
		return err
	}
	initdb := func(flags ...string) error {
		flags = append(append(flags, initdbFlags...), inheritedDir+"/"+name)
		if out, err := c.command(filepath.Join(bin, "initdb"), flags...).CombinedOutput(); err != nil {
			return fmt.Errorf("initdb: %w\n%s", err, out)
		}
		return nil
	}
	var err error
	if c.durable {
		err = initdb()
	} else {
		err = c.fromTemplate(ctx, bin, fresh, func() error { return initdb("--no-sync") })
	}
	if err == nil {
		err = os.Rename(fresh, c.path(dataName))
	}
	if err != nil {
		return errors.Join(err, remove.Tree(fresh))
	}
	if c.durable {
		return c.dir.Sync()
	}
	return nil
}

// fromTemplate copies a cached data directory, which is ten times quicker than initdb.
func (c *cluster) fromTemplate(ctx context.Context, bin, fresh string, initdb func() error) error {
	info, err := os.Stat(filepath.Join(bin, "postgres"))
	if err != nil {
		return err
	}
	key := cache.Key(fmt.Sprint(bin, info.Size(), info.ModTime().Unix(), initdbFlags))
	built := false
	template, err := cache.Entry(ctx, "postgres", key, func(dir string) error {
		if err := initdb(); err != nil {
			return err
		}
		built = true
		return os.CopyFS(dir, os.DirFS(fresh))
	})
	if built || err != nil {
		return err
	}
	if err := os.CopyFS(fresh, os.DirFS(template)); err != nil {
		return err
	}
	if err := os.Chmod(fresh, 0o700); err != nil {
		return err
	}
	return filepath.WalkDir(fresh, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return c.hand(path)
	})
}
