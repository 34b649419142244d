package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
	"github.com/wakeproof/wakeproof/providers/lifecycle/deployment"
)

// roundTrip uploads a file of random bytes, and downloads it again.
func (s *served) roundTrip(name string, size int) []byte {
	s.Helper()
	data, dir := make([]byte, size), s.TempDir()
	_, _ = rand.Read(data)
	s.must(os.WriteFile(filepath.Join(dir, "in"), data, 0o600))
	s.expect(0, fmt.Sprintf("uploaded dir/big (%d bytes)", size), "sandbox", "upload", name, filepath.Join(dir, "in"), "dir/big")
	s.expect(0, "downloaded", "sandbox", "download", name, "/workspace/dir/big", dir)
	if got, err := os.ReadFile(filepath.Join(dir, "big")); err != nil || !bytes.Equal(got, data) {
		s.Errorf("%d bytes went in, and %d others came out: %v", size, len(got), err)
	}
	return data
}

// onRead calls a function when a reader gets that far.
type onRead func()

func (f onRead) Read([]byte) (int, error) { f(); return 0, io.EOF }

func TestFilesTravelWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, ctx := newServed(t), t.Context()
	s.start()
	s.populate("a")
	s.roundTrip("a", 0)
	s.roundTrip("a", api.MaxData)
	data := s.roundTrip("a", 9<<20+1)
	s.expect(1, "sandbox download", "sandbox", "exec", "a", "--", "cat", "dir/big")
	s.expect(1, `"truncated": true`, "sandbox", "exec", "a", "-o", "json", "--", "cat", "dir/big")

	kept := filepath.Join(t.TempDir(), "kept")
	s.must(os.WriteFile(kept, []byte("mine"), 0o600))
	s.expect(2, "not_found", "sandbox", "download", "a", "none", kept)
	s.expect(1, "not a regular file", "sandbox", "download", "a", "dir", kept)
	s.expect(2, "leaves the workspace", "sandbox", "upload", "a", "/dev/zero", "../endless")
	s.expect(1, "deadline_exceeded", "sandbox", "download", "a", "file", kept, "--deadline", "2001-01-01T00:00:00Z")
	s.expect(1, "deadline_exceeded", "sandbox", "exec", "a", "--deadline", "1ns", "--", "rm", "file")
	s.expect(2, "positive duration", "sandbox", "files", "a", "--deadline", "soon")
	if left, _ := os.ReadDir(filepath.Dir(kept)); len(left) != 1 || s.expect(0, "", "sandbox", "download", "a", "file", "-", "--deadline", "1h") != "a\n" {
		t.Errorf("failed downloads left %v, or the overdue command ran", left)
	} else if got, _ := os.ReadFile(kept); string(got) != "mine" {
		t.Errorf("a failed download left %q", got)
	}

	c, big := client.New(deployment.Socket(s.dir)), api.Transfer{Path: "dir/big"}
	zeros := func() io.Reader { return bytes.NewReader(make([]byte, 12<<20)) }
	unchanged := func() {
		t.Helper()
		if s.expect(0, "", "sandbox", "download", "a", big.Path, "-") != string(data) || s.shell("a", "ls -A . dir") != ".:\ndir\nfile\n\ndir:\nbig\n" {
			t.Errorf("a broken upload changed the workspace: %s", s.shell("a", "ls -lAR"))
		}
	}
	broken := errors.New("the source broke")
	if _, err := c.UploadFrom(ctx, "a", big, io.MultiReader(zeros(), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	unchanged()
	if _, err := c.UploadFrom(ctx, "a", big, io.MultiReader(zeros(), onRead(func() { _ = s.cmd.Process.Kill() }), zeros())); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	_ = s.end(syscall.SIGKILL)
	s.start()
	unchanged()

	// The server is at most two pieces ahead of a client that has had one byte.
	path := filepath.Join(s.await("a", api.Ready).Allocation.WorkspaceDir, big.Path)
	from, to := io.Pipe()
	go func() {
		_, _ = io.Copy(io.Discard, io.MultiReader(io.LimitReader(from, 1), onRead(func() { _ = os.Truncate(path, 10<<20) }), from))
	}()
	defer to.Close()
	if _, err := c.Download(ctx, "a", big, to); !errors.Is(err, api.CauseTransferFailed) {
		t.Errorf("the download of a file that changed: %v", err)
	}
}
