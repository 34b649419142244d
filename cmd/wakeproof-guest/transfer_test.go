package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
)

func TestATransferIsWholeOrAbsent(t *testing.T) {
	t.Parallel()
	for name, byShell := range map[string]bool{"by the agent": false, "by the shell": true} {
		t.Run(name, func(t *testing.T) {
			l := startAgent(t)
			ctx, path := t.Context(), filepath.Join(l.workspace, "-dir", "a file")
			up := agent.Transfer{ID: "up", Path: "-dir/a file", ByShell: byShell, Wait: time.Minute}
			l.want(l.Upload(ctx, up.Path, []byte("old")), nil)
			l.want(os.Chmod(path, 0o750), nil)
			data := make([]byte, agent.MaxPiece+5)
			_, _ = rand.Read(data)
			for _, piece := range [][2]int{{0, agent.MaxPiece}, {0, agent.MaxPiece}, {agent.MaxPiece, len(data)}} {
				l.want(up.Write(ctx, l.Client, int64(piece[0]), data[piece[0]:piece[1]]), nil)
			}
			if l.read(up.Path) != "old" {
				t.Fatal("the file changed before it was published")
			}
			l.want(errors.Join(up.Publish(ctx, l.Client, int64(len(data))), up.Publish(ctx, l.Client, int64(len(data)))), nil)
			if inTime, err := l.Withdraw(ctx, up.ID); inTime || err != nil {
				t.Errorf("a published upload was withdrawn: %v", err)
			}

			cut := up
			cut.ID = "cut"
			l.want(cut.Write(ctx, l.Client, 0, []byte("half")), nil)
			l.want(cut.Publish(ctx, l.Client, 8), agent.ErrGuest)
			_, err := l.Withdraw(ctx, cut.ID)
			l.want(err, nil)
			l.want(cut.Publish(ctx, l.Client, 4), agent.ErrGuest)
			l.want(cut.Discard(ctx, l.Client), nil)
			entries, _ := os.ReadDir(l.workspace)
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o750 || len(entries) != 1 {
				t.Errorf("the file is %v (%v), and the workspace holds %v", info, err, entries)
			}

			var got []byte
			for len(got) < len(data) {
				piece, err := up.Read(ctx, l.Client, int64(len(got)))
				l.want(err, nil)
				got = append(got, piece.Data...)
			}
			if !bytes.Equal(got, data) {
				t.Error("other bytes came out than went in")
			}
			l.want(syscall.Mkfifo(filepath.Join(l.workspace, "pipe"), 0o600), nil)
			l.want(os.Symlink("/etc/passwd", filepath.Join(l.workspace, "out")), nil)
			for path, want := range map[string]error{"-dir": agent.ErrBadRequest, "pipe": agent.ErrBadRequest, "out": agent.ErrBadRequest, "none": agent.ErrNotFound} {
				up.Path = path
				_, err := up.Read(ctx, l.Client, 0)
				l.want(err, want)
			}
		})
	}
}

func TestAnExecThatAltersBytesFailsTheTransfer(t *testing.T) {
	l := startAgent(t)
	textOnly := l.Client
	textOnly.Exec = func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
		cmd.Stdin = bytes.ToValidUTF8(cmd.Stdin, []byte("?"))
		result, err := l.Exec(ctx, cmd)
		result.Stdout = bytes.ToValidUTF8(result.Stdout, []byte("?"))
		return result, err
	}
	transfer := agent.Transfer{ID: "id", Path: "file"}
	l.want(transfer.Write(t.Context(), textOnly, 0, []byte("\xff")), agent.ErrGuest)
	l.want(l.Upload(t.Context(), "file", []byte("\xff")), nil)
	_, err := transfer.Read(t.Context(), textOnly, 0)
	l.want(err, agent.ErrGuest)
}

func TestAWithdrawnTurnNeverRuns(t *testing.T) {
	l := startAgent(t)
	late := shell("touch ran")
	for range 2 {
		if inTime, err := l.Withdraw(t.Context(), late.ID); !inTime || err != nil {
			t.Fatalf("got %v, %v", inTime, err)
		}
		l.run(late)
	}
	_, err := os.Stat(filepath.Join(l.workspace, "ran"))
	l.want(err, os.ErrNotExist)
}
