package lifecycle

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// Parts are a Controller's ties to the world, beside the provider. With them replaced, and with no
// Transfer and no Policy.CheckEvery, it is deterministic: it starts no goroutine, and blocks only in
// them, the Caller and the Hook.
type Parts struct {
	Store       Store
	Runtime     Runtime
	Directories Directories
}

// Store is what a Controller needs of a *store.Store.
type Store interface {
	Fence(ctx context.Context) (store.Epoch, error)
	Deployment(ctx context.Context) (store.Deployment, error)
	SetDeployment(ctx context.Context, epoch store.Epoch, d store.Deployment) error
	Commit(ctx context.Context, epoch store.Epoch, c store.Change) error

	Sandbox(ctx context.Context, id providers.SandboxID) (store.Sandbox, error)
	SandboxByKey(ctx context.Context, key string) (store.Sandbox, error)
	Sandboxes(ctx context.Context, after providers.SandboxID) ([]store.Sandbox, error)
	Evictable(ctx context.Context) ([]store.Sandbox, error)
	Waiting(ctx context.Context) ([]providers.SandboxID, error)
	Demand(ctx context.Context) (int, error)
	Turn(ctx context.Context, id providers.SandboxID, seq int64) (store.Turn, error)
	TurnByKey(ctx context.Context, id providers.SandboxID, key string) (store.Turn, error)
	Queue(ctx context.Context, id providers.SandboxID, after int64) ([]api.Turn, error)
}

// Runtime is the clock, the scheduler and the source of IDs.
type Runtime interface {
	Now() time.Time
	// NewID returns prefix, '-', and a part that was never returned before.
	NewID(prefix string) string
	// Go runs a sandbox's worker, of which there is one at a time, or ends its overdue inputs.
	Go(sandbox providers.SandboxID, work func())
	// At calls wake, which does not block, once the clock has reached t.
	At(t time.Time, wake func()) (cancel func())
}

// Directories are those that the caller of a provider makes and removes.
type Directories interface {
	Make(paths ...string) error
	Remove(paths ...string) error
	// Intact reports whether a workspace's files are there for another compute to use.
	Intact(workspace string, kind providers.WorkspaceKind) bool
}

// hostRuntime is the Runtime of a real server.
type hostRuntime struct{ workers sync.WaitGroup }

func (*hostRuntime) Now() time.Time { return time.Now().UTC() }

func (*hostRuntime) NewID(prefix string) string {
	return prefix + "-" + strings.ToLower(rand.Text()[:14])
}

func (r *hostRuntime) Go(_ providers.SandboxID, work func()) { r.workers.Go(work) }

func (*hostRuntime) At(t time.Time, wake func()) func() {
	timer := time.AfterFunc(time.Until(t), wake)
	return func() { timer.Stop() }
}

// HostDirectories are the Directories of a real server.
type HostDirectories struct{}

// Make implements Directories. They are private, and durable when it returns.
func (HostDirectories) Make(paths ...string) error {
	for _, path := range paths {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return err
		}
		for _, dir := range []string{filepath.Dir(path), filepath.Dir(filepath.Dir(path))} {
			if err := helper.Sync(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// Remove implements Directories.
func (HostDirectories) Remove(paths ...string) error {
	for _, path := range paths {
		// A guest may have left directories that even their owner cannot write.
		_ = filepath.WalkDir(path, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
		if err := remove.Tree(path); err != nil {
			return err
		}
	}
	return nil
}

// Intact implements Directories. A workspace that cannot be read just now is not taken for lost.
func (HostDirectories) Intact(workspace string, kind providers.WorkspaceKind) bool {
	dir, err := os.OpenFile(workspace, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err == nil {
		defer dir.Close()
		if kind == providers.WorkspaceDisk {
			_, err = dir.Readdirnames(1)
		}
	}
	return kind != providers.WorkspaceNone && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, io.EOF)
}
