package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

// errSilent says that a guest gave no answer while there was still time to say so.
var errSilent = errors.New("it gave no answer in time")

// beforeDeadline ends a wait early enough for the reason to reach a caller who leaves at the deadline.
func beforeDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, time.Until(deadline)*7/8, errSilent)
}

// startFailure owns an error from before a guest first answered, or before a snapshot was offered.
// Up to there QEMU has had only our arguments, kernel and init, so only a crash is its own.
func (b *Backend) startFailure(ctx context.Context, err error) error {
	if !disconnected(err) {
		return providers.OwnerWakeproof.Own(err)
	}
	var status syscall.WaitStatus
	select {
	case status = <-b.exit:
	case <-ctx.Done():
		return providers.OwnerWakeproof.Errorf("%w", err)
	}
	const signalBase = 128 // A wrapper's shell reports a signal as this plus its number.
	signal := status.Signal()
	if status.ExitStatus() > signalBase {
		signal = syscall.Signal(status.ExitStatus() - signalBase)
	}
	switch signal {
	case syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGTRAP:
		return providers.OwnerRuntime.Errorf("QEMU crashed (%v)", signal)
	case syscall.SIGKILL, syscall.SIGTERM:
		return providers.OwnerHost.Errorf("something on this host ended QEMU (%v)", signal)
	}
	if status.ExitStatus() == 0 {
		return providers.OwnerWakeproof.Errorf("our kernel or init stopped")
	}
	return providers.OwnerWakeproof.Errorf("QEMU did not accept our arguments (exit status %d)", status.ExitStatus())
}

// misfit matches QMP's words for a command or an argument that this version does not have.
var misfit = regexp.MustCompile(`The command \S+ has not been found|Parameter '.*' (is unexpected|is missing|does not accept)|Invalid parameter|migration to a file is not supported`)

// monitorFailure owns what QEMU answered to a command, or its end in the middle of one.
func monitorFailure(err error) error {
	if misfit.MatchString(err.Error()) {
		return providers.OwnerWakeproof.Errorf("our driver does not fit this QEMU: %w", err)
	}
	return loadOrSaveFailure(err)
}

// loadOrSaveFailure owns the failure of work that QEMU had accepted.
func loadOrSaveFailure(err error) error {
	if strings.Contains(err.Error(), "No space left on device") {
		return providers.OwnerHost.Own(err)
	}
	return providers.OwnerRuntime.Own(err)
}

// explain adds what QEMU and the guest said to an error.
func (m machine) explain(ctx context.Context, what string, err error) error {
	err = fmt.Errorf("%s: %w", what, err)
	if said := TellingLine(secrets.Redact(ctx, tail(m.path("qemu.log")))); said != "" {
		err = fmt.Errorf("%w; QEMU said %q", err, said)
	}
	if said := TellingLine(secrets.Redact(ctx, tail(m.console()))); said != "" {
		err = fmt.Errorf("%w; the console says %q", err, said)
	}
	return err
}

func tail(path string) string {
	const size = 64 << 10
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, _ = f.Seek(-size, io.SeekEnd) // A shorter file stays at its start.
	data, _ := io.ReadAll(io.LimitReader(f, size))
	return string(data)
}

var (
	kernelLine  = regexp.MustCompile(`^\[ *\d+\.\d+\]`)
	kernelAlarm = regexp.MustCompile(`Kernel panic|BUG:|Oops|general protection|Out of memory|lockup|detected stall|Initramfs unpacking failed`)
)

// TellingLine picks the cause from a console or from QEMU's output: the first line that is a
// program's complaint or a kernel's alarm. A sound boot prints other lines, and a stack trace follows.
func TellingLine(output string) string {
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if kernelAlarm.MatchString(line) || line != "" && !kernelLine.MatchString(line) && !strings.Contains(line, "warning: ") {
			return fmt.Sprintf("%.300s", line)
		}
	}
	return ""
}
