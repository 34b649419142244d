package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
)

func sandboxUpload(flags *controlFlags) *cobra.Command {
	var transfer api.Transfer
	return registerDeadline(&cobra.Command{
		Use: "upload SANDBOX FILE [PATH]", Short: "Copy a file (- for standard input) into the workspace, and sync it", Args: cobra.RangeArgs(2, 3),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) (_ api.File, err error) {
			name, source := args[1], os.Stdin
			if transfer.Path = strings.Join(args[2:], ""); transfer.Path == "" || strings.HasSuffix(transfer.Path, "/") {
				if name == "-" {
					return api.File{}, errors.New("standard input has no name: give the file's PATH in the workspace")
				}
				transfer.Path += filepath.Base(name)
			}
			if name != "-" {
				if source, err = os.Open(name); err != nil {
					return api.File{}, err
				}
				defer source.Close()
			}
			return c.UploadFrom(ctx, providers.SandboxID(args[0]), transfer, source)
		}, func(w io.Writer, file api.File) error {
			return printColumns(w, [][]string{{fmt.Sprintf("uploaded %s (%d bytes)", file.Path, file.Size)}})
		})}, &transfer.Deadline)
}

func sandboxDownload(flags *controlFlags) *cobra.Command {
	var (
		transfer api.Transfer
		quiet    bool
	)
	return registerDeadline(&cobra.Command{
		Use: "download SANDBOX PATH [FILE]", Short: "Copy a file out of the workspace (to - for standard output)", Args: cobra.RangeArgs(2, 3),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) (file api.File, err error) {
			transfer.Path = args[1]
			download := func(w io.Writer) error {
				file, err = c.Download(ctx, providers.SandboxID(args[0]), transfer, w)
				return err
			}
			name := strings.Join(args[2:], "")
			if info, err := os.Stat(name); name == "" || strings.HasSuffix(name, "/") || err == nil && info.IsDir() {
				name = filepath.Join(name, filepath.Base(transfer.Path))
			}
			switch quiet = name == "-" || name == "/dev/stdout"; {
			case !quiet:
				err = saveWhole(name, download)
			case flags.json() || term.IsTerminal(int(os.Stdout.Fd())):
				err = errors.New("a file goes to standard output only if that is no terminal, and without --output json")
			default:
				err = download(os.Stdout)
			}
			return file, err
		}, func(w io.Writer, file api.File) error {
			if quiet {
				return nil
			}
			return printColumns(w, [][]string{{fmt.Sprintf("downloaded %s (%d bytes)", file.Path, file.Size)}})
		})}, &transfer.Deadline)
}

// saveWhole replaces a file only once write has succeeded. A device or a pipe is written to in place.
func saveWhole(name string, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(device), device.Close())
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	pending, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := write(pending); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
