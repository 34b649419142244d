package agent

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

// kernel repairs what a guest kernel cannot know after a restore.
type kernel struct{}

func (kernel) Repair(r Repair) error {
	if own := resident.KernelID(); own == "" || r.HostKernel == "" || own == r.HostKernel {
		return nil // The kernel is the host's, or may be.
	}
	if err := setClock(r.Now); err != nil && !runtimeOwns(err) {
		return fmt.Errorf("setting the clock: %w", err)
	}
	if err := reseed(r.Entropy); err != nil && !runtimeOwns(err) {
		return fmt.Errorf("reseeding the kernel: %w", err)
	}
	return nil
}

// runtimeOwns recognises a sandboxed kernel that takes time and randomness from its host.
func runtimeOwns(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.ENOTTY)
}

// setClock only steps forward. The time was read before the request travelled, so a clock behind it
// is surely wrong, while one ahead of it is probably better than it.
func setClock(now time.Time) error {
	if !time.Now().Before(now) {
		return nil
	}
	spec := unix.NsecToTimespec(now.UnixNano())
	return unix.ClockSettime(unix.CLOCK_REALTIME, &spec)
}

// reseed mixes entropy into the input pool and has getrandom use it at once; see random(4).
func reseed(entropy []byte) error {
	device, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	var pool struct {
		bits, size int32
		data       [64]byte
	}
	pool.size = int32(copy(pool.data[:], entropy))
	pool.bits = min(8*pool.size, 256)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(int(device.Fd()), unix.RNDRESEEDCRNG, 0)
}
