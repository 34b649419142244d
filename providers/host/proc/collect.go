package proc

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Collect copies a process's output from a pipe until drain is called, which takes what the pipe
// holds then. Called after the exit, it gets all that the process wrote, even if a daemon keeps the
// pipe open. If to refuses a write, the pipe is broken.
func Collect(pipe *os.File, to io.Writer) (drain func() error) {
	stopped := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, pipe)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
		} else if err != nil {
			_ = pipe.Close()
		}
		stopped <- err
	}()
	return func() error {
		_ = pipe.SetReadDeadline(time.Now()) // It fails only if the copying has stopped already.
		if err := errors.Join(<-stopped, pipe.SetReadDeadline(time.Time{})); err != nil {
			return err
		}
		held, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)
		if err == nil {
			_, err = io.CopyN(to, pipe, int64(held))
		}
		return err
	}
}
